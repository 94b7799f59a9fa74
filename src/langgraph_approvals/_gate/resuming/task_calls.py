"""The calls of one attempt at a task, kept in memory in case the task stops.

A resume starts a task again from its first line. The ungated calls of the model's message that
had finished then get their results back, and do not run a second time.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from pydantic import ValidationError
from pydantic.v1 import ValidationError as ValidationErrorV1

from ..._caching import cached_property
from ..._flow import Flow, sleep
from ..._langgraph.call_name import places
from ..._langgraph.context import RunContext, memory_of
from ..._langgraph.fingerprint import fingerprint
from ..._langgraph.saver import Saver
from ..._langgraph.step_notes import Finished
from ..._langgraph.task import message_key
from ..._langgraph.toolnode import has_wrappers
from ..._langgraph.turn import calls_since_user, messages_of
from ..._model.values import digest
from .. import stored_result
from ..recovery import failures
from ..replies import map_messages
from .models_calls import ModelsCall, ModelsCalls

_ANSWERS = "interrupt_counter"
_COUNTERS = (_ANSWERS, "subgraph_counter", "call_counter")


@dataclass(slots=True)
class UngatedCall:
    """One call of a tool that has no gate.

    Attributes:
        earlier: What came of it in an earlier run, if it did not run again.
        numbers: Those that it has taken from each of the task's counters.
        reserved: Those that it took when it last ran, and gets again.
        writes: What it wrote to the state by itself.
    """

    calls: "TaskCalls"
    name: str
    tool_call_id: str | None
    input: object
    has_ended: bool = False
    result: object = None
    error: BaseException | None = None
    earlier: Finished | None = None
    numbers: dict[str, list[int]] = field(default_factory=dict)
    reserved: dict[str, list[int]] = field(default_factory=dict)
    writes: list[tuple[str, object]] = field(default_factory=list)
    has_paused: bool = False


running: ContextVar[UngatedCall | None] = ContextVar("approvals_ungated_call", default=None)


class TaskCalls:
    """What one attempt at a task has called.

    Attributes:
        results: Those of the gated calls.
        pause: What the task has ended with, if a request has stopped it.
        node_keeps_results: Whether the node itself gives back the calls that had finished.
    """

    def __init__(self) -> None:
        self.ungated: list[UngatedCall] = []
        self.results: list[object] = []
        self.pause: GraphInterrupt | None = None
        self.node_keeps_results = False
        self._earlier: _Earlier | None = None
        self._skipped: set[tuple[str, int]] = set()
        """The numbers of the calls that do not run again, each with its counter's name."""
        self._writes: Sequence[tuple[str, Any]] | None = None
        self._writes_seen = 0
        self._lock = threading.Lock()

    @cached_property
    def _models(self) -> ModelsCalls:
        return ModelsCalls()

    @classmethod
    def of(cls, context: RunContext) -> "TaskCalls":
        # By the scratchpad, which is the real task's also in a batch's rehearsal.
        return cls.kept_with(context.scratchpad, context.attempt)

    @classmethod
    def kept_with(cls, scratchpad: object, attempt: int) -> "TaskCalls":
        memory = memory_of(scratchpad)
        found: TaskCalls = memory.get((cls, attempt)) or memory.setdefault((cls, attempt), cls())
        return found

    def begin(
        self, context: RunContext, name: str, tool_call_id: str | None, input: object
    ) -> UngatedCall | None:
        """None for a call that cannot be the model's, such as one that has outlived its task."""
        if (task := context.loop.tasks.get(context.task_id)) is None:
            return None
        call = UngatedCall(self, name, tool_call_id, input)
        if tool_call_id is None and not self.fitting(call, context):
            return None
        self.add(call, context.scratchpad, task.writes)
        return call

    def add(self, call: UngatedCall, scratchpad: Any, writes: Sequence[tuple[str, Any]]) -> None:
        """From the first call on, watch the task's counters and its writes to the state."""
        with self._lock:
            if self._writes is None:
                self._writes = writes
                self._writes_seen = len(writes)
                for name in _COUNTERS:
                    count = getattr(scratchpad, name)
                    object.__setattr__(scratchpad, name, partial(self._take_number, name, count))
            self.ungated.append(call)

    def _take_number(self, name: str, count: Callable[[], int]) -> int:
        """Number an interrupt, a subgraph or a `@task`, which LangGraph matches by position.

        A call that does not run again leaves its numbers out, or the next would get its checkpoint.
        """
        call = running.get()
        if call is not None and call.calls is not self:
            call = None
        if call and call.reserved.get(name):
            number = call.reserved[name].pop(0)
        else:
            number = count()
            while (name, number) in self._skipped:
                number = count()
        if call:
            call.numbers.setdefault(name, []).append(number)
        return number

    def end(self, call: UngatedCall) -> None:
        if self._writes and len(self._writes) > self._writes_seen:
            with self._lock:
                new = list(self._writes)[self._writes_seen :]
                self._writes_seen += len(new)
            call.writes = [each for each in new if not each[0].startswith("__")]
        call.has_ended = True

    def fitting(self, call: UngatedCall, context: RunContext) -> list[ModelsCall]:
        return self._models.fitting(context, call.name, call.tool_call_id, call.input)

    def let_finish(self, context: RunContext) -> Flow[None]:
        """Wait for the model's calls that are running. Cut off, they would run again."""
        yield from sleep(0)  # a call that has been started may not have begun
        while any(not call.has_ended and self.fitting(call, context) for call in self.ungated):
            yield from sleep(0.005)

    # Giving back

    def recall(
        self, call: UngatedCall, context: RunContext, finished: Mapping[str, list[Finished]]
    ) -> bool:
        """Whether an earlier run has finished the call. Its outcome is then set."""
        with self._lock:
            if self._earlier is None:
                self._earlier = self._take_over(finished.get(task_name(context), []), context)
            if not self._earlier.calls:
                return False
            earlier = self._earlier.take(each.key for each in self.fitting(call, context))
        if earlier is None:
            return False
        if "error" not in earlier and "result" not in earlier:
            call.reserved = {name: [*each] for name, each in earlier.get("numbers", {}).items()}
            return False
        call.earlier = earlier
        _give_back(call, earlier, context)
        return True

    def recall_alike(self, call: UngatedCall, context: RunContext, unused: list[Finished]) -> bool:
        """The same in a subgraph that has begun again, where the model makes its calls anew."""
        likenesses = {_likeness(each, context) for each in self.fitting(call, context)}
        with self._lock:
            earlier = next((each for each in unused if each["likeness"] in likenesses), None)
            if earlier is None or _is_hand_off(earlier, context):
                return False
            unused.remove(earlier)
            if self._earlier:
                self._earlier.take([earlier["call"]])
        _give_back(call, earlier, context)
        if call.tool_call_id:
            new_id = {"tool_call_id": call.tool_call_id}
            call.result = map_messages(
                call.result, earlier["tool_call_id"], lambda own: own.model_copy(update=new_id)
            )
        return True

    def _take_over(self, finished: Sequence[Finished], context: RunContext) -> "_Earlier":
        if self.node_keeps_results:
            return _Earlier([])
        answered = len(context.scratchpad.resume)  # after update_state, the answers are gone
        for each in finished:
            for name, numbers in each.get("numbers", {}).items():
                self._skipped.update(
                    (name, number) for number in numbers if name != _ANSWERS or number < answered
                )
        return _Earlier(finished)

    # Keeping

    def finished(self, context: RunContext, ended_with: BaseException) -> list[Finished] | None:
        """The model's calls that need not run again. None if the task has made no ungated call."""
        if not self.ungated:
            return None
        found = []
        for call, made in self._the_models(context):
            if _is_worth_keeping(call, ended_with):
                found.append(call.earlier or _packed(call, made, context))
            elif len(self.ungated) > 1 and (numbers := _to_reserve(call)):
                # Calls that run side by side would otherwise race for each other's checkpoints.
                found.append(_entry(call, made, context) | {"numbers": numbers})
        return found + (self._earlier.left() if self._earlier else [])

    def _the_models(self, context: RunContext) -> list[tuple[UngatedCall, ModelsCall]]:
        """A call with other arguments counts only if none fits that call of the model's exactly."""
        fits = [(call, self.fitting(call, context)) for call in self.ungated]
        exact = {id(each.call) for _, fitting in fits for each in fitting if each.is_as_made}
        taken: set[int] = set()
        found = []
        for call, fitting in fits:
            possible = [each for each in fitting if each.is_as_made or id(each.call) not in exact]
            if possible:
                made = next((each for each in possible if id(each.call) not in taken), possible[0])
                taken.add(id(made.call))
                found.append((call, made))
        return found


class _Earlier:
    """What earlier runs of a task have finished, and this one has not come to yet."""

    def __init__(self, finished: Sequence[Finished]) -> None:
        self.calls = finished
        self._places: dict[str, deque[int]] = defaultdict(deque)
        for place, each in enumerate(finished):
            self._places[each["call"]].append(place)

    def take(self, keys: Iterable[str]) -> Finished | None:
        """Equal calls get their results in the order in which they were made."""
        waiting = [places for key in keys if (places := self._places.get(key))]
        return self.calls[min(waiting).popleft()] if waiting else None

    def left(self) -> list[Finished]:
        return [self.calls[at] for at in sorted(p for each in self._places.values() for p in each)]


def _is_hand_off(earlier: Finished, context: RunContext) -> bool:
    """A hand-off carries the messages of its own run, which a new run of the subgraph lacks."""
    assert context.loop.checkpointer is not None
    result = Saver(context.loop.checkpointer).unpack(earlier["result"])
    return isinstance(result, Command) and result.graph is not None


def _give_back(call: UngatedCall, earlier: Finished, context: RunContext) -> None:
    assert context.loop.checkpointer is not None
    saver = Saver(context.loop.checkpointer)
    if "error" in earlier:
        call.error = failures.from_packed(earlier["error"], saver)
    else:
        call.result = saver.unpack(earlier["result"])
    if "writes" in earlier:
        context.send([tuple(each) for each in saver.unpack(earlier["writes"])])


def task_name(context: RunContext) -> str:
    """A name that lasts through updates and forks, which a task's id does not."""
    return digest(places(context, with_steps=False))


def _is_worth_keeping(call: UngatedCall, task_ended_with: BaseException) -> bool:
    if not call.has_ended or call.has_paused:
        return False
    if call.error is None:
        return True
    # A call with bad arguments never began, and after an error a resume is meant to try again.
    never_began = isinstance(call.error, ValidationError | ValidationErrorV1)
    is_failure = isinstance(call.error, Exception) and not isinstance(call.error, GraphBubbleUp)
    return is_failure and not never_began and isinstance(task_ended_with, GraphInterrupt)


def _to_reserve(call: UngatedCall) -> dict[str, list[int]]:
    """Answers stay in the order in which the task has asked."""
    return {name: numbers for name, numbers in call.numbers.items() if name != _ANSWERS}


def _likeness(made: ModelsCall, context: RunContext) -> str:
    """The same for an equal call of another run of the subgraph, with as many equal ones before."""
    caller = context.loop.caller
    subgraph = caller and task_name(caller)
    name = made.call["name"]
    answered = calls_since_user(messages_of(context.loop, "messages"), name)
    equal_before = sum(call["args"] == made.call["args"] for call, _ in answered)
    return digest(subgraph, name, fingerprint(made.args), equal_before)


def _entry(call: UngatedCall, made: ModelsCall, context: RunContext) -> Finished:
    return Finished(
        call=made.key,
        likeness=_likeness(made, context),
        message=message_key(made.message.id),
        tool_call_id=made.call["id"],
        name=call.name,
    )


def _packed(call: UngatedCall, made: ModelsCall, context: RunContext) -> Finished:
    assert context.loop.checkpointer is not None
    kept, saver = _entry(call, made, context), Saver(context.loop.checkpointer)
    if isinstance(call.error, Exception):
        if (error := failures.packed(call.error, saver, lambda value: value)) is None:
            return kept
        kept["error"] = error
    else:
        kept["result"] = stored_result.packed_or_text(
            call.result, call.name, call.tool_call_id, saver
        )
        node = context.loop.nodes.get(context.task.name)
        kept["is_final"] = isinstance(node, ToolNode) and not has_wrappers(node)
    if call.numbers:
        kept["numbers"] = call.numbers
    if call.writes:
        kept["writes"] = saver.pack(call.writes)
    return kept

"""The outermost graph's present step: what earlier runs left of it, and what this one leaves.

Say that a model calls `lookup`, which has no gate, and `refund`, which pauses. LangGraph keeps only
the interrupt, and would run `lookup` again on the resume. So the run leaves a *note* with that
result.

Notes also list the calls that have come to a gate, so that a later run can tell if their gates are
gone. A process that is killed leaves nothing, so each such call is noted before it asks or runs.
`_langgraph/step_notes.py` has the stored form.
"""

import logging
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from langgraph.errors import GraphInterrupt

from ..._flow import Flow
from ..._langgraph.context import Loop, RunContext, memory_of
from ..._langgraph.copies import COPIES
from ..._langgraph.saver import address
from ..._langgraph.step_notes import Finished, GatedCall, StepNotes, note_ahead
from ..._langgraph.task import Task
from ..._langgraph.unknown_nodes import GraphChanged
from ..._model.text import MASK
from ..._model.values import jsonable, same
from .task_calls import TaskCalls, UngatedCall, task_name

logger = logging.getLogger("langgraph_approvals")

FINISHED_IN = object()
"""In the memory of a task that has made calls and written its result: its `configurable`."""


@dataclass(frozen=True, slots=True)
class StoppedTask:
    """A task that has made calls, and has ended with a pause or an error."""

    context: RunContext
    checkpoint_id: str
    calls: TaskCalls
    error: BaseException

    @property
    def is_current(self) -> bool:
        """Whether its graph is still at that step. A handler may have taken it further."""
        return self.context.loop.checkpoint_id == self.checkpoint_id


class StoppedStep:
    """One for each run of an outermost graph, which starts afresh with each step.

    Attributes:
        earlier: What the checkpoint said of the step, if this run resumed it.
        tasks: Those that have stopped, by their namespace.
    """

    def __init__(self, root: Loop) -> None:
        self._root = root
        self._is_watching = False
        self._lock = threading.Lock()
        self.end()

    @classmethod
    def of(cls, root: Loop) -> Self:
        return root.kept(cls, lambda: cls(root))

    def end(self) -> None:
        """The step has finished. Start afresh for the next."""
        self.earlier = StepNotes()
        self.tasks: dict[str, StoppedTask] = {}
        self._is_ours = False
        self._reached: list[GatedCall] = []
        self._stored_ahead: set[str] = set()
        self._unused: list[Finished] = []

    def resume(self, earlier: StepNotes) -> None:
        """The run goes on with a step that has a request, and these notes."""
        self.earlier = earlier
        self._unused = [
            each for calls in earlier.finished.values() for each in calls if "result" in each
        ]
        self.meet_gate()
        if self._root.checkpoint_id == self._root.loaded_id:
            self._stored_ahead = set(earlier.ahead_ids)
        else:  # a fork has none of the notes of the checkpoint that it copies
            self._root.put_writes(*earlier.whole())

    def recall(self, call: UngatedCall, context: RunContext) -> bool:
        """Whether an earlier run has finished the ungated call. Its outcome is then set."""
        is_known = call.calls.recall(call, context, self.earlier.finished)
        if not self._may_have_begun_again(context):
            return is_known
        with self._lock:
            if call.earlier in self._unused:
                self._unused.remove(call.earlier)
            return is_known or call.calls.recall_alike(call, context, self._unused)

    def _may_have_begun_again(self, context: RunContext) -> bool:
        """After an update or a fork, LangGraph starts a paused subgraph from its first node."""
        return context.loop.is_nested and self._root.source in COPIES

    def meet_gate(self) -> None:
        """Only a step that has to do with a gate leaves a note."""
        self._is_ours = True
        if not self._is_watching:
            self._is_watching = True
            self._root.on_exit(self._leave_note)

    # A gate that is gone

    def reach(self, call: GatedCall, task: Task) -> Flow[None]:
        """The call has come to its gate in this run. It may go on once this has returned."""
        self._reached.append(call)
        stored = self._stored_ahead
        *_, outermost = task.context.upwards()
        note_id, writes = note_ahead(call, outermost.task_id)
        if note_id not in stored:
            # LangGraph may store this checkpoint only later, and then before the step's writes.
            where = address(task.thread_id, "", self._root.checkpoint_id)
            yield from task.run.saver.call("put_writes", where, writes, note_id)
            stored.add(note_id)

    def was_gated(
        self, name: str, tool_call_id: str | None, input: object, context: RunContext
    ) -> bool:
        """Whether an earlier run took this call to a gate, and this one has not."""
        gated_before = self.earlier.shown + self.earlier.gated
        if self._may_have_begun_again(context):  # its model gives the call another id
            nodes = _nodes_above(context)
            names = {each.name for each in gated_before if each.nodes in (None, nodes)}
            if name in names and all(each.name != name for each in self._reached):
                return True
        return any(
            _is_the_call(each, name, tool_call_id, input)
            and not any(_is_the_call(each, r.name, r.tool_call_id, r.args) for r in self._reached)
            for each in gated_before
        )

    # The note

    def _leave_note(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or not self._is_ours:
            return
        try:
            if note := self._note():
                self._root.put_writes(*note)
        except Exception:  # the pause or the error that is on its way matters more
            logger.exception("The results of finished calls were not kept: they will run again.")

    def _note(self) -> tuple[str, list[tuple[str, str]]] | None:
        """The task id and the writes of a note, if the checkpoint lacks anything of this step."""
        earlier = self.earlier
        stopped = [task for task in list(self.tasks.values()) if task.is_current]
        finished = self._newly_finished(stopped)
        # Those of finished tasks too: after an update or a fork, LangGraph runs them again.
        gated = list(self._reached)
        if any(not isinstance(task.error, GraphInterrupt) for task in stopped):
            gated += earlier.shown  # an error may take the place of the task's interrupts
        unrecorded = _without(gated, earlier.gated + StepNotes(self._root.writes).shown)
        if not unrecorded and not finished:
            return None
        return earlier.note(unrecorded, finished)

    def _newly_finished(self, stopped: list[StoppedTask]) -> dict[str, list[Finished]]:
        """By task name, the finished ungated calls of each task that this run took further."""
        finished = {}
        for context, error in _with_their_siblings(stopped):
            name = task_name(context)
            calls = TaskCalls.of(context).finished(context, error)
            if calls is not None and calls != self.earlier.finished.get(name, []):
                finished[name] = calls
        return finished


def _without(calls: list[GatedCall], known: list[GatedCall]) -> list[GatedCall]:
    """Each call once, unless it is known."""
    known_keys = {call.key for call in known}
    by_key = {call.key: call for call in calls}
    return [call for key, call in by_key.items() if key not in known_keys]


def _finished_tasks(loop: Loop, name: str) -> Iterator[RunContext]:
    """Those of a node that have made calls and have their result. An update would drop that."""
    for task in list(loop.tasks.values()):
        if task.name == name:
            memory = memory_of(task.config["configurable"]["__pregel_scratchpad"])
            if FINISHED_IN in memory:
                yield RunContext(memory[FINISHED_IN])


def _with_their_siblings(stopped: list[StoppedTask]) -> list[tuple[RunContext, BaseException]]:
    """The stopped tasks and the finished tasks of their nodes, each with what stopped the node.

    `create_agent` makes a task of each call of a message.
    """
    nodes = {(task.context.loop, task.context.task.name): task.error for task in stopped}
    siblings = [
        (context, error)
        for (loop, name), error in nodes.items()
        for context in _finished_tasks(loop, name)
    ]
    return [*siblings, *((task.context, task.error) for task in stopped)]


def note_gated(task: Task, call: GatedCall) -> Flow[None]:
    """A call has come to its gate."""
    TaskCalls.of(task.context)  # so that the task's edge looks at how it ends
    placed = call._replace(nodes=_nodes_above(task.context))
    return StoppedStep.of(task.root).reach(placed, task)


def _nodes_above(context: RunContext) -> list[str]:
    return [each.task.name for each in context.upwards()]


def _is_the_call(gated: GatedCall, name: str, tool_call_id: str | None, input: object) -> bool:
    if (gated.name, gated.tool_call_id) != (name, tool_call_id):
        return False
    if gated.args is None or not isinstance(input, Mapping):
        return True
    try:
        given = {key: jsonable(input[key]) for key in gated.args if key in input}
    except ValueError:
        return True
    return all(MASK in (v, gated.args[k]) or same(gated.args[k], v) for k, v in given.items())


def gate_is_gone(name: str) -> GraphChanged:
    return GraphChanged(
        f"{name} was stopped: an earlier run took this call to a gate, and the application now "
        "exempts the tool, or has lost its gate. history() shows if it ran then. Gate it again "
        "until the turn is over, or close the turn with a new message or cancel_pending()."
    )


def tool_is_gone(name: str) -> GraphChanged:
    return GraphChanged(
        f"This thread is paused on a call to {name}, and the graph has no such tool, so it did not "
        "run. Resume it with the code that asked, or close the turn with a new message or "
        "cancel_pending()."
    )

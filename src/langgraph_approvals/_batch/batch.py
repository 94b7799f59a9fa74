"""The calls of one message as a batch: one question first, and then each call in its turn.

The first task rehearses every gated call of the message, through all of the node's wrappers, so
that the reviewer is asked about the very call that will run. A rehearsal stops before the claim.
"""

import logging
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.prebuilt import ToolNode
from langgraph.runtime import Runtime

from .._caching import cached_property
from .._flow import Flow
from .._gate.entrance import OWN_ENTRANCE, as_stop
from .._gate.resuming.stopped_step import gate_is_gone
from .._gate.resuming.task_calls import TaskCalls
from .._gate.turns.closing import held_back, records_of
from .._langgraph.context import RunContext
from .._langgraph.copies import COPIES
from .._langgraph.task import Task, message_key
from .._langgraph.toolnode import NodeCall, calls_of, combined, messages_key_of
from .._langgraph.turn import turn_of
from .._ledger.protocol import INBOX_KEY
from .._ledger.record import thread_records
from .._model.errors import ApprovalError
from .._model.interrupts import requests_in
from .._tools.result_content import answering
from .finished_calls import Finished, FinishedCalls
from .node_calls import Numbering, blank_scratchpad, config_of, name_of
from .question import BatchQuestion
from .rehearsal import CallReview, NoReview, Rehearsal
from .task_queue import TaskQueue, leave_shown, shown_by

logger = logging.getLogger("langgraph_approvals")

Key = tuple[str, int]
"""A task's id, and a call's position in that task."""


@dataclass(slots=True)
class _Decided:
    """What the rehearsals found, once nothing waits."""

    is_cancelled: bool = False
    on_record: set[Key] = field(default_factory=set)
    answered: dict[Key, object] = field(default_factory=dict)
    """The results of calls that a wrapper answered by itself."""


class Batch:
    """One task of a ToolNode in batched mode.

    Args:
        gated: Gives the names of the tools that may need a person.
    """

    def __init__(
        self,
        node: ToolNode,
        config: RunnableConfig,
        runtime: Runtime[Any],
        gated: Callable[[], Container[str]],
    ) -> None:
        self._node = node
        self._config = config
        self._runtime = runtime
        self._find_gated = gated
        self._context = RunContext.of(config)

    @cached_property
    def _gated(self) -> Container[str]:
        """It takes a look at every tool, which a task that only pauses is spared."""
        return self._find_gated()

    def run(self, input: object) -> Flow[object]:
        context = self._context
        if context is None:
            return (yield from self._run_calls(input, TaskQueue([])))
        queue = TaskQueue.of(context, self._node)
        try:
            if not (yield from queue.wait(context.task_id)):
                raise GraphInterrupt(())  # the earlier task shows why
            result = yield from self._run_calls(input, queue)
        except GraphBubbleUp as stop:
            queue.end(context.task_id, has_paused=not isinstance(stop, ParentCommand))
            raise
        queue.end(context.task_id, has_paused=False)
        return result

    def _run_calls(self, input: object, queue: TaskQueue) -> Flow[object]:
        calls = calls_of(self._node, input, self._config, self._runtime)
        if self._context and len(calls) > 1:
            TaskCalls.of(self._context).node_keeps_results = True  # see _Keeper
        if _Decided not in queue.shared:
            queue.shared[_Decided] = yield from self._decide(calls, queue)
        results = yield from self._in_order(calls, cast(_Decided, queue.shared[_Decided]))
        return combined(self._node, calls, results) if calls else {}

    # The question

    def _decide(self, own: list[NodeCall], queue: TaskQueue) -> Flow[_Decided]:
        """Raises GraphInterrupt while anything needs a person."""
        context = self._context
        if context is None:
            for call in own:
                if call.call["name"] in self._gated:
                    yield from call.run()  # it says that it needs a graph, before anything runs
            return _Decided()
        tasks = {context.task_id: own}
        for task in queue.after(context.task_id):
            config = config_of(task, self._config)
            tasks[task.id] = calls_of(self._node, task.input, config, self._runtime)
        shown = shown_by(context)
        asked = {(r["tool_call_id"], r["name"]) for each in shown for r in requests_in(each)}
        asked &= {(c.call["id"], c.call["name"]) for calls in tasks.values() for c in calls}
        decided = _Decided()
        if shown and not asked:
            return decided  # all was decided, and a call has since paused in its own work
        listed: set[object] = set()
        if shown and any(c.call["name"] not in self._gated for t in tasks.values() for c in t):
            listed = yield from self._ever_listed(context)
        reviews, errors = yield from self._rehearse(tasks, {*asked, *listed}, listed, decided)
        question = BatchQuestion(reviews)
        if errors:
            raise errors[0]
        if bad := next((each.bad_answer for each in reviews if each.bad_answer), None):
            # A bad answer by id leaves the good ones beside it standing.
            if left := question.interrupt():
                leave_shown(context, self._node, left)
            raise bad
        try:
            yield from question.hear()
        except Exception as error:
            stop = as_stop(reviews[0].context.call, error)
            raise stop from stop.__cause__
        if left := question.interrupt():
            raise GraphInterrupt([left])
        decided.is_cancelled = question.is_cancelled
        return decided

    def _ever_listed(self, context: RunContext) -> Flow[set[object]]:
        """The ids and names of this message's calls that a batch asked about, decided or not."""
        turn = turn_of(context.loop, messages_key_of(self._node))
        if turn is None or not turn.message.id:
            return set()
        task, attachment = Task("batch", self._config), context.configurable.get(INBOX_KEY)
        marks = [message_key(turn.message.id)]
        records = yield from thread_records(task.saver, task.thread_id, attachment, marks)
        firsts = (record.state.requests[0].asked for record in records_of(turn.message, records))
        return {(each.get("tool_call_id"), each["name"]) for each in firsts if each.get("batched")}

    def _rehearse(
        self,
        tasks: dict[str, list[NodeCall]],
        asked: Container[object],
        listed: Container[object],
        decided: _Decided,
    ) -> Flow[tuple[list[CallReview], list[Exception]]]:
        assert self._context
        reviews: list[CallReview] = []
        errors: list[Exception] = []
        for task_id, calls in tasks.items():
            scratchpad = blank_scratchpad(self._context)
            for at, call in enumerate(calls):
                name = call.call["name"]
                if name not in self._gated and (call.call["id"], name) not in asked:
                    continue
                rehearsal = Rehearsal(self._context.scratchpad)
                try:
                    result = yield from call.rehearse(scratchpad, **{OWN_ENTRANCE: rehearsal})
                except GraphInterrupt:
                    pass  # the gate's end of it, or a wrapper's own question for the call's turn
                except Exception:
                    if rehearsal.finding is None:
                        raise
                else:
                    if rehearsal.finding is None:
                        decided.answered[task_id, at] = result
                        continue
                finding = rehearsal.finding
                made = (call.call["id"], name)
                if finding is None and made in asked and name not in self._node.tools_by_name:
                    errors.append(_gone(name))
                elif isinstance(finding, Exception):
                    errors.append(finding)
                elif finding is NoReview.UNGATED and made in listed:
                    errors.append(gate_is_gone(name))
                elif isinstance(finding, CallReview) and finding.record.exists:
                    reviews.append(finding)
                    decided.on_record.add((task_id, at))
        return reviews, errors

    # The calls

    def _in_order(self, calls: Sequence[NodeCall], decided: _Decided) -> Flow[list[object]]:
        context = self._context
        task_id = context.task_id if context else ""
        keeper = _Keeper(calls, self._config, context)
        yield from keeper.load()
        results: list[object] = []
        handoff: ParentCommand | None = None
        for at, call in enumerate(calls):
            try:
                if kept := keeper.take(at):
                    results.append(kept["result"])
                elif (task_id, at) in decided.answered:
                    results.append(decided.answered[task_id, at])
                elif decided.is_cancelled and (task_id, at) not in decided.on_record:
                    results.append(_not_run(call, self._node))
                else:
                    results.append((yield from call.run()))
                    if call.call["name"] not in self._gated:
                        keeper.add(at, results[-1])
            except ParentCommand as command:
                handoff = handoff or command  # it must not drop the calls that were approved
            except Exception:
                yield from keeper.save()
                raise
        if handoff:
            raise handoff
        return results


class _Keeper:
    """Sees to it that a call which has finished does not run again when a later one stops."""

    def __init__(
        self, calls: Sequence[NodeCall], config: RunnableConfig, context: RunContext | None
    ) -> None:
        self._calls = calls
        self._finished: list[Finished] = []
        self._stored = 0
        self._task: Task | None = None
        if len(calls) > 1 and context and context.can_resume:
            self._task = Task("batch", config)
            self._numbering = Numbering(context)

    def _store(self, task: Task) -> Flow[FinishedCalls]:
        place = yield from name_of(task, self._calls)
        return FinishedCalls(task.saver, task.thread_id, place)

    def load(self) -> Flow[None]:
        task = self._task
        if task and (task.may_have_run_before or task.root.source in COPIES):
            self._finished = yield from (yield from self._store(task)).read()
            self._stored = len(self._finished)

    def take(self, position: int) -> Finished | None:
        kept = next((each for each in self._finished if each["position"] == position), None)
        if kept:
            self._numbering.skip_to(kept["used"])
        return kept

    def add(self, position: int, result: object) -> None:
        if self._task:
            used = dict(self._numbering.used)
            self._finished.append({"position": position, "result": result, "used": used})

    def save(self) -> Flow[None]:
        if self._task and len(self._finished) > self._stored:
            try:
                yield from (yield from self._store(self._task)).write(self._finished)
            except Exception:  # the pause or the error that is on its way matters more
                logger.exception(
                    "The results of finished calls were not kept: they will run again."
                )


def _gone(name: str) -> ApprovalError:
    return ApprovalError(
        f"A request of this message is for {name}, and this graph has no such tool, so nothing in "
        "the message was run. Resume it with the code that asked, or use cancel_pending()."
    )


def _not_run(call: NodeCall, node: ToolNode) -> ToolMessage:
    name = call.call["name"]
    message = ToolMessage(
        held_back(name),
        name=name,
        tool_call_id=call.call["id"] or "",
        status="error",
    )
    return answering(node.tools_by_name.get(name), message)

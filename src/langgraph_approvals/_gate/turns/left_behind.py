"""What the step at which a turn is closed has done, and its messages do not show."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.types import Command

from ..._flow import Flow
from ..._langgraph.copies import with_its_originals
from ..._langgraph.saver import Saver, address
from ..._langgraph.step_notes import Finished, StepNotes
from ..._langgraph.task import message_key
from ..._langgraph.turn import AT_CLOSE, request_of
from ..._langgraph.unknown_nodes import is_unfinished
from ..._ledger.record import LostRace, Record, thread_records
from ..._model import voting
from ..._model.state import CallState
from ..._model.text import call_text
from ..._model.values import digest
from .. import replies, stored_result
from ..exchanges import History, results_in
from . import closing

_HEAD = (
    "[Notice from the approval system. The user did not write this.]\n"
    "The last turn was closed before it had finished. These calls had been started in it:"
)


@dataclass(frozen=True, slots=True)
class Step:
    """The outermost graph's last step.

    Attributes:
        records: The thread's, or at least those that `records_to_close` gives.
        checkpoints: The step's checkpoint, and the copies that updates and forks have made of it.
        has_request: Whether the latest of them still speaks of a request.
        is_unfinished: Whether it may be anything but the end of a run.
    """

    records: list[Record]
    checkpoints: set[str]
    finished: list[Finished]
    has_request: bool
    is_unfinished: bool
    saver: Saver

    def results_for(self, history: History) -> list[ToolMessage]:
        """Those of the last message's ungated calls."""
        keys = [message_key(each.message.id) for each in history.exchanges[-1:]]
        own = (each for each in self.finished if each["message"] in keys and "result" in each)
        return results_in(map(self._message, own))

    def _message(self, call: Finished) -> ToolMessage | None:
        result, tool_call_id = self.saver.unpack(call["result"]), call["tool_call_id"]
        if isinstance(result, Command) or tool_call_id is None:
            return None  # its updates are dropped with the turn, so its message would be untrue
        if not call["is_final"]:  # the code around it may have been about to redact it
            return stored_result.without_result(call["name"], tool_call_id)
        return replies.own_message(result, tool_call_id) or ToolMessage(
            str(result), name=call["name"], tool_call_id=tool_call_id
        )

    def notice(self, messages: Iterable[object]) -> HumanMessage | None:
        """Tell of the effects that no message speaks of: a sub-agent's, or those of a node."""
        messages = list(messages)
        told = {request_of(result) for result in results_in(messages)}
        calls = [record.state for record in self.records if self._is_untold(record.state, told)]
        calls.sort(key=lambda call: call.requests[0].asked["at"])
        id = AT_CLOSE + digest([call.requests[0].id for call in calls])
        if not calls or any(getattr(each, "id", None) == id for each in messages):
            return None
        return HumanMessage(
            "\n".join([_HEAD, *map(_line, calls)]),
            id=id,
            response_metadata={"approval": {"notice": True}},
        )

    def _is_untold(self, call: CallState, told: set[str | None]) -> bool:
        if call.effect is None or call.current.is_background or call.current.plan_id:
            return False
        is_here = any(each.asked.get("checkpoint_id") in self.checkpoints for each in call.requests)
        return is_here and told.isdisjoint(each.id for each in call.requests)


def of(saver: Saver, thread_id: str, records: list[Record]) -> Flow[Step]:
    saved = yield from saver.call("get_tuple", address(thread_id))
    notes = StepNotes.of(saved)
    unfinished = saved is not None and is_unfinished(saved)
    finished = [call for calls in notes.finished.values() for call in calls]
    checkpoints = yield from with_its_originals(saver, saved)
    return Step(records, checkpoints, finished, notes.has_request, unfinished, saver)


def cancel_passed_by(saver: Saver, thread_id: str, checkpoint_id: str) -> Flow[list[Record]]:
    """A step has ended after an update. What it had asked, and not again, waits for nothing."""
    saved = yield from saver.call("get_tuple", address(thread_id, "", checkpoint_id))
    checkpoints = yield from with_its_originals(saver, saved)
    cancelled = []
    for record in (yield from thread_records(saver, thread_id, None, marks=())):
        request = record.state.current
        if request.is_open and request.asked.get("checkpoint_id") in checkpoints:
            record.state.extend(voting.cancel(record.state, closing.REASON, record.now()))
            with suppress(LostRace):
                yield from record.commit()
                cancelled.append(record)
    return cancelled


def _line(call: CallState) -> str:
    """Without the result, which was for another agent, and has not been through its middleware."""
    effect = call.effect
    assert effect
    ended = effect if effect.settled or effect.status == "succeeded" else call.current
    has_run = ended.status == "succeeded" and not ended.is_plan  # some of its steps may not have
    outcome = "It has run." if has_run else replies.explanation(ended)
    return f"- {call_text(effect.name, effect.final['args'])}: {outcome}"

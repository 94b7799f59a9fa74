"""Closing a turn that will not be resumed: cancel what waits, and answer each call truthfully."""

from collections.abc import Iterable
from contextlib import suppress

from langchain_core.messages import AIMessage, ToolCall, ToolMessage

from .. import _clock
from .._flow import Flow
from .._langgraph.saver import Saver
from .._langgraph.task import message_key
from .._ledger import heartbeat
from .._ledger.record import LostRace, Record
from .._model import voting
from .._model.errors import ApprovalError
from .._model.state import RequestState
from .._model.values import same
from . import replies

REASON = "The conversation moved on."


def cancel_all(records: Iterable[Record]) -> Flow[list[RequestState]]:
    """Cancel every open request. Raises ApprovalError while an effect is running."""
    records = list(records)
    for record in records:  # first, so that a running effect leaves everything as it was
        yield from _require_still(record)
    cancelled = []
    for record in records:
        while True:
            request = record.state.current
            events = voting.cancel(record.state, REASON, _clock.now())
            record.state.extend(events)
            with suppress(LostRace):
                yield from record.commit()
                break
            yield from _require_still(record)
        if events:
            cancelled.append(request)
    return cancelled


def _require_still(record: Record) -> Flow[None]:
    request = record.state.current
    if request.status != "running" or request.waiting_inside or request.started is None:
        return
    if not (yield from heartbeat.is_dead(record, request.started)):
        raise ApprovalError(
            f"{request.name} is running (request {request.id}) and cannot be cancelled. Wait for "
            "that run to end, then try again."
        )
    record.stage("unknown", request, claim=request.started["claim"])


def records_of(message: AIMessage, records: Iterable[Record]) -> list[Record]:
    """The records of one message's tool calls, oldest first."""
    key, ids = message_key(message.id), {call["id"] for call in message.tool_calls}
    found = [
        record
        for record in records
        if (asked := record.state.requests[0].asked).get("message_key") == key
        and asked.get("tool_call_id") in ids
    ]
    return sorted(found, key=lambda record: record.state.requests[0].asked["at"])


def take_answer(call: ToolCall, records: list[Record], saver: Saver) -> ToolMessage | None:
    """The message for a call that the ledger knows. Its record is taken out of the list."""
    fitting = [
        record
        for record in records
        if (asked := record.state.requests[0].asked).get("tool_call_id") == call["id"]
        and asked["name"] == call["name"]
    ]
    if not fitting or call["id"] is None:
        return None

    def likeness(record: Record) -> int:  # ids can be shared, and update_state can change arguments
        shown = record.state.requests[0].asked["args"]
        return sum(same(shown.get(key), value) for key, value in call["args"].items())

    record = max(fitting, key=likeness)
    records.remove(record)
    request = record.state.current
    if "result" in (request.ended or {}):
        assert request.ended
        if own := replies.own_message(saver.unpack(request.ended["result"]), call["id"]):
            return own
    return replies.message(request, call["id"])


def no_result(call: ToolCall) -> ToolMessage:
    return ToolMessage(
        f"{call['name']} has no result: the turn was cancelled. It may or may not have run.",
        name=call["name"],
        tool_call_id=call["id"] or "",
        status="error",
    )

"""The records that closing a turn needs, without those of a long thread's finished calls.

A close cancels what is open and settles what is in doubt, from any turn. It also tells the model of
the last step's calls. If one of these has no record among those picked out, all records are read.
It may have come before the graph was attached, or have run under another id.
"""

from collections import Counter
from collections.abc import Iterable

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.pregel import Pregel

from ..._flow import Flow
from ..._langgraph.agent import nodes_of
from ..._langgraph.copies import with_its_originals
from ..._langgraph.run import requests_shown
from ..._langgraph.saver import address
from ..._langgraph.step_notes import StepNotes
from ..._langgraph.task import message_key
from ..._ledger.record import Record
from ..._tools.by_name import gated_names
from ..exchanges import Exchange, History
from .closing import records_of
from .stored_thread import Graph, StoredThread


def records_to_close(thread: StoredThread, histories: Iterable[History]) -> Flow[list[Record]]:
    """`histories` are the thread's lists of messages."""
    saved = yield from thread.saver.call("get_tuple", address(thread.id))
    if saved is None or not requests_shown(saved) or _has_kept_subgraph(thread.graph):
        return (yield from thread.records())

    exchanges = [each for history in histories for each in _to_answer(history)]
    checkpoints = yield from with_its_originals(thread.saver, saved)
    marks = {*checkpoints, *(message_key(each.message.id) for each in exchanges)}
    if thread.attachment:
        inbox = thread.attachment.ledger(thread.id)
        records = [Record(inbox, *each) for each in (yield from inbox.calls(marks)).items()]
    else:
        records = yield from thread.records(marks)

    gated = gated_names(nodes_of(thread.graph.nodes))
    has_each_call = all(_has_calls_of(each, records, gated) for each in exchanges)
    # The steps of a plan that was cut off may have run under any of its earlier marks.
    has_plan = any(each.state.effect and each.state.current.is_plan for each in records)
    if has_each_call and not has_plan and _has_calls_of_step(saved, checkpoints, records):
        return records
    return (yield from thread.records())


def _has_kept_subgraph(graph: Graph) -> bool:
    """Such a subgraph has messages of its own to mend."""
    subgraphs = (each for _, each in graph.get_subgraphs(recurse=True))
    return any(isinstance(each, Pregel) and each.checkpointer is True for each in subgraphs)


def _to_answer(history: History) -> list[Exchange]:
    earlier = [each for each in history.exchanges[:-1] if not all(each.answers)]
    return [*earlier, *history.exchanges[-1:]]


def _has_calls_of(exchange: Exchange, records: list[Record], gated: set[str]) -> bool:
    made = Counter((call["name"], call["id"]) for call in exchange.calls if call["name"] in gated)
    return made <= _count(records_of(exchange.message, records))


def _has_calls_of_step(
    saved: CheckpointTuple, checkpoints: set[str], records: list[Record]
) -> bool:
    """Whether the records have each request that the step shows, and each call in its notes."""
    if not requests_shown(saved) <= {each.id for r in records for each in r.state.requests}:
        return False
    notes = StepNotes.of(saved)
    noted = {call.key: call for call in [*notes.shown, *notes.gated]}.values()
    here = [
        record
        for record in records
        if any(each.asked.get("checkpoint_id") in checkpoints for each in record.state.requests)
    ]
    return Counter((call.name, call.tool_call_id) for call in noted) <= _count(here)


def _count(records: list[Record]) -> Counter[tuple[str | None, str | None]]:
    """By tool and tool call id."""
    firsts = (record.state.requests[0].asked for record in records)
    return Counter((each["name"], each.get("tool_call_id")) for each in firsts)

"""A new message on a paused thread, as seen from inside the run that brings it."""

from collections.abc import Container, Iterable, Sequence

from langchain_core.messages import RemoveMessage, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from .._flow import Flow, running_loop
from .._langgraph.agent import RunningAgent
from .._langgraph.saver import Saver, address
from .._langgraph.turn import latest_turn
from .._ledger.protocol import INBOX_KEY
from .._ledger.record import thread_records
from .._tools.by_name import gated_names
from . import closing, handoff
from .exchanges import Exchange, History, results_in, status_of

Write = tuple[str, object]


def close_last_turn(messages: Sequence[object], *, is_async: bool) -> Flow[Command[str] | None]:
    """Cancel what waits, and return the update that gives each open call its message."""
    history, agent = History(messages), RunningAgent.current()
    if not history.exchanges or agent is None or agent.loop.checkpointer is None:
        return None
    last, gated = history.exchanges[-1], gated_names(agent.nodes)
    writes: list[Write] = []
    if history.lacks_answers or not _ended_the_run(last, agent, gated):
        saver = Saver(agent.loop.checkpointer, running_loop() if is_async else None)
        configurable = agent.context.configurable
        thread_id = str(configurable["thread_id"])
        records = yield from thread_records(saver, thread_id, configurable.get(INBOX_KEY))
        own = closing.records_of(last.message, records)
        steps = {record.state.current.asked.get("checkpoint_id") for record in own}
        if agent.loop.is_nested and configurable["checkpoint_map"].get("") in steps:
            return None  # a tool has handed its caller's messages on, and that turn is not over
        # In a sub-agent, the thread's other requests may belong to a sibling that still waits.
        closed_here = own if agent.loop.is_nested else records
        cancelled = yield from closing.cancel_all(closed_here, agent.nodes)
        steps.update(request.asked.get("checkpoint_id") for request in cancelled)
        # After a fork, a later turn has steps too, whose calls may have the same ids.
        earlier = [step for step in steps if step and step <= agent.loop.loaded_id]
        stored = yield from _writes_at(
            [] if agent.loop.is_nested else earlier, last, saver, thread_id
        )
        finished, writes = _dropped(stored, last)
        # Once an effect has run, a result without our mark may be one that middleware rewrote.
        doubts = bool(cancelled) or not all(record.state.effect for record in own)
        evidence = closing.Evidence(records, saver, gated)
        evidence.complete(history, finished=finished, doubts_results=doubts)
    last.answers = [answer and handoff.given_up(answer) for answer in last.answers]
    if not history.is_changed:
        return None
    closed = [RemoveMessage(id=REMOVE_ALL_MESSAGES), *history.messages()]
    return Command(update=[*writes, ("messages", closed)])


def _ended_the_run(last: Exchange, agent: RunningAgent, gated: Container[str]) -> bool:
    """Whether the results show that nothing waits, so that the ledger need not be read."""
    tools = agent.tools
    for call, answer in zip(last.calls, last.answers, strict=True):
        name = call["name"] or ""
        if answer and status_of(answer):
            continue
        if name in gated or (name in tools and not tools[name].return_direct):
            return False
    return True


def _writes_at(
    steps: Iterable[str], last: Exchange, saver: Saver, thread_id: str
) -> Flow[Sequence[tuple[str, str, object]]]:
    """What tasks stored at the newest of these checkpoints that is about this exchange. Another
    turn, or another branch of the thread, may have used the same call ids."""
    for step in sorted(steps, reverse=True):
        if saved := (yield from saver.call("get_tuple", address(thread_id, "", step))):
            turn = latest_turn(saved.checkpoint["channel_values"].get("messages"))
            if turn is None or turn.message.id == last.message.id:
                return saved.pending_writes or ()
    return ()


def _dropped(
    stored: Iterable[tuple[str, str, object]], last: Exchange
) -> tuple[list[ToolMessage], list[Write]]:
    """The messages and other updates of calls that had finished. New input drops them."""
    stored, kept = list(stored), results_in(last.following)
    ids = {call["id"] for call in last.calls}
    messages, tasks = [], set()
    for task, channel, value in stored:
        for each in results_in(value if isinstance(value, list) else [value]):
            is_kept = any(each.id == m.id if each.id else each.content == m.content for m in kept)
            if channel == "messages" and each.tool_call_id in ids and not is_kept:
                messages.append(each)
                tasks.add(task)
    # LangGraph leaves out of an update whatever is not a key of the state.
    skipped = ("messages", "jump_to")
    return messages, [(c, value) for task, c, value in stored if task in tasks and c not in skipped]

"""A new message on a paused thread, as seen from inside the run that brings it."""

from collections.abc import Iterable
from typing import Any

from langchain_core.messages import RemoveMessage, ToolCall, ToolMessage
from langchain_core.runnables import ensure_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command

from .._flow import Flow, running_loop
from .._langgraph.run import loop_of
from .._langgraph.saver import Saver, address
from .._langgraph.turn import latest_turn
from .._ledger.protocol import INBOX_KEY
from .._ledger.record import thread_records
from . import closing

Write = tuple[str, Any]


def close_last_turn(messages: list[Any], *, is_async: bool) -> Flow[Command[Any] | None]:
    """Cancel what waits, and return the update that gives each open call its message."""
    turn = latest_turn(messages)
    configurable = ensure_config()["configurable"]
    loop = loop_of(configurable)
    if turn is None or not turn.message.tool_calls or loop is None or loop.checkpointer is None:
        return None
    saver = Saver(loop.checkpointer, running_loop() if is_async else None)
    thread_id = str(configurable["thread_id"])
    records = yield from thread_records(saver, thread_id, configurable.get(INBOX_KEY))
    own = closing.records_of(turn.message, records)
    steps = {record.state.current.asked["checkpoint_id"] for record in own}
    if loop.is_nested and configurable["checkpoint_map"].get("") in steps:
        return None  # a tool has handed its caller's messages on, and that turn is not over
    # In a sub-agent, the thread's other requests may belong to a sibling that is still waiting.
    cancelled = yield from closing.cancel_all(own if loop.is_nested else records)

    at = next(i for i in reversed(range(len(messages))) if messages[i] is turn.message) + 1
    rest = messages[at:]
    found = [(call, _take(rest, call)) for call in turn.message.tool_calls]
    open_calls = [call for call, message in found if message is None or _is_guess(message, call)]
    if not open_calls:
        return None
    steps.update(request.asked["checkpoint_id"] for request in cancelled)
    finished, writes = yield from _dropped(
        saver, thread_id, () if loop.is_nested else steps, open_calls
    )
    answers = []
    for call, message in found:
        recorded = closing.take_answer(call, own, saver)
        if message is None or _is_guess(message, call):
            message = _take(finished, call) or recorded or closing.no_result(call)
        answers.append(message)
    closed = [RemoveMessage(id=REMOVE_ALL_MESSAGES), *messages[:at], *answers, *rest]
    return Command(update=[*writes, ("messages", closed)])


def _take(messages: list[Any], call: ToolCall) -> ToolMessage | None:
    for index, message in enumerate(messages):
        if isinstance(message, ToolMessage) and message.tool_call_id == call["id"]:
            del messages[index]
            return message
    return None


def _is_guess(message: ToolMessage, call: ToolCall) -> bool:
    """deepagents puts such a message in the place of each missing result, before our turn."""
    return message.text.startswith(f"Tool call {call['name']} with id {call['id']} ")


def _dropped(
    saver: Saver, thread_id: str, steps: Iterable[str], calls: list[ToolCall]
) -> Flow[tuple[list[Any], list[Write]]]:
    """The messages and other updates of calls that had finished. New input drops them."""
    newest = max(steps, default=None)
    saved = newest and (yield from saver.call("get_tuple", address(thread_id, "", newest)))
    stored = (saved.pending_writes if saved else None) or ()
    ids = {call["id"] for call in calls}
    messages, tasks = [], set()
    for task, channel, value in stored:
        for each in value if isinstance(value, list) else [value]:
            if channel == "messages" and isinstance(each, ToolMessage) and each.tool_call_id in ids:
                messages.append(each)
                tasks.add(task)
    # LangGraph leaves out of an update whatever is not a key of the state.
    skipped = ("messages", "jump_to")
    return messages, [(c, value) for task, c, value in stored if task in tasks and c not in skipped]

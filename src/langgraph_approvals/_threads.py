"""Looking at a thread from outside a run: `pending`, `history` and `cancel_pending`."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import END
from langgraph.pregel import Pregel
from langgraph.types import Interrupt, StateSnapshot, StateUpdate

from ._flow import Flow, adrive, drive, either, running_loop
from ._gate import closing
from ._langgraph.saver import Saver, address
from ._langgraph.turn import latest_turn
from ._ledger.protocol import INBOX_KEY, Attachment
from ._ledger.record import Record, thread_records
from ._model.errors import ApprovalError
from ._model.request import ApprovalRequest, is_request, public_request, request_from_interrupt
from ._model.state import RequestState

Graph = Pregel[Any, Any, Any, Any]


def pending(source: object) -> list[ApprovalRequest]:
    """The requests that are waiting, in the order of the model's calls.

    Args:
        source: What `invoke` returned (either version), a chunk from `stream` or `stream_events`,
            a state snapshot, or a list of interrupts. Other interrupts are left out.

    Raises:
        TypeError: `source` is a graph, or a coroutine that was not awaited.
    """
    if isinstance(source, Pregel) or hasattr(source, "__await__"):
        raise TypeError(
            "pending() takes the result of a run or a state: pending(graph.get_state(config)). "
            "Await an async call first."
        )
    found = {value["request_id"]: (value, schema) for value, schema in _requests_in(source)}
    ordered = sorted(found.values(), key=lambda pair: pair[0]["position"])
    return [request_from_interrupt(value, schema) for value, schema in ordered]


def _requests_in(source: Any) -> Iterator[tuple[Mapping[str, Any], Any]]:
    if isinstance(source, Interrupt):
        if is_request(source.value):
            yield source.value, source.response_schema
    elif isinstance(source, StateSnapshot):
        # In a past snapshot, a task that has finished since still lists its interrupts.
        yield from _requests_in([task.interrupts for task in source.tasks if task.result is None])
    elif isinstance(source, Mapping):
        if is_request(source.get("value")):  # an interrupt that came through the SDK
            yield source["value"], source.get("response_schema")
        for key in ("__interrupt__", "interrupts", "params", "data"):
            yield from _requests_in(source.get(key))
    elif isinstance(source, list | tuple):
        for item in source:
            yield from _requests_in(item)
    elif callable(interrupts := getattr(source, "interrupts", None)):
        raise TypeError("For an async stream, use pending(await stream.interrupts()).")
    elif interrupts:
        yield from _requests_in(interrupts)


def history(graph: Graph, config: RunnableConfig) -> list[ApprovalRequest]:
    """A thread's requests, oldest first, each with its `events`.

    Refused calls, automatic approvals and `run_once` calls are there too.
    """
    return drive(_history(_Thread(graph, config, is_async=False)))


async def ahistory(graph: Graph, config: RunnableConfig) -> list[ApprovalRequest]:
    """`history` for async code."""
    return await adrive(_history(_Thread(graph, config, is_async=True)))


def cancel_pending(graph: Graph, config: RunnableConfig) -> list[ApprovalRequest]:
    """Close a paused turn, so that the thread can take a new message.

    Cancels the requests that wait, and gives every open tool call a `ToolMessage` that says what
    became of it. A late approval then does nothing. A thread that is not paused stays as it is.

    Returns:
        The requests that were cancelled.

    Raises:
        ApprovalError: An effect is running. Nothing was cancelled.
    """
    return drive(_cancel(_Thread(graph, config, is_async=False)))


async def acancel_pending(graph: Graph, config: RunnableConfig) -> list[ApprovalRequest]:
    """`cancel_pending` for async code."""
    return await adrive(_cancel(_Thread(graph, config, is_async=True)))


class _Thread:
    def __init__(self, graph: Graph, config: RunnableConfig, *, is_async: bool) -> None:
        configurable = {
            **(graph.config or {}).get("configurable", {}),
            **config.get("configurable", {}),
        }
        if not isinstance(graph.checkpointer, BaseCheckpointSaver):
            raise ApprovalError("This graph has no checkpointer, so it has no threads to look at.")
        if configurable.get("thread_id") is None:
            raise ApprovalError('Name the thread: {"configurable": {"thread_id": ...}}.')
        self.graph = graph
        self.id = str(configurable["thread_id"])
        self.saver = Saver(graph.checkpointer, running_loop() if is_async else None)
        self.attachment: Attachment | None = configurable.get(INBOX_KEY)

    def records(self) -> Flow[list[Record]]:
        return thread_records(self.saver, self.id, self.attachment)

    def public(self, requests: list[RequestState]) -> list[ApprovalRequest]:
        name = self.attachment.graph_name if self.attachment else None
        return [public_request(request, name) for request in requests]

    def call(self, method: str, *args: Any) -> Flow[Any]:
        where = address(self.id)
        return either(
            partial(getattr(self.graph, method), where, *args),
            partial(getattr(self.graph, f"a{method}"), where, *args),
        )


def _history(thread: _Thread) -> Flow[list[ApprovalRequest]]:
    requests = [each for record in (yield from thread.records()) for each in record.state.requests]
    # The calls of one message ask at once, and which gets there first is chance.
    began: dict[Any, str] = {}
    for request in sorted(requests, key=lambda request: request.asked["at"]):
        began.setdefault(_batch(request), request.asked["at"])
    requests.sort(key=lambda r: (began[_batch(r)], r.asked.get("position", 0), r.asked["at"]))
    return thread.public(requests)


def _batch(request: RequestState) -> Any:
    asked = request.asked
    if "replaces" in asked or "message_key" not in asked:
        return request.id
    return asked["message_key"], asked.get("checkpoint_id")


def _cancel(thread: _Thread) -> Flow[list[ApprovalRequest]]:
    records = yield from thread.records()
    cancelled = yield from closing.cancel_all(records)
    snapshot: StateSnapshot = yield from thread.call("get_state")
    if not snapshot.next:
        return thread.public(cancelled)
    values = snapshot.values
    channels = values.items() if isinstance(values, Mapping) else [(None, values)]
    update: Any = {}
    for key, messages in channels:
        if isinstance(messages, list) and (answers := _answers(messages, records, thread.saver)):
            update = answers if key is None else {**update, key: answers}
    # The first step keeps the results of the tasks that finished. The last leaves nothing to
    # run, or a late resume would set the model going again.
    clear = [StateUpdate(None, END)]
    if update:
        steps = [clear, [StateUpdate(update, snapshot.next[0])], clear]
        yield from thread.call("bulk_update_state", steps)
    elif cancelled:
        yield from thread.call("bulk_update_state", [clear])
    return thread.public(cancelled)


def _answers(messages: list[Any], records: list[Record], saver: Saver) -> list[ToolMessage]:
    turn = latest_turn(messages)
    if turn is None:
        return []
    own = closing.records_of(turn.message, records)
    return [
        closing.take_answer(call, own, saver) or closing.no_result(call)
        for call in turn.message.tool_calls
        if turn.calls(call["id"], call["name"])
    ]

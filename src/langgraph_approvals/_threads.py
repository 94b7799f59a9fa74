"""Looking at a thread from outside a run: `pending`, `history` and `cancel_pending`."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import Interrupt, StateSnapshot

from ._flow import Flow, adrive, drive
from ._gate.turns.ending import cancel_flow
from ._gate.turns.stored_thread import Graph, StoredThread
from ._model.interrupts import is_request, members, request_from_interrupt
from ._model.request import ApprovalRequest
from ._model.state import RequestState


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


def _requests_in(source: object) -> Iterator[tuple[Mapping[str, Any], Any]]:
    if isinstance(source, Interrupt):
        if is_request(source.value):
            yield source.value, source.response_schema
        yield from ((each, each["response_schema"]) for each in members(source.value))
    elif isinstance(source, StateSnapshot):
        # In a past snapshot, a task that has finished since still lists its interrupts.
        yield from _requests_in([task.interrupts for task in source.tasks if task.result is None])
    elif isinstance(source, Mapping):
        if is_request(source.get("value")):  # an interrupt that came through the SDK
            yield source["value"], source.get("response_schema")
        yield from ((each, each["response_schema"]) for each in members(source.get("value")))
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
    return drive(_history(StoredThread(graph, config, is_async=False)))


async def ahistory(graph: Graph, config: RunnableConfig) -> list[ApprovalRequest]:
    """`history` for async code."""
    return await adrive(_history(StoredThread(graph, config, is_async=True)))


def cancel_pending(graph: Graph, config: RunnableConfig) -> list[ApprovalRequest]:
    """Close a paused turn without a new message, which would close it too.

    Cancels the requests that wait, and gives every open tool call a `ToolMessage` that says what
    became of it. A late approval then does nothing. It also mends a history in which a message
    has come between a call and its result. Any other thread that is not paused stays as it is.

    Returns:
        The requests that were cancelled.

    Raises:
        ApprovalError: An effect is running. Nothing was cancelled. On an attached graph it waits
            for any other run of the thread, and may raise `ThreadBusy`.
    """
    return drive(cancel_flow(graph, config, is_async=False))


async def acancel_pending(graph: Graph, config: RunnableConfig) -> list[ApprovalRequest]:
    """`cancel_pending` for async code."""
    return await adrive(cancel_flow(graph, config, is_async=True))


def _history(thread: StoredThread) -> Flow[list[ApprovalRequest]]:
    requests = [each for record in (yield from thread.records()) for each in record.state.requests]
    # The calls of one message ask at once, and which gets there first is chance.
    began: dict[object, str] = {}
    for request in sorted(requests, key=lambda request: request.asked["at"]):
        began.setdefault(_batch(request), request.asked["at"])
    requests.sort(key=lambda r: (began[_batch(r)], r.asked.get("position", 0), r.asked["at"]))
    return thread.public(requests)


def _batch(request: RequestState) -> object:
    asked = request.asked
    if "replaces" in asked or "message_key" not in asked:
        return request.id
    return asked["message_key"], asked.get("checkpoint_id")

"""An attached graph, as a worker uses it: look at a thread, and run it."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import StateSnapshot

from ..._flow import drive
from ..._langgraph.saver import Saver, address
from ..._ledger.checkpointer import CheckpointerLedger
from ..._model.errors import ApprovalError
from ..._model.request import ApprovalRequest
from ..._threads import Graph, pending
from .event_loops import GetLoop, saver_loop, wait_on
from .standing import MARK, View


@dataclass(frozen=True, kw_only=True)
class Resumed:
    """A run that a worker took to its end, or to its next pause.

    Attributes:
        graph: The name under which the graph is attached.
        thread_id: The thread.
        requests: The requests that it was resumed for, as they stand now.
        values: The thread's state.
        pending: The requests that it waits on now.
    """

    graph: str
    thread_id: str
    requests: list[ApprovalRequest]
    values: Any = field(repr=False)
    pending: list[ApprovalRequest] = field(default_factory=list)

    @property
    def reply(self) -> str | None:
        """The text of the last of `messages`, if that is the model's answer and calls no tool."""
        values = self.values
        messages = values.get("messages") if isinstance(values, Mapping) else values
        last = messages[-1] if isinstance(messages, list) and messages else None
        return str(last.text) if isinstance(last, AIMessage) and not last.tool_calls else None


class Thread(Protocol):
    """One thread of a graph, in this process or on a server."""

    def look(self) -> View: ...

    def end_of(self, token: str) -> View | None:
        """The checkpoint at which a worker's resume took the graph to its end, if it did."""
        ...

    def remembers(self, call: str) -> bool:
        """Whether the call was made here, and the thread has not been deleted since."""
        ...

    def run(self, config: dict[str, Any], context: Any) -> None:
        """Go on from the latest checkpoint, until the graph ends or pauses."""
        ...

    def wait_for(self, awaitable: Awaitable[Any]) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Attached:
    """What `attach` was given."""

    graph: Graph
    open: Callable[[str, bool, GetLoop], Thread]
    context: Any
    config: Any
    on_resumed: Callable[[Resumed], Any] | None

    def resume(self, thread: Thread, request: ApprovalRequest, token: str) -> None:
        config = _built(self.config, thread, request) or {}
        if not isinstance(config, Mapping):
            raise TypeError(f"`config` of attach() gave a {type(config).__name__}. Give a dict.")
        # Or whoever asked could approve a request that this run makes in place of theirs.
        requester = {"requested_by": request.requested_by} if request.requested_by else {}
        own = {**config.get("configurable", {}), **requester, "thread_id": request.thread_id}
        for name in ("checkpoint_id", "checkpoint_ns"):  # either would make the run a replay
            own.pop(name, None)
        metadata = {**config.get("metadata", {}), MARK: token}
        context = _built(self.context, thread, request)
        thread.run({**config, "configurable": own, "metadata": metadata}, context)


def call_user(function: Callable[[Any], Any], thread: Thread, argument: Any) -> Any:
    result = function(argument)
    return thread.wait_for(result) if inspect.isawaitable(result) else result


def _built(given: Any, thread: Thread, request: ApprovalRequest) -> Any:
    return call_user(given, thread, request) if callable(given) else given


class LocalThread:
    """A thread of a graph in this process. Call it from a thread that has no event loop."""

    def __init__(self, graph: Graph, thread_id: str, asked_async: bool, get_loop: GetLoop) -> None:
        if not isinstance(graph.checkpointer, BaseCheckpointSaver):
            raise ApprovalError(
                "This process attached the graph without a checkpointer, so it cannot resume it. "
                "Compile it with the agent's checkpointer, or pass server= to attach()."
            )
        self._graph = graph
        self._checkpointer: BaseCheckpointSaver[Any] = graph.checkpointer
        self._id = thread_id
        self._get_loop = get_loop
        self._is_async = _runs_async(graph, self._checkpointer, asked_async)

    def look(self) -> View:
        snapshot: StateSnapshot = self._call("get_state", address(self._id))
        if snapshot.created_at is None:
            return View()
        tasks, metadata = snapshot.tasks, dict(snapshot.metadata or {})
        stops = self._graph.interrupt_before_nodes
        return View(
            checkpoint_id=snapshot.config["configurable"]["checkpoint_id"],
            source=str(metadata.get("source")),
            written_at=datetime.fromisoformat(snapshot.created_at),
            mark=str(metadata.get(MARK)),
            values=snapshot.values,
            pending=pending(snapshot),
            unfinished=bool(tasks),
            accounted_for=all(task.interrupts or task.result is not None for task in tasks),
            interrupted=bool(snapshot.interrupts),
            failed=any(task.error and task.result is None for task in tasks),
            at_breakpoint=any(stops == "*" or name in stops for name in snapshot.next),
            updates_of=tuple(self._updated(snapshot)),
        )

    def _updated(self, latest: StateSnapshot) -> Iterator[str]:
        snapshot, nodes = latest, [task.name for task in latest.tasks]
        while (
            nodes and snapshot.parent_config and (snapshot.metadata or {}).get("source") == "update"
        ):
            snapshot = self._call("get_state", snapshot.parent_config)
            if [task.name for task in snapshot.tasks] != nodes:
                return
            yield snapshot.config["configurable"]["checkpoint_id"]

    def end_of(self, token: str) -> View | None:
        where, only = address(self._id), {MARK: token}

        async def newest() -> list[StateSnapshot]:
            return [
                each async for each in self._graph.aget_state_history(where, filter=only, limit=1)
            ]

        try:
            found = (
                self.wait_for(newest())
                if self._is_async
                else list(self._graph.get_state_history(where, filter=only, limit=1))
            )
        except NotImplementedError:  # a checkpointer that keeps no history
            return None
        return View(values=found[0].values) if found and not found[0].tasks else None

    def remembers(self, call: str) -> bool:
        # The gate leaves a sign in the checkpointer, whatever the run's durability.
        saver = Saver(self._checkpointer, self._loop() if self._is_async else None)
        return bool(drive(CheckpointerLedger(saver, self._id).read(call)).events)

    def run(self, config: dict[str, Any], context: Any) -> None:
        # With "sync", a crash loses no finished step, so the model is not asked a second time.
        self._call("invoke", None, config, context=context, durability="sync")

    def wait_for(self, awaitable: Awaitable[Any]) -> Any:
        return wait_on(self._loop(), awaitable)

    def _loop(self) -> asyncio.AbstractEventLoop:
        return saver_loop(self._graph) or self._get_loop()

    def _call(self, method: str, *args: RunnableConfig | dict[str, Any] | None, **kw: Any) -> Any:
        if self._is_async:
            return self.wait_for(getattr(self._graph, f"a{method}")(*args, **kw))
        return getattr(self._graph, method)(*args, **kw)


def _runs_async(graph: Graph, checkpointer: BaseCheckpointSaver[Any], asked_async: bool) -> bool:
    kind = type(checkpointer)
    if hasattr(checkpointer, "loop") or kind.get_tuple is BaseCheckpointSaver.get_tuple:
        return True
    # SqliteSaver has async methods, which only raise.
    if kind.aget_tuple is BaseCheckpointSaver.aget_tuple or "SqliteSaver" in {
        base.__name__ for base in kind.__mro__
    }:
        return False
    # A sync node that asks cannot tell that the run around it is async.
    return asked_async or _has_async_node(graph)


def _has_async_node(graph: Any) -> bool:
    return any(
        getattr(node.bound, "func", True) is None or any(map(_has_async_node, node.subgraphs))
        for node in getattr(graph, "nodes", {}).values()
    )

"""An attached graph, as a worker uses it: look at a thread, and run it."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, cast

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig

from ..._gate import tenancy
from ..._langgraph.leased_graph import Graph
from ..._model.request import ApprovalRequest
from .._store.reading import StoredCall
from .event_loops import GetLoop, T
from .leases import ThreadLease
from .local_thread import LocalThread
from .position import MARK, ThreadState
from .recognition import Recognition, Unrecognised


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

    def look(self, expected: Collection[str] = ()) -> ThreadState:
        """If it does not show one of the `expected` requests, also look for unknown nodes."""
        ...

    def end_of(self, token: str) -> ThreadState | None:
        """The checkpoint at which a worker's resume took the graph to its end, if it did."""
        ...

    def remembers(self, call: str) -> bool:
        """Whether the call was made here, and the thread has not been deleted since."""
        ...

    def run(self, config: RunnableConfig, context: object, watch: Recognition) -> None:
        """Go on from the latest checkpoint, until the graph ends or pauses."""
        ...

    def wait_for(self, awaitable: Awaitable[T]) -> T: ...


@dataclass(frozen=True, kw_only=True)
class Attached:
    """What `attach` was given.

    Attributes:
        graph: A copy that takes no lease.
        on_server: Opens a call's thread, where an Agent Server runs the graph.
        unrecognised: The threads that this graph has just been run on in vain.
    """

    graph: Graph
    on_server: Callable[[StoredCall, GetLoop], Thread] | None
    context: object
    config: object
    on_resumed: Callable[[Resumed], object] | None
    unrecognised: Unrecognised = field(default_factory=Unrecognised)

    def open(
        self, thread_id: str, asked_async: bool, get_loop: GetLoop, lease: ThreadLease | None = None
    ) -> Thread:
        """The thread of a graph that runs in this process."""
        # The application's callables come after the look, and may update the thread.
        reuses = lease is not None and not callable(self.config) and not callable(self.context)
        return LocalThread(self.graph, thread_id, asked_async, get_loop, lease, reuses=reuses)

    def settings(
        self, thread: Thread, request: ApprovalRequest, token: str
    ) -> tuple[RunnableConfig, object]:
        """The config and the context of a resume."""
        config = _built(self.config, thread, request) or {}
        if not isinstance(config, Mapping):
            raise TypeError(f"`config` of attach() gave a {type(config).__name__}. Give a dict.")
        # Or whoever asked could approve a request that this run makes in place of theirs.
        requester = {"requested_by": request.requested_by} if request.requested_by else {}
        own = {**config.get("configurable", {}), **requester, "thread_id": request.thread_id}
        own |= tenancy.keeping(request.thread_id, request.tenant)
        for name in ("checkpoint_id", "checkpoint_ns"):  # either would make the run a replay
            own.pop(name, None)
        metadata = {**config.get("metadata", {}), MARK: token}
        merged = cast(RunnableConfig, {**config, "configurable": own, "metadata": metadata})
        return merged, _built(self.context, thread, request)


def call_user(function: Callable[[T], object], thread: Thread, argument: T) -> object:
    result = function(argument)
    return thread.wait_for(result) if inspect.isawaitable(result) else result


def _built(given: object, thread: Thread, request: ApprovalRequest) -> object:
    return call_user(given, thread, request) if callable(given) else given

"""A graph that holds a lease on the thread, from before it loads a checkpoint to its last write.

Every way to run a graph ends in `stream` or `astream`, and every state update in
`bulk_update_state`. Callbacks would not do: they miss updates, and come after the load.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, Protocol, TypeVar, cast

from langchain_core.runnables import RunnableConfig
from langgraph._internal._config import ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.types import Command, StateUpdate

from .._flow import Flow, adrive, drive, either
from .._model.errors import ApprovalError
from .guarded_saver import Guard, guarded
from .pause_chunks import PauseChunks
from .run import BARE_ANSWERS, is_bare, stored_pause
from .stream_readers import StreamLease, being_read, callers_streams

Graph = Pregel[Any, Any, Any, Any]
G = TypeVar("G", bound=Graph)
T = TypeVar("T")
Check = Callable[[], Flow[object]]

_LESSOR = "__approvals_lessor"
_LEASE = "__approvals_lease"
_LENT_SAVER = "__pregel_checkpointer"


class Lease(Guard, StreamLease, Protocol):
    """The right to write to a thread. Whoever is given one releases it, taken or not."""

    def take(self, if_busy: Check | None = None) -> Flow[None]: ...

    def share(self) -> bool: ...

    def release(self, *, patient: bool = True) -> Flow[None]: ...


class Lessor(Protocol):
    """Gives out the leases on a graph's threads."""

    def lease(self, thread_id: str, shareable: Sequence[object]) -> Lease:
        """If one of `shareable` is a lease on this thread that is held, a share of that."""
        ...

    def check_answers(self, thread_id: str, ids: Sequence[str]) -> Flow[None]:
        """Raise if a resume cannot answer one of these requests."""
        ...

    def before_new_input(
        self,
        lease: Lease,
        graph: Graph,
        config: RunnableConfig,
        input: object,
        context: object,
        is_async: bool,
    ) -> Flow[tuple[object, RunnableConfig]]:
        """Make the thread ready. Returns the input and the config to run with."""
        ...


def leased(graph: G, lessor: Lessor) -> G:
    """A copy, of a subclass of the graph's own class. Copies of that copy take leases too."""
    return _copy(graph, _subclass(_plain_class(graph)), {_LESSOR: lessor})


def unleased(graph: G) -> G:
    return _copy(graph, _plain_class(graph), {})


def under(graph: G, lease: Lease, guard: Guard | None = None, **configurable: object) -> G:
    """A copy for whoever holds the lease. It takes none, and cannot write once that is lost."""
    copy = _copy(graph, _plain_class(graph), {**configurable, _LEASE: lease})
    if isinstance(graph.checkpointer, BaseCheckpointSaver):
        copy.checkpointer = guarded(graph.checkpointer, guard or lease)
    return copy


def exclusively(
    graph: Graph,
    config: RunnableConfig,
    work: Callable[[Graph], Flow[T]],
    if_busy: Check | None = None,
) -> Flow[T]:
    """Do several things to a thread under one lease, if the graph is one that takes leases.

    `if_busy` runs before any wait for the lease, and may raise.
    """
    # A node cannot wait for its own run, and neither can the body of a loop over its stream.
    readers = yield from callers_streams()
    enclosing = ensure_config()["configurable"].get(_LEASE)
    use = _Use(graph, config, [enclosing, *(reader.lease for reader in readers)])
    for reader in readers:
        reader.has_written |= reader.lease is use.lease
    try:
        yield from use.take(if_busy)
        result = yield from work(use.graph)
    except GeneratorExit:
        drive(use.release(patient=False))
        raise
    except BaseException:
        yield from use.release()
        raise
    yield from use.release()
    return result


class _Use:
    """One run or update: its lease, and the graph and config that it goes on with."""

    def __init__(
        self, graph: Graph, config: RunnableConfig | None, shareable: Sequence[object] = ()
    ) -> None:
        self.config = config or {}
        self.lease: Lease | None = None
        self.graph = unleased(graph) if isinstance(graph, _LeasedGraph) else graph
        self._lessor: Lessor | None = None
        if isinstance(graph, _LeasedGraph):
            self._lessor = (graph.config or {}).get("configurable", {}).get(_LESSOR)
        self._where = where = ensure_config(graph.config, config)["configurable"]
        saver = where.get(_LENT_SAVER, graph.checkpointer)
        # A nested graph writes under its parent's task, and so under the parent's lease.
        is_outermost = "__pregel_task_id" not in where and where.get("thread_id") is not None
        if self._lessor and is_outermost and isinstance(saver, BaseCheckpointSaver):
            self.lease = self._lessor.lease(str(where["thread_id"]), shareable)
            self.graph.checkpointer = saver
            self.graph = under(self.graph, self.lease)
            if _LENT_SAVER in where:
                lent = {**where, _LENT_SAVER: self.graph.checkpointer}
                self.config = {**self.config, "configurable": lent}

    def take(self, if_busy: Check | None = None) -> Flow[None]:
        if self.lease:
            yield from self.lease.take(if_busy)

    def begin(self, input: object, context: object, *, is_async: bool) -> Flow[object]:
        if self.lease and self._where.get(BARE_ANSWERS) is True and is_bare(input):
            # The run that holds the lease may go on to a question that nobody has seen.
            shown = yield from stored_pause(self.graph.checkpointer, self._where, is_async)
            self.graph = _copy(self.graph, type(self.graph), {BARE_ANSWERS: shown})
        answers = input.resume if isinstance(input, Command) and not is_bare(input) else None
        if self.lease and self._lessor and isinstance(answers, dict):
            yield from self._lessor.check_answers(str(self._where["thread_id"]), [*answers])
        yield from self.take()
        if self.lease and self._lessor and not (input is None or isinstance(input, Command)):
            config: RunnableConfig = {**self.config, "configurable": self._named()}
            input, self.config = yield from self._lessor.before_new_input(
                self.lease, self.graph, config, input, context, is_async
            )
        return input

    def _named(self) -> dict[str, object]:
        return {**self.config.get("configurable", {}), "thread_id": self._where["thread_id"]}

    def release(self, *, patient: bool = True) -> Flow[None]:
        lease, self.lease = self.lease, None
        if lease:
            yield from lease.release(patient=patient)

    def outlast(self, cancelled: asyncio.CancelledError) -> None:
        """LangGraph puts the task that makes its last writes into a cancellation's arguments."""
        for task in cancelled.args:
            if isinstance(task, asyncio.Task) and self.lease and self.lease.share():
                lease = self.lease
                task.add_done_callback(
                    lambda _, lease=lease: asyncio.ensure_future(adrive(lease.release()))  # type: ignore[misc]
                )


class _LeasedGraph(Graph):
    """Comes before the graph's own class, whose methods it calls on a plain copy."""

    def stream(  # type: ignore[override]
        self, input: object, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[object]:
        use, pauses = _Use(self, config), self._pause_chunks(kwargs)
        if (lease := use.lease) is None:
            yield from use.graph.stream(input, config, **kwargs)
            return
        failure, patient = None, True
        try:
            input = drive(use.begin(input, kwargs.get("context"), is_async=False))
            chunks: Any = use.graph.stream(input, use.config, **kwargs)
            try:
                for chunk in chunks:
                    if not pauses.holds(chunk, chunks):
                        with being_read(lease):
                            yield chunk
                        drive(lease.confirm())
            finally:
                with suppress(ApprovalError):  # a run that is cut off may try a last write
                    chunks.close()
        except GeneratorExit:
            patient = False  # the garbage collector may have stopped this thread in a transaction
            raise
        except Exception as error:
            failure = error
        finally:
            drive(use.release(patient=patient))
        yield from pauses.held
        if failure:
            raise failure

    async def astream(  # type: ignore[override]
        self, input: object, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[object]:
        use, pauses = _Use(self, config), self._pause_chunks(kwargs)
        failure, lease = None, use.lease
        try:
            input = await adrive(use.begin(input, kwargs.get("context"), is_async=True))
            chunks: Any = use.graph.astream(input, use.config if lease else config, **kwargs)
            try:
                async for chunk in chunks:
                    if lease is None:
                        yield chunk
                    elif not pauses.holds(chunk, chunks):
                        with being_read(lease):
                            yield chunk
                        await adrive(lease.confirm())
            finally:
                with suppress(ApprovalError):
                    await chunks.aclose()
        except asyncio.CancelledError as cancelled:
            use.outlast(cancelled)
            raise
        except Exception as error:
            failure = error
        finally:
            await adrive(use.release())
        for chunk in pauses.held:
            yield chunk
        if failure:
            raise failure

    def bulk_update_state(
        self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> RunnableConfig:
        return drive(exclusively(self, config, partial(_update, config, supersteps)))

    async def abulk_update_state(
        self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> RunnableConfig:
        return await adrive(exclusively(self, config, partial(_update, config, supersteps)))

    def _pause_chunks(self, given: dict[str, object]) -> PauseChunks:
        mode = given.get("stream_mode") or self.stream_mode
        subgraphs = bool(given.get("subgraphs"))
        return PauseChunks(mode, subgraphs=subgraphs, version=given.get("version"))


def _update(
    config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]], graph: Graph
) -> Flow[RunnableConfig]:
    return either(
        partial(graph.bulk_update_state, config, supersteps),
        partial(graph.abulk_update_state, config, supersteps),
    )


@cache
def _subclass(plain: type) -> type:
    return type(plain.__name__, (_LeasedGraph, plain), {"__module__": plain.__module__})


def _plain_class(graph: Graph) -> type:
    return type(graph).__bases__[1] if isinstance(graph, _LeasedGraph) else type(graph)


def _copy(graph: G, kind: type, configurable: dict[str, object]) -> G:
    # `graph.copy` would validate the whole graph again, for every run.
    copy = cast(G, object.__new__(kind))
    vars(copy).update(vars(graph))
    config = graph.config or {}
    copy.config = {**config, "configurable": {**config.get("configurable", {}), **configurable}}
    return copy

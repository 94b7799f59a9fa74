"""The user's checkpointer, callable from a sync or an async gate."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from .._executors import with_own_threads
from .._flow import Flow, blocking, either, running_loop

T = TypeVar("T")

CLOSING = "closing"
"""As a `MARK`, it stands on the updates that close a turn."""
MARK = "approvals_resume"
"""The metadata by which a worker knows the checkpoints of a resume that it began."""

_TRIES = 50
_READ_IN_A_RACE = "during iteration"
"""InMemorySaver reads its dictionaries without a lock, while other threads add to them."""
_WRITTEN_IN_A_RACE = "E11000"
"""Where several make the same write at once, MongoDB's saver raises at the losers."""


@dataclass(frozen=True, slots=True)
class Saver:
    """A checkpointer, used through the methods that the graph's own run uses.

    Some savers are only sync and some only async, and a sync node can run in an async graph.
    """

    checkpointer: BaseCheckpointSaver[Any]
    event_loop: asyncio.AbstractEventLoop | None = None
    """The loop of an async run."""

    def call(self, method: str, *args: object) -> Flow[Any]:
        plain = getattr(self.checkpointer, method)
        call = partial(
            self.bridge,
            partial(plain, *args),
            lambda: getattr(self.checkpointer, f"a{method}")(*args),
        )
        return _again_after(_READ_IN_A_RACE if method == "get_tuple" else _WRITTEN_IN_A_RACE, call)

    def newest_with(self, thread_id: str, key: str, value: str) -> Flow[RunnableConfig | None]:
        """The outermost graph's latest checkpoint with this in its metadata."""
        try:
            found = yield from self.list(address(thread_id), filter={key: value}, limit=1)
        except ValueError:  # Redis's saver filters by a few keys only, and mixes namespaces
            found = yield from self.list(address(thread_id))
        for saved in found:
            is_outermost = not saved.config["configurable"].get("checkpoint_ns")
            if is_outermost and saved.metadata.get(key) == value:
                return saved.config
        return None

    def list(self, config: RunnableConfig, **options: Any) -> Flow[list[CheckpointTuple]]:
        async def collect() -> list[CheckpointTuple]:
            return [saved async for saved in self.checkpointer.alist(config, **options)]

        read = partial(self.bridge, lambda: [*self.checkpointer.list(config, **options)], collect)
        return _again_after(_READ_IN_A_RACE, read)

    def bridge(self, plain: Callable[[], T], start: Callable[[], Awaitable[T]]) -> Flow[T]:
        """Do whichever of the two suits the run."""
        loop = self.event_loop
        if loop is None or loop.is_closed():  # an outcome may be recorded after its run
            return blocking(plain)

        def run() -> T:
            if running_loop() is loop:  # waiting here would stop the loop that has to answer
                return plain()
            return asyncio.run_coroutine_threadsafe(with_own_threads(start), loop).result()

        async def arun() -> T:
            if running_loop() is loop:
                return await with_own_threads(start)
            there = asyncio.run_coroutine_threadsafe(with_own_threads(start), loop)
            return await asyncio.wrap_future(there)

        return either(run, arun)

    def pack(self, value: object) -> str:
        """Any value as text, through the checkpointer's serializer (and so its encryption)."""
        kind, data = self.checkpointer.serde.dumps_typed(value)
        return f"{kind}:{base64.b64encode(data).decode()}"

    def unpack(self, text: str) -> Any:
        kind, _, data = text.rpartition(":")
        return self.checkpointer.serde.loads_typed((kind, base64.b64decode(data)))


def _again_after(race: str, call: Callable[[], Flow[T]]) -> Flow[T]:
    """Repeat the call while its error has these words. Each of our writes can be repeated."""
    for _ in range(_TRIES):
        try:
            return (yield from call())
        except Exception as error:
            if race not in str(error):
                raise
    return (yield from call())


def address(thread_id: str, ns: str = "", checkpoint_id: str | None = None) -> RunnableConfig:
    where = {"thread_id": thread_id, "checkpoint_ns": ns}
    if checkpoint_id:
        where["checkpoint_id"] = checkpoint_id
    return {"configurable": where}


def closing_mark(config: RunnableConfig) -> RunnableConfig:
    return {**config, "metadata": {**config.get("metadata", {}), MARK: CLOSING}}

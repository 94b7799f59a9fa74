"""A checkpointer whose writes pass a guard first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, Protocol, cast

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver

from .._flow import Flow, Step, adrive, drive
from .saver import MARK
from .step_notes import AHEAD

_WRITES = ("put", "put_writes")


@dataclass(frozen=True, slots=True)
class Write:
    """One call that stores something.

    Attributes:
        perform: Yield it to make the write.
        ns: The namespace of the graph that writes, which is empty for the outermost.
        task: The task of the outermost graph that it comes from, if any.
        stored_at: For a checkpoint, what the checkpointer would return.
        interrupts: The ids of the interrupts in it.
    """

    perform: Step
    ns: str
    task: str
    stored_at: RunnableConfig | None = None
    interrupts: Sequence[str] = ()

    @property
    def is_note_ahead(self) -> bool:
        """Whether it is a gated call's note, which the call waits for and which moves no thread."""
        return self.task.startswith(AHEAD)


class Guard(Protocol):
    def store(self, write: Write) -> Flow[object]:
        """Make the write and return its result, or raise."""
        ...

    def before_step(self) -> None:
        """Raise to stop the run. An error in a background write would not, until its end."""
        ...


def guarded(saver: BaseCheckpointSaver[str], guard: Guard) -> BaseCheckpointSaver[str]:
    return cast("BaseCheckpointSaver[str]", _GuardedSaver(saver, guard))


def running_task() -> str:
    """The task of the outermost graph that the calling code is part of."""
    return _task_of(ensure_config()["configurable"].get("checkpoint_ns", ""))


def _task_of(ns: str) -> str:
    return ns.partition("|")[0].partition(":")[2]


class SaverProxy:
    """Not a subclass, so that every other method and attribute is the checkpointer's own."""

    _saver: BaseCheckpointSaver[str]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._saver.__class__

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "_saver"), name)


class _GuardedSaver(SaverProxy):
    def __init__(self, saver: BaseCheckpointSaver[str], guard: Guard) -> None:
        self._saver = saver
        self._guard = guard

    def __getattr__(self, name: str) -> object:
        found = cast("Callable[..., object]", super().__getattr__(name))
        return self._guarding(name, found) if name.removeprefix("a") in _WRITES else found

    def get_next_version(self, current: str | None, channel: None) -> str:
        self._guard.before_step()
        return self._saver.get_next_version(current, channel)

    def with_allowlist(self, allowed: Sequence[tuple[str, ...]]) -> BaseCheckpointSaver[str]:
        return guarded(self._saver.with_allowlist(allowed), self._guard)

    def _guarding(self, name: str, method: Callable[..., Any]) -> object:
        def store(config: RunnableConfig, *args: Any, **kwargs: object) -> Flow[object]:
            if name.endswith("put") and (mark := config.get("metadata", {}).get(MARK)):
                args = (args[0], {**args[1], MARK: mark}, *args[2:])  # Redis's saver leaves it out
            call = partial(method, config, *args, **kwargs)
            where = config["configurable"]
            ns = where.get("checkpoint_ns", "")
            if name.endswith("put"):
                at = {"thread_id": where["thread_id"], "checkpoint_id": args[0]["id"]}
                stored_at = RunnableConfig(configurable={**at, "checkpoint_ns": ns})
                return self._guard.store(Write(Step(call, call), ns, _task_of(ns), stored_at))
            paused = [value for channel, value in args[0] if channel == "__interrupt__"]
            ids = [each.id for v in paused for each in (v if isinstance(v, Sequence) else [v])]
            task = _task_of(ns) if ns else args[1]
            return self._guard.store(Write(Step(call, call), ns, task, None, ids))

        # LangGraph reads from the signature whether a checkpointer takes `task_path`.
        @wraps(method)
        def put(config: RunnableConfig, *args: object, **kwargs: object) -> object:
            return drive(store(config, *args, **kwargs))

        @wraps(method)
        async def aput(config: RunnableConfig, *args: object, **kwargs: object) -> object:
            return await adrive(store(config, *args, **kwargs))

        return put if name in _WRITES else aput

"""The running task and its graph, typed. The rest of the package reads LangGraph through these.

Whatever is missing or has another shape raises `ApprovalError`. No default stands in for it, since
a call that is named wrongly can run twice.
"""

import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar, cast

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.channels import BaseChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint
from langgraph.prebuilt import ToolNode
from langgraph.pregel._algo import task_path_str
from langgraph.types import Command, PregelExecutableTask

from .._caching import cached_property
from .._model.errors import ApprovalError
from .plain_runs import PLAIN

T = TypeVar("T")
Write = tuple[str, str, Any]
"""A task's id, a channel and a value."""

ENCLOSING_CALL = "__approvals_call"
"""In `configurable`: the call inside whose effect this code runs."""

USE = "_approvals_use"
"""On the loop of an outermost graph: its `ThreadUse`."""

STARTED_IN = "_approvals_started_in"
"""On the loop of a graph that is no subgraph: the config of the code that has started it."""

_CALL = "__pregel_call"
_SCRATCHPAD = "__pregel_scratchpad"
_OF_LOOP = frozenset({
    "channels", "checkpoint", "checkpoint_config", "checkpoint_id_saved", "checkpoint_metadata",
    "checkpoint_pending_writes", "checkpointer", "config", "durability", "input", "input_keys",
    "is_nested", "nodes", "prev_checkpoint_config", "stack", "step", "stop", "submit",
})  # fmt: skip
_lock = threading.RLock()


def unknown_langgraph(what: str) -> ApprovalError:
    """The error for a reliance on LangGraph's internals that does not hold."""
    return ApprovalError(
        f"langgraph-approvals does not know this version of LangGraph ({what}), so nothing was "
        "run. Upgrade langgraph-approvals, or go back to the LangGraph that you had."
    )


def outside_the_boundary() -> ApprovalError:
    return ApprovalError(
        "Something had taken langgraph-approvals' wrappers off LangGraph's methods, so this run "
        "was not guarded, and nothing was run. They are back now: start the run again."
    )


def memory_of(scratchpad: Any) -> dict[object, Any]:
    """What we keep with a task. LangGraph makes this function for each, and keeps it in retries."""
    memory: dict[object, Any] = scratchpad.get_null_resume.__dict__
    return memory


class RunContext:
    """One attempt at a task."""

    def __init__(self, configurable: Mapping[str, Any]) -> None:
        self.configurable = configurable
        try:
            self.task_id: str = configurable["__pregel_task_id"]
            self.ns: str = configurable["checkpoint_ns"]
            self.scratchpad = configurable["__pregel_scratchpad"]
            self.send: Callable[[Sequence[tuple[str, object]]], None]
            self.send = configurable["__pregel_send"]
            self.attempt: int = configurable["__pregel_runtime"].execution_info.node_attempt
            self._kept = memory_of(self.scratchpad)
            raw = task_caller(configurable[_CALL]).keywords["schedule_task"].__self__
        except (KeyError, AttributeError, TypeError) as error:
            raise unknown_langgraph(f"a task's config has changed: {error}") from error
        self.loop = Loop.of(raw)

    @classmethod
    def of(cls, config: RunnableConfig | None = None) -> "RunContext | None":
        """The task of this config, or by default the running one. None outside a graph."""
        configurable = (ensure_config() if config is None else config).get("configurable", {})
        # The edges that `update_state` runs have a task's id, and are no task.
        return cls(configurable) if _CALL in configurable or _SCRATCHPAD in configurable else None

    @property
    def thread_id(self) -> str | None:
        given = self.configurable.get("thread_id")
        return None if given is None or given == "" else str(given)

    @property
    def enclosing_call(self) -> str | None:
        return cast("str | None", self.configurable.get(ENCLOSING_CALL))

    @property
    def task(self) -> PregelExecutableTask:
        if (task := self.loop.tasks.get(self.task_id)) is None:
            raise unknown_langgraph("the running task is not among its graph's tasks")
        path: tuple[object, ...] = task.path
        match path:  # it is part of the name that a call is stored under
            case (
                ("__pregel_pull", str())
                | ("__pregel_push", int(), False)
                | ("__pregel_push", tuple(), int(), True)
                | (*_, "node_error_handler", False)
            ):
                return task
        raise unknown_langgraph("a task's path has another form")

    @property
    def root(self) -> "Loop":
        """The outermost graph."""
        loop = self.loop
        while caller := loop.caller:
            loop = caller.loop
        return loop

    @property
    def agent(self) -> str | None:
        """The name of the task's graph, or of the graph of which that is a node."""
        caller = self.loop.caller
        if self.loop.name or caller is None:
            return self.loop.name
        return (
            None if isinstance(caller.loop.nodes.get(caller.task.name), ToolNode) else caller.agent
        )

    @property
    def can_resume(self) -> bool:
        return bool(self.thread_id) and all(each.loop.checkpointer for each in self.upwards())

    def upwards(self) -> Iterator["RunContext"]:
        """This task, then the one that runs its graph, and so on."""
        context: RunContext | None = self
        while context:
            yield context
            context = context.loop.caller

    def with_its_starters(self) -> Iterator["RunContext"]:
        """As `upwards`, and on through graphs that a task has run on a thread of their own."""
        context: RunContext | None = self
        while context:
            yield context
            context = context.loop.caller or context.loop.starter

    def kept(self, key: object, make: Callable[[], T]) -> T:
        """A value that lasts as long as the task does in this run, through all of its attempts."""
        found = self._kept.get(key)
        return cast(T, self._kept.setdefault(key, make()) if found is None else found)


class Loop:
    """One run of one graph: the outermost, or a subgraph."""

    def __init__(self, raw: Any) -> None:
        if not vars(raw).keys() >= _OF_LOOP:
            raise unknown_langgraph(f"its loop has no {min(_OF_LOOP - vars(raw).keys())}")
        vars(raw).pop(PLAIN, None)
        self._raw = raw
        self._kept: dict[object, object] = {}
        self._of_step: tuple[str, dict[object, object]] = ("", {})
        self.checkpointer: BaseCheckpointSaver[Any] | None = raw.checkpointer
        self.is_nested: bool = raw.is_nested
        self.input: object = raw.input
        self.durability: str = raw.durability
        self.config: RunnableConfig = raw.config
        self.configurable: Mapping[str, Any] = raw.config["configurable"]

    @classmethod
    def of(cls, raw: Any) -> "Loop":
        found: Loop | None = vars(raw).get("_approvals")
        return found or cast(Loop, vars(raw).setdefault("_approvals", cls(raw)))

    @staticmethod
    def known(raw: Any) -> "Loop | None":
        """None for a loop that no code of ours has had to look at."""
        return cast("Loop | None", vars(raw).get("_approvals"))

    def find(self, kind: type[T]) -> T | None:
        """What is kept under its own class, if anything is."""
        return cast("T | None", self._kept.get(kind))

    def kept(self, key: object, make: Callable[[], T]) -> T:
        """A value that is made once, and lasts as long as this run."""
        if key not in self._kept:
            with _lock:
                if key not in self._kept:
                    self._kept[key] = make()
        return cast(T, self._kept[key])

    def kept_for_step(self, key: object, make: Callable[[], T]) -> T:
        """A value worked out from the present step. It may be made more than once."""
        if self._of_step[0] != self.checkpoint_id:
            with _lock:
                if self._of_step[0] != self.checkpoint_id:
                    self._of_step = self.checkpoint_id, {}
        kept = self._of_step[1]
        return cast(T, kept[key] if key in kept else kept.setdefault(key, make()))

    # The graph

    @cached_property
    def caller(self) -> RunContext | None:
        """The task that runs this graph, if it is a subgraph."""
        return RunContext(self.configurable) if self.is_nested else None

    @cached_property
    def starter(self) -> RunContext | None:
        """The task that runs this graph with a `thread_id`, which makes it no subgraph."""
        around = vars(self._raw).get(STARTED_IN)
        return RunContext.of(around) if around else None

    @property
    def ns(self) -> str:
        return str(self.configurable.get("checkpoint_ns") or "")

    @property
    def nodes(self) -> dict[str, object]:
        """What each node runs."""
        return {name: node.bound for name, node in self._raw.nodes.items()}

    @property
    def entrypoint(self) -> str | None:
        """The name of the graph's only node. A `StateGraph` has at least two."""
        nodes = self._raw.nodes
        return str(next(iter(nodes))) if len(nodes) == 1 else None

    @property
    def name(self) -> str | None:
        """What the graph was called when it was made, unless that is LangGraph's default."""
        # Nothing's safety rests on the name, so here a changed LangGraph only makes it None.
        graph = getattr(getattr(self._raw, "_migrate_checkpoint", None), "__self__", None)
        metadata = (getattr(graph, "config", None) or {}).get("metadata") or {}
        name = metadata.get("lc_agent_name") or getattr(graph, "name", None)
        return name if isinstance(name, str) and name != "LangGraph" else None

    @property
    def input_channel(self) -> object:
        return self._raw.input_keys

    def value(self, channel: str) -> object:
        """What a channel holds at this step, or None."""
        found = self._raw.channels.get(channel)
        return found.get() if found is not None and found.is_available() else None

    def is_filled(self, channel: str) -> bool:
        return channel in self._raw.channels and bool(self._raw.channels[channel].is_available())

    # The step

    @property
    def step(self) -> int:
        return cast(int, self._raw.step)

    @property
    def checkpoint(self) -> Checkpoint:
        """The checkpoint at which this step began. It may not be stored."""
        return cast(Checkpoint, self._raw.checkpoint)

    @property
    def checkpoint_id(self) -> str:
        return cast(str, self._raw.checkpoint["id"])

    @property
    def source(self) -> str | None:
        """What made the checkpoint: `input`, `loop`, `update` or `fork`."""
        return cast("str | None", self._raw.checkpoint_metadata.get("source"))

    @property
    def parent_id(self) -> str | None:
        """The stored checkpoint before this step's."""
        # With durability="exit" a fork is not stored yet, and the config still names its parent.
        parent = self._raw.checkpoint_config
        if parent["configurable"].get("checkpoint_id") in (self.checkpoint_id, None):
            parent = self._raw.prev_checkpoint_config
        return str(parent["configurable"]["checkpoint_id"]) if parent else None

    @property
    def tasks(self) -> Mapping[str, PregelExecutableTask]:
        """Empty until the first step begins."""
        return cast("Mapping[str, PregelExecutableTask]", getattr(self._raw, "tasks", {}))

    def task_above(self, task: PregelExecutableTask) -> PregelExecutableTask | None:
        """The task that has started this one, if it is a `@task`."""
        above = task.path[1] if len(task.path) == 4 else None
        if not isinstance(above, tuple):
            return None
        return next((t for t in list(self.tasks.values()) if t.path[:3] == above[:3]), None)

    def tasks_in_order(self) -> list[PregelExecutableTask]:
        """As LangGraph applies their writes."""
        return sorted(self.tasks.values(), key=lambda task: task_path_str(task.path))

    @property
    def writes(self) -> list[Write]:
        """What the step's tasks have written, in this run or an earlier one."""
        return cast("list[Write]", self._raw.checkpoint_pending_writes)

    def put_writes(self, task_id: str, writes: Sequence[tuple[str, object]]) -> None:
        """Store them with the step's checkpoint, when the run's durability says."""
        self._raw.put_writes(task_id, writes)

    @property
    def channels(self) -> Mapping[str, BaseChannel[Any, Any, Any]]:
        return cast("Mapping[str, BaseChannel[Any, Any, Any]]", self._raw.channels)

    # The run

    @property
    def use(self) -> Any:
        """Its `ThreadUse`, if it is the outermost graph's and came through the run boundary."""
        return vars(self._raw).get(USE)

    @property
    def loaded_id(self) -> str:
        """The checkpoint from which this run went on. A new thread's is never stored."""
        return cast(str, self._raw.checkpoint_id_saved)

    @property
    def is_resume(self) -> bool:
        """Whether the run goes on with an earlier input, and brings no new one."""
        return self.input is None or isinstance(self.input, Command)

    @property
    def is_replay(self) -> bool:
        """Whether the run goes back to a checkpoint, and so runs its finished tasks again."""
        return self.configurable.get("__pregel_replay_state") is not None

    @property
    def first_step(self) -> int:
        return cast(int, self._raw.stop - self._raw.config["recursion_limit"] - 1)

    @property
    def event_loop(self) -> Any:
        """The event loop of an async run, or None."""
        is_async = hasattr(self._raw.stack, "push_async_exit")
        return self._raw.submit.__self__.loop if is_async else None

    def on_exit(self, callback: Callable[..., object]) -> None:
        self._raw.stack.push(callback)

    def on_async_exit(self, callback: Callable[..., object]) -> None:
        self._raw.stack.push_async_exit(callback)


def task_caller(call: Any) -> "partial[Any]":
    """What starts a `@task`, without the wrapper that a node's timeout puts around it."""
    while not isinstance(call, partial):
        call = inspect.getclosurevars(call).nonlocals["call"]
    return call


def with_task(config: RunnableConfig | None) -> RunnableConfig:
    """The call's config. A `configurable` of the caller's own must not hide the running task."""
    if config and _CALL in config.get("configurable", {}):
        return config
    of_task = {
        key: value
        for key, value in ensure_config()["configurable"].items()
        if key.startswith(("__", "checkpoint_")) or key in ("thread_id", "requested_by")
    }
    merged = ensure_config(config)
    merged["configurable"] = {**merged["configurable"], **of_task}
    return merged


@contextmanager
def as_current(config: RunnableConfig) -> Iterator[None]:
    """Make this the config that `get_config()` gives."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)

"""Gates for tools that are known by name, and that other agents may share ungated."""

import functools
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from .._langgraph.agent import Nodes, RunningAgent, middleware_of, tools_of
from .._model.errors import ApprovalError
from .call import Entrance
from .own_tools import OwnTool
from .permit import running_tool
from .selection import Selection
from .wrapper import Gated, MakeGate, gated_copy

# Some middleware makes a new tool for every call.
_COPIES_OF_A_NAME = 16
_NAMES = 4_096

_watched: set[str] = set()
"""The names that some middleware gates, and `*` if one has a pattern."""
_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class _Copy:
    original: BaseTool
    fields: dict[str, object]
    gated: BaseTool
    """The original itself, if a callable has exempted it."""

    def is_current(self) -> bool:
        now = vars(self.original)
        is_shared = self.gated is not self.original and vars(self.gated) is now
        watched = ["args_schema"] if is_shared else self.fields
        return all(now.get(name) is self.fields[name] for name in watched)


@dataclass(frozen=True, eq=False)
class _Seal:
    """Marks the copies of one tool as one middleware's."""

    owner: object
    make: MakeGate

    def __call__(self, tool: BaseTool) -> Entrance:
        return self.make(tool)


class NamedGates:
    """One middleware's gates, and the gated copies that it has made."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self._copies: dict[str, dict[int, _Copy]] = {}
        names = [*selection.names, *(["*"] if selection.is_open else [])]
        with _lock:
            if names and not _watched:
                _intercept()
            _watched.update(names)

    def has_met(self, name: str) -> bool:
        return name in self._copies

    def gated(self, name: str, tool: BaseTool) -> BaseTool:
        """What runs in the tool's place: the tool itself, if it needs no gate of ours."""
        copy = self._copies.get(name, {}).get(id(tool))
        if copy and copy.is_current():
            return copy.gated
        if not self.selection.keys_for(name):
            return tool
        if isinstance(tool, OwnTool) and name not in self.selection.names:
            return tool
        if isinstance(tool, Gated):
            is_ours = getattr(type(tool).__seal__, "owner", None) is self
            if is_ours or name not in self.selection.names:
                return tool
            raise ApprovalError(
                f"{name} is gated already, and ApprovalMiddleware names it too, so it did not "
                "run. Keep its options in one of the two places."
            )
        try:
            make = self.selection.gate_for(name, tool)
            gated = gated_copy(tool, _Seal(self, make), share_state=True) if make else tool
        except (TypeError, ValueError, ImportError) as error:
            raise ApprovalError(f"{name} did not run. {error}") from error
        with _lock:
            if len(self._copies) >= _NAMES:
                self._copies.clear()
            copies = self._copies.setdefault(name, {})
            if len(copies) >= _COPIES_OF_A_NAME:
                del copies[next(iter(copies))]
            copies[id(tool)] = _Copy(tool, dict(vars(tool)), gated)
        return gated

    def names(self, tools: Mapping[str, BaseTool]) -> Iterator[str]:
        """Those that it is known to gate: of these tools, and of tools that came at run time."""
        with _lock:
            met = {name: list(copies.values()) for name, copies in self._copies.items()}
        for name in {*tools, *met, *self.selection.names}:
            if name in tools:
                with suppress(ApprovalError):
                    if isinstance(self.gated(name, tools[name]), Gated):
                        yield name
            elif all(copy.gated is not copy.original for copy in met.get(name, ())):
                yield name


def named_gates(nodes: Nodes) -> Iterator[NamedGates]:
    for middleware in middleware_of(nodes):
        if isinstance(found := getattr(middleware, "_named", None), NamedGates):
            yield found


def gated_names(nodes: Nodes) -> set[str]:
    """The tools of a graph that cannot run without a record."""
    tools = tools_of(nodes)
    decorated = {name for name, tool in tools.items() if isinstance(tool, Gated)}
    return decorated.union(*(each.names(tools) for each in named_gates(nodes)))


def _intercept() -> None:
    """Send an original that is called inside an agent that names it through its gate.

    A code interpreter or a dispatcher holds the original, and calls it past all middleware.
    LangChain has no hook that can answer in a tool's place, and the original is not ours to
    change. So this wraps the two methods that every call of a tool comes to.
    """
    run: Callable[..., object] = BaseTool.run
    arun: Callable[..., Awaitable[object]] = BaseTool.arun

    @functools.wraps(run)
    def gated_run(self: BaseTool, *args: object, **kwargs: Any) -> object:
        gated = _stand_in(self, kwargs.get("config"))
        way = functools.partial(run, self) if gated is None else gated.run
        return cast(Callable[..., object], way)(*args, **kwargs)

    @functools.wraps(arun)
    async def gated_arun(self: BaseTool, *args: object, **kwargs: Any) -> object:
        gated = _stand_in(self, kwargs.get("config"))
        way = functools.partial(arun, self) if gated is None else gated.arun
        return await cast(Callable[..., Awaitable[object]], way)(*args, **kwargs)

    BaseTool.run, BaseTool.arun = gated_run, gated_arun  # type: ignore[method-assign]


def _stand_in(tool: BaseTool, config: RunnableConfig | None) -> BaseTool | None:
    if ("*" not in _watched and tool.name not in _watched) or isinstance(tool, Gated):
        return None
    agent = RunningAgent.current(config)
    for named in named_gates(agent.nodes if agent else {}):
        if (gated := named.gated(tool.name, tool)) is not tool:
            running = running_tool()
            # An approved wrapper hands its call on to the tool whose name it has taken.
            if running is not None and running is not gated and running.name == tool.name:
                return None
            return gated
    return None

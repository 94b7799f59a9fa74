"""Gates for tools that are known by name, and that other agents may share ungated."""

import functools
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool

from .._langgraph.agent import Nodes, RunningAgent, middleware_of, tools_of
from .._model.errors import ApprovalError
from .permit import running_tool
from .wrapper import Gated, MakeGate, gated_copy

_KEPT_COPIES = 256  # some middleware makes a new tool for every call

_watched: set[str] = set()
_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class _Copy:
    original: BaseTool
    fields: dict[str, object]
    gated: BaseTool

    def is_current(self) -> bool:
        now = vars(self.original)
        watched = ["args_schema"] if vars(self.gated) is now else self.fields
        return all(now.get(name) is self.fields[name] for name in watched)


class NamedGates:
    """One middleware's gates, and the gated copies that it has made."""

    def __init__(self, gates: Mapping[str, MakeGate]) -> None:
        self.gates = gates
        self._copies: dict[tuple[str, int], _Copy] = {}
        with _lock:
            if gates and not _watched:
                _intercept()
            _watched.update(gates)

    def has_made(self, name: str) -> bool:
        return any(name == seen for seen, _ in list(self._copies))

    def gated(self, name: str, tool: BaseTool) -> BaseTool:
        copy = self._copies.get((name, id(tool)))
        if copy and copy.is_current():
            return copy.gated
        if isinstance(tool, Gated):
            if type(tool).__seal__ is self.gates[name]:
                return tool
            raise ApprovalError(
                f"{name} is gated already, and ApprovalMiddleware names it too, so it did not "
                "run. Keep its options in one of the two places."
            )
        try:
            gated = gated_copy(tool, self.gates[name], share_state=True)
        except (TypeError, ValueError, ImportError) as error:
            raise ApprovalError(f"{name} did not run. {error}") from error
        if len(self._copies) >= _KEPT_COPIES:
            self._copies.clear()
        self._copies[name, id(tool)] = _Copy(tool, dict(vars(tool)), gated)
        return gated


def _named_gates(nodes: Nodes) -> Iterator[NamedGates]:
    for middleware in middleware_of(nodes):
        if isinstance(found := getattr(middleware, "_named", None), NamedGates):
            yield found


def gated_names(nodes: Nodes) -> set[str]:
    """The tools of a graph that cannot run without a record."""
    decorated = {name for name, tool in tools_of(nodes).items() if isinstance(tool, Gated)}
    return decorated.union(*(each.gates for each in _named_gates(nodes)))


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
    if tool.name not in _watched or isinstance(tool, Gated):
        return None
    agent = RunningAgent.current(config)
    for named in _named_gates(agent.nodes if agent else {}):
        if tool.name in named.gates:
            gated, running = named.gated(tool.name, tool), running_tool()
            # An approved wrapper hands its call on to the tool whose name it has taken.
            if running is not None and running is not gated and running.name == tool.name:
                return None
            return gated
    return None

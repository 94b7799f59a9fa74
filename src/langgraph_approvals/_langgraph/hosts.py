"""The ToolNodes of an attached graph, each under a name by which another process finds it."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.runnables import RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from .._caching import cached_property
from .agent import Nodes, nodes_of, sub_agents
from .context import Loop

HOSTS = "__approvals_hosts"
"""In `configurable`: the `Hosts` of a graph whose threads a worker runs in its own process."""

ROOT = "__root__"
FILES = "files"
"""Where a deep agent keeps files by default. It moves a long result there."""


@dataclass(frozen=True, slots=True)
class HostNode:
    """A ToolNode in its graph.

    Attributes:
        mapper: Makes the node's state from its fields, if that is not a dict.
    """

    node: ToolNode
    name: str
    nodes: Nodes
    mapper: Callable[[object], object] | None = None


class Hosts:
    """An attached graph, and the hosts that `attach` was given since its nodes do not show them."""

    def __init__(self, graph: Pregel[Any, Any, Any, Any], given: Mapping[str, object]) -> None:
        self._graph = graph
        self._given = dict(given)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return "<hosts>"

    @cached_property
    def by_name(self) -> dict[str, HostNode]:
        found = dict(_in_graph(self._graph, ""))
        for name, host in self._given.items():
            if isinstance(host, ToolNode):
                found[f"hosts:{name}"] = HostNode(host, "tools", {"tools": host})
            else:
                found.update(_in_graph(host, f"hosts:{name}|"))
        return found

    def name_of(self, node: ToolNode, nodes: Nodes) -> str | None:
        """Graphs can share a ToolNode. The one with these nodes comes first."""
        fitting = {name: host for name, host in self.by_name.items() if host.node is node}
        own = (name for name, host in fitting.items() if _are_same(host.nodes, nodes))
        return next(own, next(iter(fitting), None))

    @property
    def has_checkpointer(self) -> bool:
        """On an Agent Server it has none: the server lends its own to each run."""
        return isinstance(self._graph.checkpointer, BaseCheckpointSaver)

    @property
    def channels(self) -> Mapping[str, Any]:
        return self._graph.channels

    def is_outermost(self, root: Loop) -> bool:
        return _are_same(nodes_of(self._graph.nodes), root.nodes)

    def messages_key(self, preferred: str) -> str | None:
        """The key under which the graph's input takes a message."""
        return next((key for key in (preferred, "messages", ROOT) if self._takes(key)), None)

    def _takes(self, key: str) -> bool:
        builder = getattr(self._graph, "builder", None)
        return builder is not None and key in builder.schemas[builder.input_schema]

    def as_input(self, host: str, writes: Sequence[tuple[str, object]]) -> dict[str, object]:
        """Those of a host's writes to the state that an input to the thread can make."""
        if "|" in host or host.startswith("hosts:"):  # a sub-agent's state has ended with its run
            return {}
        keys = [key for key, _ in writes]
        return {key: value for key, value in writes if self._takes(key) and keys.count(key) == 1}

    def has_changed(self, key: str, then: object, now: object) -> bool:
        """Whether a key without a reducer has another value now."""
        if not isinstance(self._graph.channels[key], LastValue):
            return False
        if not isinstance(then, Mapping) or not isinstance(now, Mapping):
            return True
        return key in now and now[key] != then.get(key)

    def joined_updates(
        self, one: Mapping[str, Any], other: Mapping[str, Any]
    ) -> dict[str, object] | None:
        """One input that does what these two would do in turn. None if that is not known."""
        joined = {**one, **other}
        for key in one.keys() & other.keys():
            is_sum = getattr(self._graph.channels[key], "operator", None) is operator.add
            kind = type(one[key])
            if not is_sum or kind is not type(other[key]) or kind not in (list, str, int, float):
                return None
            joined[key] = one[key] + other[key]
        return joined

    def input_with(self, message: object, key: str, values: object, files: object) -> object:
        """The input that adds a message, and any files, to a thread with these values."""
        messages = [message]
        if isinstance(self._graph.channels[key], LastValue):  # it has no reducer
            before = values.get(key) if isinstance(values, Mapping) else values
            messages = [*(before if isinstance(before, list) else ()), message]
        more = {FILES: files} if files and self._takes(FILES) else {}
        return messages if key == ROOT else {key: messages, **more}


def _are_same(one: Nodes, other: Nodes) -> bool:
    return one.keys() == other.keys() and all(other[name] is node for name, node in one.items())


def _in_graph(graph: Any, path: str) -> Iterator[tuple[str, HostNode]]:
    nodes = nodes_of(graph.nodes)
    for name, entry in graph.nodes.items():
        for at, node in enumerate(_tool_nodes(entry.bound)):
            yield path + name + ":" * at, HostNode(node, name, nodes, entry.mapper)
        for at, inner in enumerate(each for each in entry.subgraphs if isinstance(each, Pregel)):
            yield from _in_graph(inner, f"{path}{name}{':' * at}|")
    for agent, own in sub_agents(nodes):
        for name, bound in own.items():
            if isinstance(bound, ToolNode):
                yield f"{path}task:{agent}|{name}", HostNode(bound, name, own)


def _tool_nodes(bound: object) -> Iterator[ToolNode]:
    if isinstance(bound, ToolNode):
        yield bound
    elif isinstance(bound, RunnableWithFallbacks):
        yield from _tool_nodes(bound.runnable)
    elif isinstance(bound, RunnableBindingBase):
        yield from _tool_nodes(bound.bound)
    elif isinstance(bound, RunnableSequence):
        for step in bound.steps:
            yield from _tool_nodes(step)

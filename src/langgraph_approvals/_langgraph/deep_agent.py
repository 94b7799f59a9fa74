"""The sub-agents behind deepagents' `task` tool."""

import inspect
from collections.abc import Iterator

from .._model.errors import ApprovalError
from .agent import Nodes, nodes_of, tools_of


def compiled_nodes(runnable: object) -> Nodes:
    """Empty for what is no compiled graph."""
    nodes = getattr(runnable, "nodes", None)
    return nodes_of(nodes) if isinstance(nodes, dict) else {}


def sub_agents(nodes: Nodes, seen: set[int] | None = None) -> Iterator[tuple[str, Nodes]]:
    """Each one's name and nodes, at any depth. Only the tool's closure holds their graphs."""
    seen = set() if seen is None else seen
    body = inspect.unwrap(getattr(tools_of(nodes).get("task"), "func", None) or object)
    if not inspect.isfunction(body) or not body.__module__.startswith("deepagents."):
        return
    graphs = inspect.getclosurevars(body).nonlocals.get("subagent_graphs")
    if not isinstance(graphs, dict):
        raise ApprovalError(
            "langgraph-approvals does not know this version of deepagents, and cannot see "
            "whether the sub-agents are gated, so the agent did not run. Upgrade it."
        )
    for name, graph in graphs.items():
        if id(graph) not in seen:  # a fork has its parent's `task`
            seen.add(id(graph))
            yield name, (own := compiled_nodes(graph))
            yield from sub_agents(own, seen)

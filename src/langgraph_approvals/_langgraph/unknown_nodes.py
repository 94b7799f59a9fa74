"""Whether a checkpoint waits for a node that the graph lacks. `get_state` just leaves it out."""

from collections.abc import Container

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import StateSnapshot

from .._model.errors import ApprovalError
from . import return_marks
from .leased_graph import Graph
from .run import finished_in

_TRIGGER = "branch:to:"
_SENT = "__pregel_tasks"


class GraphChanged(ApprovalError):
    """The graph has lost the node, the tool or the gate that a request of its thread needs."""


def is_unfinished(saved: CheckpointTuple) -> bool:
    """Whether a checkpoint may be anything but the end of a run."""
    if saved.metadata.get("source") != "loop":
        return True
    if saved.pending_writes and any(each[0] != return_marks.TASK for each in saved.pending_writes):
        return True
    values = saved.checkpoint["channel_values"]
    for channel in values:
        if channel.startswith(_TRIGGER):
            return True
    return bool(values.get(_SENT))


def waits_for_unknown_node(graph: Graph, saved: CheckpointTuple) -> bool:
    return _unknown_node(graph.nodes, graph.channels, saved) is not None


def require_known_nodes(
    nodes: Container[str], channels: Container[str], saved: CheckpointTuple
) -> None:
    if node := _unknown_node(nodes, channels, saved):
        raise GraphChanged(
            f"This thread is paused in the node {node!r}, which the graph does not have. Nothing "
            "was run or decided. Resume it with the graph that paused it, or close the turn with a "
            "new message or cancel_pending()."
        )


def _unknown_node(
    nodes: Container[str], channels: Container[str], saved: CheckpointTuple
) -> str | None:
    for channel, value in saved.checkpoint["channel_values"].items():
        is_due = channel.startswith(_TRIGGER) or (channel.startswith("join:") and value)
        if is_due and channel not in channels:
            return channel.rpartition(":")[2]
        for sent in value if channel == _SENT else ():
            if sent.node not in nodes:
                return str(sent.node)
    return None


def has_unknown_pause(saved: CheckpointTuple, shown: StateSnapshot) -> bool:
    """An entrypoint has no channel of its own, but its task's id is made from its name.

    It looks the same when a `@task`'s pause was stored, and its entrypoint's was not.
    """
    writes = saved.pending_writes or ()
    paused = {task for task, channel, _ in writes if channel == "__interrupt__"}
    paused -= finished_in(writes)
    return bool(paused) and paused.isdisjoint(task.id for task in shown.tasks)

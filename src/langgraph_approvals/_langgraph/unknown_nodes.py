"""Whether a checkpoint waits for a node that the graph lacks. `get_state` just leaves it out."""

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import StateSnapshot

from .leased_graph import Graph

_TRIGGER = "branch:to:"
_CONTROL = ("__interrupt__", "__resume__", "__error__", "__error_source_node__")


def waits_for_unknown_node(graph: Graph, saved: CheckpointTuple) -> bool:
    for channel, value in saved.checkpoint["channel_values"].items():
        is_due = channel.startswith(_TRIGGER) or (channel.startswith("join:") and value)
        if is_due and channel not in graph.channels:
            return True
        if channel == "__pregel_tasks" and any(sent.node not in graph.nodes for sent in value):
            return True
    return False


def has_unknown_pause(saved: CheckpointTuple, shown: StateSnapshot) -> bool:
    """An entrypoint has no channel of its own, but its task's id is made from its name.

    It looks the same when a `@task`'s pause was stored, and its entrypoint's was not.
    """
    writes = saved.pending_writes or ()
    paused = {task for task, channel, _ in writes if channel == "__interrupt__"}
    paused -= {task for task, channel, _ in writes if channel not in _CONTROL}
    return bool(paused) and paused.isdisjoint(task.id for task in shown.tasks)

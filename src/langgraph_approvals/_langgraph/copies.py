"""Checkpoints that an update or a fork has copied from another, at the same step of the graph."""

from langgraph.checkpoint.base import CheckpointTuple

from .._flow import Flow
from .context import Loop
from .saver import Saver, address

COPIES = ("update", "fork")
"""The sources of a checkpoint that is a copy of another, and that no step has made."""


def origin(root: Loop, saver: Saver, thread_id: str) -> Flow[str]:
    """The id of the checkpoint of which the run's is an edited or forked copy, or else its own.

    It is part of the name that a call is stored under, and must not change.
    """
    if root.source not in COPIES or not root.parent_id:
        return root.checkpoint_id
    found = root.kept_for_step(origin, list[str])
    if not found:
        found.append((yield from _first_of_copies(saver, thread_id, root.parent_id)))
    return found[0]


def _first_of_copies(saver: Saver, thread_id: str, candidate: str) -> Flow[str]:
    while True:
        saved = yield from saver.call("get_tuple", address(thread_id, "", candidate))
        if not saved or saved.checkpoint["id"] != candidate:  # a shallow saver gives its last
            return candidate
        if saved.metadata.get("source") not in COPIES or not saved.parent_config:
            return candidate
        parent_id = saved.parent_config["configurable"]["checkpoint_id"]
        if not parent_id:
            return candidate
        candidate = parent_id


def with_its_originals(saver: Saver, saved: CheckpointTuple | None) -> Flow[set[str]]:
    """The ids of a checkpoint, and of those that updates and forks have copied it from."""
    checkpoints: set[str] = set()
    while saved and saved.checkpoint["id"] not in checkpoints:  # a shallow saver gives its last
        checkpoints.add(saved.checkpoint["id"])
        if saved.metadata.get("source") in COPIES and saved.parent_config:
            saved = yield from saver.call("get_tuple", saved.parent_config)
    return checkpoints

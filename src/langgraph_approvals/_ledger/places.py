"""The library's own namespaces in a thread's checkpointer. These names are stored.

A *place* is one such namespace, with one empty checkpoint. What it holds are the pending writes of
that checkpoint. So it stays out of the thread's history, and goes when the thread is deleted.
"""

from .. import _clock
from .._flow import Flow
from .._langgraph.saver import Saver, address

SLOTS = "approvals:"
SETTINGS = "approvals-settings:"
TEXTS = "approvals-background:"  # every feature's, despite the name

UNLISTED_CHECKPOINT = "00000000-0000-6000-8000-000000000002"
"""An id that comes after those which a ledger's listing reads."""


def is_place(ns: str) -> bool:
    return ns.startswith((SLOTS, SETTINGS, TEXTS))


def make(saver: Saver, thread_id: str, ns: str, checkpoint_id: str) -> Flow[None]:
    """Making a place again keeps what it holds."""
    checkpoint = {
        "v": 4,
        "id": checkpoint_id,
        "ts": _clock.now().isoformat(),
        "channel_values": {},
        "channel_versions": {},
        "versions_seen": {},
        "updated_channels": None,
    }
    metadata = {"source": "update", "step": -1, "parents": {}}
    return saver.call("put", address(thread_id, ns), checkpoint, metadata, {})

"""How an event is stored: a permanent skeleton, contents that can be dropped, and a link.

The skeleton is an event in its own right, with stand-ins for what people and models wrote. The
link covers the skeleton and the hash of the contents, so it still holds once they are gone. The
contents are salted, so that their hash does not give them away.
"""

import hashlib
import hmac
import json
from collections.abc import Mapping
from datetime import UTC
from typing import Any

from ... import _clock
from ..._model.state import Event
from ..._model.values import dumps
from .columns import fingerprint

PRUNED = "[pruned]"

_PERMANENT = frozenset({
    "v", "type", "request_id", "at", "by", "roles", "mode", "name", "thread_id", "tool_call_id",
    "position", "message_key", "checkpoint_id", "allowed_decisions", "expires_at", "policy",
    "requested_by", "replaces", "replaced_by", "edit_of", "stage", "automatic", "claim", "happened",
    "tool",
})  # fmt: skip
_TEXTS = ("description", "problem", "message", "reason", "error")
_LINKED = ("seq", "call_id", "request_id", "graph", "tool", "type", "skeleton", "content_hash")


def split(event: Event) -> dict[str, str | None]:
    """The `skeleton`, `content` and `content_hash` columns of an event."""
    skeleton = {key: value for key, value in event.items() if key in _PERMANENT}
    fields = {key: value for key, value in event.items() if key not in _PERMANENT}
    skeleton.update({key: PRUNED for key in _TEXTS if key in fields})
    if "args" in fields:
        skeleton["args"] = {}
    if "editable" in fields:
        skeleton["editable"] = []
    if "key" in fields:
        skeleton["key"] = fingerprint(fields["key"])
    if decision := fields.get("decision"):
        skeleton["decision"] = {"type": decision["type"]}
        if "message" in decision:
            skeleton["decision"]["message"] = PRUNED
        if skeleton["decision"] == decision:
            del fields["decision"]
    content = dumps({"salt": _clock.new_id(), "fields": fields}) if fields else None
    return {
        "skeleton": dumps(skeleton),
        "content": content,
        "content_hash": content and content_hash(content),
    }


def join(skeleton: str, content: str | None) -> Event:
    """The event as it was appended, or its skeleton if it has been pruned."""
    event: Event = json.loads(skeleton)
    if content is not None:
        event.update(json.loads(content)["fields"])
    return event


def content_hash(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()


def link(previous: str, row: Mapping[Any, Any], key: bytes | None) -> str:
    """The `hash` of a row of `events`. For the first row, `previous` is the empty string."""
    at = row["at"].astimezone(UTC).isoformat()
    text = dumps([previous, at, row["key_id"], *(row[name] for name in _LINKED)]).encode()
    return hmac.digest(key, text, "sha256").hex() if key else hashlib.sha256(text).hexdigest()


def key_id(key: bytes | None) -> str | None:
    """Tells audit keys apart."""
    return hmac.digest(key, b"audit key id", "sha256").hex()[:16] if key else None

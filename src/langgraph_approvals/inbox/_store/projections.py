"""The rows that a call's state adds up to."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from ... import _clock
from ..._model.permissions import deciders
from ..._model.state import CallState, RequestState
from ..._model.values import dumps
from .columns import fingerprint
from .tables import ANYBODY

_USUAL_WAIT = timedelta(days=1)
_MAX_SEARCH = 4_000
_MAX_SEARCH_VALUE = 500


def timer(call: CallState) -> datetime | None:
    """When a worker has to look at the call, even if nobody decides anything."""
    request = call.current
    if request.status == "pending":
        times = (request.expires_at, None if request.escalated else request.escalates_at)
        return min((at for at in times if at), default=None)
    if is_claimed(request) or is_abandoned(request):
        return request.moved_at + timedelta(seconds=_clock.LEASE)
    return None


def is_claimed(request: RequestState) -> bool:
    """Whether a run says that it is in the effect now."""
    return request.status == "running" and not request.waiting_inside


def is_abandoned(request: RequestState) -> bool:
    """Whether a call's current request is an unknown effect that nobody has been asked about."""
    return request.status == "unknown" and not request.settled and not request.held


def held_key(call: CallState, *, pruned: bool) -> str | None:
    """The fingerprint of the business key that the call holds. A skeleton has only that."""
    key = call.held_key
    return key if key is None or pruned else fingerprint(key)


def record_columns(call: CallState) -> dict[str, object]:
    """The columns of `calls` that any event changes, even one that only annotates."""
    return {
        "version": len(call.events),
        "updated_at": datetime.fromisoformat(call.events[-1]["at"]),
    }


def call_columns(call: CallState) -> dict[str, object]:
    request = call.current
    return {
        "live": request.is_open or request.status == "running" or is_abandoned(request),
        "held": request.held,
        "timer": timer(call),
    }


def urgency(request: RequestState) -> datetime:
    """Its deadline or its escalation, and at the latest a day after it was made."""
    times = (request.expires_at, request.escalates_at, request.created_at + _USUAL_WAIT)
    return min(at for at in times if at)


def fixed_columns(request: RequestState) -> dict[str, object]:
    asked = request.asked
    return {
        "id": request.id,
        "tool": request.name,
        "thread_id": asked["thread_id"],
        "thread_key": fingerprint(asked["thread_id"]),
        "mode": request.mode,
        "created_at": request.created_at,
        "expires_at": request.expires_at,
        "urgency": urgency(request),
        "search": _search_text(request),
    }


def changing_columns(request: RequestState) -> dict[str, object]:
    decided = request.decided
    return {
        "status": request.status,
        "decided_at": datetime.fromisoformat(decided["at"]) if decided else None,
        "decided_by": decided.get("by") if decided else None,
        "decision": request.decision.get("type"),
        "unsettled": request.is_in_doubt and not request.settled,
    }


def decider_rows(request: RequestState) -> list[dict[str, object]]:
    since = deciders(request) or {ANYBODY: None}
    common = {"request_id": request.id, "urgency": urgency(request)}
    return [{**common, "role": role, "since": at} for role, at in since.items()]


def _search_text(request: RequestState) -> str:
    names = ("request_id", "name", "thread_id", "requested_by", "description", "args", "details")
    words, size = [], 0
    for word in _leaves([request.asked.get(name) for name in names]):
        words.append(word[:_MAX_SEARCH_VALUE])
        if (size := size + len(words[-1]) + 1) > _MAX_SEARCH:
            break
    return "\n".join(words).casefold()


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield value if isinstance(value, str) else dumps(value)

"""Who asked for a request, and so cannot approve it."""

from .event_types import Requested, RequestFields


def requesters(asked: Requested) -> list[str]:
    """The people who cannot approve."""
    names = (
        () if asked.get("confirms_own") else (asked.get("requested_by"), asked.get("on_behalf_of"))
    )
    return [name for name in names if name]


def same_requesters(asked: Requested) -> RequestFields:
    """For a request that follows from this one. The run that makes it may not name anybody."""
    return {
        "requested_by": asked.get("requested_by"),
        "on_behalf_of": asked.get("on_behalf_of"),
        "confirms_own": asked.get("confirms_own"),
    }

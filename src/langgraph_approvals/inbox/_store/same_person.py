"""One person under two names, such as before and after a change of the claim that names people.

The ledger compares names, so by itself it would let that person vote twice, or approve their own
request. The `labels` table keeps which account each name from single sign-on belonged to.
"""

import re
from collections.abc import Collection, Iterable

from sqlalchemy import ColumnElement, Connection, bindparam, exists, select

from ..._model.errors import NotAllowed
from ..._model.event_types import Event
from ..._model.permissions import permissions, person, requesters
from ..._model.state import CallState, RequestState
from ..._model.statuses import DecisionType
from ..._model.text import visible
from .columns import fingerprint
from .reviewer_tables import labels
from .store import Store

# How Entra ID writes a `sub`: 32 bytes in base64url.
_ENTRA_SUB = re.compile("[A-Za-z0-9_-]{42}[AEIMQUYcgkosw048]")

_own = labels.alias()
_NAMES = select(labels.c.person, labels.c.is_local).where(
    labels.c.subject == _own.c.subject, _own.c.person == bindparam("whose")
)


def key_of(name: str) -> str:
    """What the column `person` holds for this name."""
    return fingerprint(person(name))


def has_account(key: ColumnElement[str]) -> ColumnElement[bool]:
    """Of a `person` column. Where this is false, `doubt` need not be asked."""
    return exists().where(labels.c.person == key, labels.c.subject.is_not(None))


def require_distinct(store: Store, name: str, call: CallState, new: Iterable[Event]) -> None:
    """Raise NotAllowed if these events hold a decision that needs somebody else."""
    for event in new:
        if event["type"] != "voted" and event["type"] != "decided":
            continue
        request = call.find(event["request_id"])
        assert request
        kind = event["decision"]["type"]
        askers = _barred(store, request, kind, event.get("roles", ()))
        voters = request.approvers if kind == "approve" else []
        if not (askers or voters):
            continue
        with store.database.connect() as connection:
            why = doubt(connection, name, askers, voters)
        if why:
            raise NotAllowed(f"This was not recorded on request {request.id}. {why}")


def _barred(
    store: Store, request: RequestState, kind: DecisionType, roles: Collection[str]
) -> list[str]:
    """The requesters, unless this is a decision that they may make."""
    return [
        name
        for name in requesters(request.asked)
        if permissions(request, store.now(), name, roles).refusal(kind)
    ]


def doubt(
    connection: Connection, name: str, askers: Collection[str], voters: Collection[str] = ()
) -> str | None:
    """Why the holder of this name is, or may be, one of those who have asked or voted."""
    found = connection.execute(_NAMES, {"whose": key_of(name)})
    is_local = {row.person: row.is_local for row in found}
    for voter in voters:
        if key_of(voter) in is_local:
            return (
                f"You have already approved it, under the name {visible(voter)}. That stands, "
                "and another reviewer has to add theirs."
            )
    for asker in askers:
        if key_of(asker) in is_local:
            return (
                f"You asked for it, under the name {visible(asker)}. Another reviewer has to "
                "decide."
            )
        if is_local.get(key_of(name)):
            return "Your name here cannot be compared with its requester's. Sign in again."
        if any(is_local.values()) and _ENTRA_SUB.fullmatch(asker):
            return (
                f"Its requester, {asker}, looks like a `sub` of Entra ID, which differs in each "
                "application. So the inbox cannot tell whether you asked for it yourself. Reject "
                "it, or have whoever runs the inbox decide with the `approvals` command. The "
                "application has to pass as `requested_by` the claim that names reviewers here."
            )
    return None

"""The small queries around a page. Each reads a bounded stretch of an index."""

from collections.abc import Collection, Sequence

from sqlalchemy import Column, Connection, func, or_, select, text, union

from ... import _clock
from ..._model.policy import role_names
from ..._model.request import ApprovalRequest
from ...inbox._store import reading
from ...inbox._store.tables import ANYBODY, deciders, requests

MAX_COUNT = 500
_MAX_NAMES = 50
r, d = requests.c, deciders.c


def count_waiting(connection: Connection, roles: Collection[str]) -> int:
    """How many requests these roles may decide, or something over `MAX_COUNT`."""
    now = _clock.now()
    # A subquery for each row, where a join would let the planner read every request.
    deadline = select(r.expires_at).where(r.id == d.request_id).scalar_subquery()
    in_time = or_(d.urgency >= now, func.coalesce(deadline >= now, True))
    stretches = [
        select(d.request_id)
        .where(d.role == role, or_(d.since.is_(None), d.since <= now), in_time)
        .order_by(d.urgency, d.seq)
        .limit(MAX_COUNT + 1)
        .subquery()
        .select()
        for role in (ANYBODY, *role_names(roles))
    ]
    return connection.execute(
        select(func.count()).select_from(union(*stretches).subquery())
    ).scalar_one()


def count_attention(connection: Connection) -> int:
    some = [
        select(r.seq).where(condition).order_by(r.seq).limit(MAX_COUNT + 1).subquery().select()
        for condition in (r.stuck.is_not(None), text("unsettled"))
    ]
    return connection.execute(
        select(func.count()).select_from(union(*some).subquery())
    ).scalar_one()


def names(connection: Connection, column: Column[str]) -> list[str]:
    """The first tools or graphs by name, found by hopping along an index."""
    found: list[str] = []
    while len(found) < _MAX_NAMES:
        hop = select(column).order_by(column).limit(1)
        name = connection.scalar(hop.where(column > found[-1]) if found else hop)
        if name is None:
            break
        found.append(name)
    return found


def by_ids(connection: Connection, ids: Sequence[str]) -> list[ApprovalRequest]:
    """The requests that exist among these, in the order given."""
    ids = [each for each in dict.fromkeys(ids) if reading.REQUEST_ID.fullmatch(each)]
    if not ids:
        return []
    rows = connection.execute(select(r.id, r.call_id, r.stuck).where(r.id.in_(ids))).all()
    calls = reading.load(connection, reading.BY_IDS, ids=[row.call_id for row in rows])
    found = {row.id: calls[row.call_id].public(row.id, row.stuck) for row in rows}
    return [found[each] for each in ids if each in found]


def stuck(connection: Connection, request_id: str) -> str | None:
    """Why no worker can take the request to its thread, if that is so."""
    why: str | None = connection.scalar(select(r.stuck).where(r.id == request_id))
    return why

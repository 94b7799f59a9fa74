"""Lists of requests. A page costs the same however many requests are stored.

The exception is a filter that few rows pass and no index covers, such as a search. A list's
requests may be abridged: see `StoredRequest`.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Row,
    Select,
    exists,
    func,
    literal,
    or_,
    select,
    text,
    tuple_,
    union_all,
)

from ... import _clock
from ..._model.errors import ApprovalError
from ..._model.policy import role_names
from ..._model.request import ApprovalRequest
from ..._model.statuses import STATUSES
from ..._model.stored_request import StoredRequest
from ..._model.tenants import EVERY_TENANT
from .._errors import not_found
from . import reading
from .filters import Filter
from .grant_tables import IS_SUSPENDED, grants
from .tables import ANYBODY, activity, deciders, events, head, requests
from .tenant_scope import ALL_TENANTS, TenantScope, unindexed

MAX_PAGE = 10_000
_MAX_PARTS = 20
r = requests.c
_LISTED = (r.id, r.call_id, r.stuck, r.seq, r.urgency, r.tenant)


EVERYTHING = Filter()
AttentionKind: TypeAlias = Literal[
    "unknown", "failed", "stuck", "overruled", "suspended", "cancelled"
]
_IN_DOUBT: dict[str, AttentionKind] = {"failed": "failed", "succeeded": "overruled"}
HAS_STARTED = exists().where(events.c.call_id == r.call_id, events.c.type == "started")
"""Of an unsettled request: it is an effect in doubt, and not a lost approval."""


@dataclass(frozen=True)
class Attention:
    """A request that needs a person: `retry`, `revoke_grant`, `settle` or `withdraw` ends that.

    Attributes:
        kind: `unknown`, `failed`, `stuck`, `overruled`, `suspended` or `cancelled`. An effect that
            was cancelled after it started is `unknown`. An `overruled` one was settled as not
            having happened, and then reported its success, so it may have been done twice. A
            `cancelled` request was approved by a person and never ran: withdraw it once you have
            dealt with that.
        request: The request. If it is stuck, its `problem` says why.
        grant: For `suspended`, the id of the grant whose sample a person did not approve.
    """

    kind: AttentionKind
    request: ApprovalRequest
    grant: str | None = None


@dataclass(frozen=True)
class StoredAttention:
    """An `Attention` as the service gives it, with the request's state."""

    kind: AttentionKind
    request: StoredRequest
    grant: str | None

    @property
    def public(self) -> Attention:
        return Attention(self.kind, self.request.public, self.grant)


class _Position(NamedTuple):
    seq: int
    urgency: datetime
    risk_rank: int | None


def get(connection: Connection, request_id: str, scope: TenantScope = ALL_TENANTS) -> StoredRequest:
    rows = connection.execute(select(*_LISTED).where(r.id == reading.checked_id(request_id))).all()
    if not rows or not scope.covers(rows[0].tenant):
        raise not_found(request_id)
    [row] = rows
    found = reading.load(connection, reading.BY_ID, id=row.call_id)
    return found[row.call_id].stored(row.id, row.stuck)


def queue(
    connection: Connection,
    only: Filter = EVERYTHING,
    *,
    roles: Collection[str] | None = None,
    urgent_first: bool = False,
    riskiest_first: bool = False,
    limit: int = 100,
    after: str | None = None,
    now: datetime | None = None,
) -> list[StoredRequest]:
    """Requests that take a decision now, oldest or most urgent first.

    Args:
        roles: Only those that a reviewer with these roles may decide. None means all.
        riskiest_first: Whether those with an assessment come before the others, by falling risk.
        after: The last id of the page before.
    """
    _check_limit(limit)
    now = now or _clock.now()
    last = None if after is None else _position(connection, after, only.scope)
    page = select(*_LISTED).where(_in_time(now)).limit(limit)
    rows: list[Any] = []
    if riskiest_first:
        if last is None or last.risk_rank is not None:
            assessed = page.where(r.risk_rank.is_not(None), *_may_decide(roles, now))
            rows += _waiting(connection, assessed, only, None, ("risk_rank", "seq"), last, now)
            last = None
        page = page.where(r.risk_rank.is_(None))
    if len(rows) < limit:
        names = ("urgency", "seq") if urgent_first else ("seq",)
        rows += _waiting(connection, page, only, roles, names, last, now)
    return _requests_of(connection, rows[:limit])


def _may_decide(roles: Collection[str] | None, now: datetime) -> list[ColumnElement[bool]]:
    """For an order that the indexes of `deciders` do not have."""
    if roles is None:
        return []
    theirs = deciders.c.role.in_([ANYBODY, *role_names(roles)])
    return [exists().where(deciders.c.request_id == r.id, theirs, _has_begun(now))]


def _has_begun(now: datetime) -> ColumnElement[bool]:
    return or_(deciders.c.since.is_(None), deciders.c.since <= now)


def _waiting(
    connection: Connection,
    page: Select[Any],
    only: Filter,
    roles: Collection[str] | None,
    names: Sequence[str],
    last: _Position | None,
    now: datetime,
) -> Sequence[Any]:
    """The rows after `last`, in the order of these columns. With roles, perhaps over a page."""
    source = requests if roles is None else deciders
    order = [source.c[name] for name in names]
    start = [literal(getattr(last, column.name), column.type) for column in order] if last else []
    page = page.where(*only.conditions(connection, source.c.tenant))
    if roles is None and connection.dialect.name == "postgresql":
        # A range of one status. Given an equality, the planner may walk the index on seq alone,
        # past every request that has ended.
        page = page.where(r.status.between("pending", "pending")).order_by(r.status)
        if start:
            order = [r.status, *order]
            start = [literal("pending"), *start]
    elif roles is None:
        page = page.where(r.status == "pending")
    page = page.order_by(*(source.c[name] for name in names))
    if start:
        page = page.where(tuple_(*order) > tuple_(*start))
    if roles is None:
        return connection.execute(page).all()
    # A part for each role, so that each reads one stretch of an index.
    page = page.join_from(deciders, requests, r.id == deciders.c.request_id).where(_has_begun(now))
    pages = [page.where(deciders.c.role == role) for role in (ANYBODY, *role_names(roles))]
    found = {row.id: row for row in _rows_of_all(connection, pages)}
    return sorted(found.values(), key=lambda row: [getattr(row, n) for n in names])


def history(
    connection: Connection,
    only: Filter = EVERYTHING,
    *,
    statuses: Collection[str] | None = None,
    limit: int = 100,
    after: str | None = None,
) -> list[StoredRequest]:
    """Requests with any of these statuses (by default, any at all), newest first."""
    _check_limit(limit)
    page = select(*_LISTED).where(*only.conditions(connection)).order_by(r.seq.desc()).limit(limit)
    if after is not None:
        page = page.where(r.seq < _position(connection, after, only.scope).seq)
    indexed = (only.graph, only.tool, only.thread_id, only.grant)
    is_whole = only.tenants.is_all and all(each is None for each in indexed)
    if statuses is None and is_whole:
        return _requests_of(connection, connection.execute(page).all())
    # The indexes are in order within one status.
    wanted = [status for status in STATUSES if statuses is None or status in statuses]
    rows = _rows_of_all(connection, [page.where(r.status == status) for status in wanted])
    return _requests_of(connection, sorted(rows, key=lambda row: -row.seq)[:limit])


def needs_attention(
    connection: Connection, only: Filter = EVERYTHING, *, limit: int = 100, after: str | None = None
) -> list[StoredAttention]:
    """Unsettled effects, lost approvals, stuck requests and suspending samples, oldest first."""
    _check_limit(limit)
    page = (
        select(*_LISTED, r.status).where(*only.conditions(connection)).order_by(r.seq).limit(limit)
    )
    if after is not None:
        page = page.where(r.seq > _position(connection, after, only.scope).seq)
    kinds: dict[str, AttentionKind] = {}
    rows = {}
    samples = select(grants.c.suspended_by, grants.c.id).where(IS_SUSPENDED)
    found = connection.execute(samples.where(only.tenants.where(grants.c.tenant))).all()
    suspended = {row.suspended_by: row.id for row in found}
    if suspended:
        for row in connection.execute(page.where(r.id.in_(suspended))).all():
            rows[row.id] = row
            kinds[row.id] = "suspended"
    for row in connection.execute(page.where(r.stuck.is_not(None))).all():
        rows[row.id] = row
        kinds[row.id] = "stuck"
    # As text, since SQLite uses a partial index only for the very words of its condition.
    unsettled = page.add_columns(HAS_STARTED.label("has_started")).where(text("unsettled"))
    for row in connection.execute(unsettled).all():
        rows[row.id] = row
        kinds[row.id] = _IN_DOUBT.get(row.status, "unknown") if row.has_started else "cancelled"
    listed = _requests_of(connection, sorted(rows.values(), key=lambda row: row.seq)[:limit])
    return [
        StoredAttention(
            kinds[each.id], each, suspended[each.id] if kinds[each.id] == "suspended" else None
        )
        for each in listed
    ]


def by_ids(
    connection: Connection, ids: Sequence[str], scope: TenantScope = ALL_TENANTS
) -> list[StoredRequest]:
    """The requests that exist among these, in the order given."""
    ids = [each for each in dict.fromkeys(ids) if reading.REQUEST_ID.fullmatch(each)]
    rows = connection.execute(select(*_LISTED).where(r.id.in_(ids))).all()
    rows = [row for row in rows if scope.covers(row.tenant)]
    return _requests_of(connection, sorted(rows, key=lambda row: ids.index(row.id)))


def why_stuck(connection: Connection, request_id: str) -> str | None:
    why: str | None = connection.scalar(select(r.stuck).where(r.id == request_id))
    return why


def full_id(connection: Connection, prefix: str, scope: TenantScope = ALL_TENANTS) -> str:
    """The one id that starts with `prefix`. Raises RequestNotFound, or ApprovalError for two."""
    start = prefix.strip().lower()
    if not re.fullmatch("[0-9a-f]{1,32}", start):
        raise not_found(prefix)
    within = r.id.between(start.ljust(32, "0"), start.ljust(32, "f"))
    theirs = select(r.id).where(within, scope.where(unindexed(r.tenant)))
    found: Sequence[str] = connection.scalars(theirs.limit(2)).all()
    if not found:
        raise not_found(prefix)
    if len(found) > 1:
        raise ApprovalError(f"More than one request starts with {start}. Give more of the id.")
    return found[0]


def cursor(connection: Connection, scope: TenantScope = ALL_TENANTS) -> int:
    """A number that grows whenever anything changes for these tenants."""
    if scope.stored is None:
        return int(connection.execute(select(head.c.changes)).scalar_one())
    theirs = activity.c.tenant.in_([*scope.stored, EVERY_TENANT])
    return int(connection.scalar(select(func.sum(activity.c.changes)).where(theirs)) or 0)


def _in_time(now: datetime) -> ColumnElement[bool]:
    return or_(r.expires_at.is_(None), r.expires_at >= now)


def _check_limit(limit: int) -> None:
    if type(limit) is not int or not 1 <= limit <= MAX_PAGE:
        raise ValueError(
            f"limit must be a whole number from 1 to {MAX_PAGE:,}. For more, pass the last id of "
            "a page as after=."
        )


def _position(connection: Connection, request_id: str, scope: TenantScope) -> _Position:
    columns = select(r.seq, r.urgency, r.risk_rank, r.tenant)
    where = columns.where(r.id == reading.checked_id(request_id))
    if (row := connection.execute(where).one_or_none()) is None or not scope.covers(row.tenant):
        raise not_found(request_id)
    return _Position(row.seq, row.urgency, row.risk_rank)


def _rows_of_all(connection: Connection, pages: Sequence[Select[Any]]) -> Sequence[Row[Any]]:
    """PostgreSQL gets many in each round trip. SQLite has none, and takes fewer parameters."""
    statements: Sequence[Executable] = pages
    if connection.dialect.name == "postgresql":
        parts = [page.subquery().select() for page in pages]
        starts = range(0, len(parts), _MAX_PARTS)
        statements = [union_all(*parts[start : start + _MAX_PARTS]) for start in starts]
    return [row for statement in statements for row in connection.execute(statement)]


def _requests_of(connection: Connection, rows: Sequence[Any]) -> list[StoredRequest]:
    if not rows:
        return []
    found = reading.load(connection, reading.ABRIDGED_BY_IDS, ids=[row.call_id for row in rows])
    return [found[row.call_id].stored(row.id, row.stuck) for row in rows]

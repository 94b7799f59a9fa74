"""Finding a customer's calls. Nothing here changes anything, or holds up a writer."""

from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, cast

from sqlalchemy import ColumnElement, Connection, Select, func, or_, select

from ..._model.event_types import Requested
from ..._model.permissions import person
from ..._model.values import dumps
from ...inbox._store import chain, names
from ...inbox._store.columns import fingerprint
from ...inbox._store.store import Store
from ...inbox._store.tables import IS_OPEN, calls, events, requests
from ...inbox._store.tenant_scope import TenantScope, unindexed
from . import as_reviewer

_BATCH = 500
_ASKERS = ("requested_by", "runs_as", "on_behalf_of")

c, e, r = calls.c, events.c, requests.c
_ASKED = select(r.call_id, e.skeleton).join_from(requests, events, e.seq == r.seq)
_JOB = select(c.thread_key).where(c.id == r.call_id).correlate(requests).scalar_subquery()
_IS_OPEN = select(c.id).where(c.id == r.call_id, IS_OPEN).correlate(requests).exists()


@dataclass
class Found:
    """A customer's calls, as far as they have not been erased without a trace.

    Attributes:
        by_job: Their ids for each job. Those that a worker may have in hand come first.
        threads: The graph's name and the id of each of their threads.
        names: All that the calls name the customer by, as names are compared.
        sealed: The ids of their requests whose names cannot be erased.
        others: The ids of the other requests of those threads.
        is_reviewer: Whether the record also has the customer's name where it cannot be erased.
    """

    by_job: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    threads: set[tuple[str, str]] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    sealed: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    is_reviewer: bool = False


def of_thread(store: Store, thread_id: str, scope: TenantScope) -> Found:
    """Spaces around the id count only if a thread has them."""
    with store.database.snapshot() as connection:
        for spelling in (thread_id, thread_id.strip()):
            theirs = r.thread_key == fingerprint(spelling), scope.where(unindexed(r.tenant))
            if ids := set(connection.scalars(select(r.call_id).where(*theirs))):
                break
        found = _found(connection, ids)
        of_calls = e.call_id.in_(select(r.call_id).where(*theirs))
        retries = e.call_id.is_(None) & e.request_id.in_(select(r.id).where(*theirs))
        found.is_reviewer = any(
            as_reviewer.is_named(connection, found.names, among, scope)
            for among in (of_calls, retries)
        )
    return found


def of_requester(store: Store, name: str, scope: TenantScope) -> Found:
    """No index has these names, so this reads every event."""
    wanted = person(name)
    ids = set()
    statement = _ASKED.where(scope.where(r.tenant), _may_name(wanted))
    with store.database.snapshot() as connection:
        with closing(connection.execute(statement.execution_options(yield_per=_BATCH))) as rows:
            for call_id, skeleton in rows:
                asked = chain.join(skeleton, None)
                askers = [person(cast(str | None, asked.get(each))) for each in _ASKERS]
                if wanted in askers and not names.are_erased(skeleton):
                    ids.add(call_id)
        found = _found(connection, ids)
        found.is_reviewer = as_reviewer.is_named(connection, [wanted], _may_name(wanted), scope)
        keys = {fingerprint(thread_id) for _, thread_id in found.threads}
        beside = select(r.id, r.call_id, r.graph, r.thread_id).order_by(r.seq)
        beside = beside.where(scope.where(unindexed(r.tenant)))
        for row in _rows(connection, beside, r.thread_key, keys):
            if row.call_id not in ids and (row.graph, row.thread_id) in found.threads:
                found.others.append(row.id)
    return found


def _may_name(wanted: str) -> ColumnElement[bool]:
    """A skeleton is ASCII. One with an escape may have the name in another spelling."""
    has_escape = e.skeleton.contains("\\u", autoescape=True)
    return or_(has_escape, func.lower(e.skeleton).contains(dumps(wanted)[1:-1], autoescape=True))


def _found(connection: Connection, call_ids: Collection[str]) -> Found:
    statement = _ASKED.add_columns(r.id, r.seq, r.graph, _JOB.label("job"), _IS_OPEN.label("open"))
    rows = [*_rows(connection, statement, r.call_id, call_ids)]
    found = Found()
    seen = set()
    for row in sorted(rows, key=lambda row: (not row.open, -row.seq)):
        asked = cast(Requested, chain.join(row.skeleton, None))
        found.threads.add((row.graph, asked["thread_id"]))
        found.names |= names.customers([asked])
        if names.are_sealed_in(row.skeleton):
            found.sealed.append(row.id)
        if row.call_id not in seen:
            seen.add(row.call_id)
            found.by_job.setdefault((row.graph, row.job), []).append(row.call_id)
    return found


def _rows(
    connection: Connection,
    statement: Select[Any],
    column: ColumnElement[str],
    among: Collection[str],
) -> Iterator[Any]:
    """A few values at a time, since a statement takes only so many."""
    values = iter(sorted(among))
    while some := [*islice(values, _BATCH)]:
        yield from connection.execute(statement.where(column.in_(some))).all()

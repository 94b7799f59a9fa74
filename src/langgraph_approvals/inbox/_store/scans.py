"""Reading more events than fit in memory. Each scan sees one moment."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeAlias

from sqlalchemy import Connection, RowMapping, Select, func, or_, select

from .._errors import InboxUnavailable
from .._streaming import Progress
from .audit_keys import retired_on_record
from .sealing import POSITION
from .store import Store
from .tables import RAW_EVENT, WITH_ABRIDGED, abridged, calls, events, head, requests, seal
from .tenant_scope import ALL_TENANTS, TenantScope

EventRow: TypeAlias = RowMapping
"""Columns of `events`, by name."""

_BATCH = 200
e = events.c
r = requests.c
_ENDS = select(
    head.c.seq,
    head.c.key_id,
    select(seal.c.seq).scalar_subquery(),
    select(seal.c.hash).scalar_subquery(),
)


@dataclass(frozen=True)
class Chain:
    """Every event in order, with `pruned`, `position` and `abridged`, and where they should end."""

    last_seq: int
    key_id: str | None
    sealed_seq: int
    sealed_hash: str
    retired_keys: frozenset[str]
    rows: Iterator[EventRow]


@contextmanager
def whole_chain(store: Store, progress: Progress | None) -> Iterator[Chain]:
    store.catch_up()
    copy = abridged.c.content.label("abridged")
    statement = select(*RAW_EVENT, POSITION, calls.c.pruned, copy).order_by(e.seq)
    statement = statement.outerjoin_from(WITH_ABRIDGED, calls, calls.c.id == e.call_id)
    _try_to_seal(store)
    with (
        store.database.snapshot() as connection,
        closing(streamed(connection, statement, progress)) as rows,
    ):
        last_seq, key_id, sealed_seq, sealed_hash = connection.execute(_ENDS).one()
        retired = retired_on_record(connection)
        yield Chain(last_seq, key_id, sealed_seq, sealed_hash, retired, rows)


@contextmanager
def in_order(
    store: Store,
    since: datetime | None,
    until: datetime | None,
    progress: Progress | None,
    scope: TenantScope = ALL_TENANTS,
) -> Iterator[Iterator[EventRow]]:
    """The events so far, with `thread_id`, and `is_sealed` for those that have their hash.

    The scope leaves out none of the inbox's own events, which name no request.
    """
    store.catch_up()
    with store.database.connect() as connection:
        last_seq = connection.execute(select(head.c.seq)).scalar_one()
    _try_to_seal(store)
    is_sealed = (e.seq <= select(seal.c.seq).scalar_subquery()).label("is_sealed")
    statement = select(events, r.thread_id, is_sealed).where(e.seq <= last_seq).order_by(e.seq)
    statement = statement.outerjoin_from(events, requests, r.id == e.request_id)
    if not scope.is_all:
        statement = statement.where(or_(e.request_id.is_(None), scope.where(r.tenant)))
    if since:
        # With `+ 0`, the planner finds the first of them by the index of the time.
        recent = events.alias().c
        first = select(func.min(recent.seq + 0)).where(recent.at >= since).scalar_subquery()
        statement = statement.where(e.at >= since, e.seq >= first)
    if until:
        statement = statement.where(e.at < until)
    with (
        store.database.snapshot() as connection,
        closing(streamed(connection, statement, progress)) as rows,
    ):
        yield rows


def _try_to_seal(store: Store) -> None:
    # A replica, or a role that may only read, cannot. If the database is down, the scan says so.
    with suppress(InboxUnavailable):
        store.sealer.now()


def streamed(
    connection: Connection, statement: Select[Any], progress: Progress | None = None
) -> Generator[EventRow, None, None]:
    total = done = 0
    if progress:
        counted = select(func.count()).select_from(statement.order_by(None).subquery())
        total = connection.execute(counted).scalar_one()
    with closing(connection.execute(statement.execution_options(yield_per=_BATCH))) as result:
        for rows in result.mappings().partitions():
            yield from rows
            done += len(rows)
            if progress:
                progress(done, total)

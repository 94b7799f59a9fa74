"""Who may write to a thread. A lease lapses by the database's clock, unless it is renewed.

A lapsed lease stays its holder's until somebody else takes it. So a holder that can still renew
knows that no other run has had the thread, however long it was away.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sqlalchemy import (
    BigInteger,
    Boolean,
    ClauseElement,
    Column,
    Connection,
    Table,
    Text,
    bindparam,
    delete,
    select,
    text,
    type_coerce,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite

from .columns import AnyText, DatabaseNow, Moment, fingerprint
from .database import Database
from .script import Script
from .tables import metadata

leases = Table(
    "approvals_leases",
    metadata,
    Column("graph", AnyText, primary_key=True),
    Column("thread_key", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("until", Moment, nullable=False),
)

_NOW = type_coerce(DatabaseNow(), BigInteger)
FROM_NOW = _NOW + bindparam("microseconds", type_=BigInteger)

NO_FLUSH = text("SET LOCAL synchronous_commit = off")

_c = leases.c
_HAS_LAPSED = (_c.until <= DatabaseNow()) & bindparam("take_over", type_=Boolean)
_TAKE = {
    is_postgres: new.on_conflict_do_update(
        index_elements=[_c.graph, _c.thread_key],
        set_={"holder": new.excluded.holder, "until": new.excluded.until},
        where=_HAS_LAPSED,
    ).returning(_c.holder)
    for is_postgres, new in (
        (True, postgresql.insert(leases).values(until=FROM_NOW)),
        (False, sqlite.insert(leases).values(until=FROM_NOW)),
    )
}
TAKE_IF_FREE = sqlite.insert(leases).values(until=FROM_NOW).on_conflict_do_nothing()
_RENEW = (
    update(leases)
    .where(_c.thread_key.in_(bindparam("threads", expanding=True)))
    .where(_c.holder.in_(bindparam("holders", expanding=True)))
    .values(until=FROM_NOW)
    .returning(_c.holder)
)
FREE = delete(leases).where(
    _c.graph == bindparam("g"), _c.thread_key == bindparam("t"), _c.holder == bindparam("h")
)
_FORGOTTEN = type_coerce(_c.until, BigInteger) < FROM_NOW
_A_DAY_AGO = {"microseconds": -86_400_000_000}


def lasting(seconds: float) -> dict[str, int]:
    """The value for `FROM_NOW`."""
    return {"microseconds": round(seconds * 1e6)}


def take(
    database: Database,
    graph: str,
    thread_id: str,
    holder: str,
    seconds: float,
    *,
    take_over: bool,
    durable: bool,
) -> bool:
    """False if the thread has a holder. With `take_over`, one whose lease lapsed does not count."""
    row = {"graph": graph, "thread_key": fingerprint(thread_id), "holder": holder}
    values = {**row, **lasting(seconds), "take_over": take_over}
    return bool(send(database, _TAKE[database.is_postgres], values, durable=durable))


def renew(database: Database, threads: Mapping[str, str], seconds: float) -> set[str]:
    """`threads` maps holders to their threads' ids. Returns the holders that still are."""
    values = {"holders": list(threads), "threads": [fingerprint(t) for t in threads.values()]}
    with bookkeeping(database) as connection:
        return set(connection.scalars(_RENEW, {**values, **lasting(seconds)}))


def free(database: Database, graph: str, thread_id: str, holder: str) -> None:
    send(database, FREE, {"g": graph, "t": fingerprint(thread_id), "h": holder}, durable=False)


def forget_old(database: Database) -> None:
    """Drop what dead holders left on threads that nobody has run since."""
    with database.connect() as connection:
        if connection.execute(select(_c.holder).where(_FORGOTTEN).limit(1), _A_DAY_AGO).all():
            connection.execute(delete(leases).where(_FORGOTTEN), _A_DAY_AGO)


@contextmanager
def bookkeeping(database: Database) -> Iterator[Connection]:
    """For one write that only matters while its process lives.

    With SQLite, a power cut ends that process too, so the write does not wait for the disk.
    """
    with database.connect() as connection:
        if database.is_postgres:
            yield connection
            return
        raw = connection.connection.driver_connection
        assert raw is not None
        try:
            raw.execute("PRAGMA synchronous=NORMAL")
            with database.begun(connection) as script:
                script.send()
                yield connection
        finally:
            raw.execute("PRAGMA synchronous=FULL")


def send(
    database: Database, statement: ClauseElement, values: Mapping[str, object], *, durable: bool
) -> list[tuple[object, ...]]:
    """One write of `bookkeeping`, in one round trip. Only PostgreSQL's can be `durable`."""
    with bookkeeping(database) as connection:
        script = Script(connection)
        if database.is_postgres and not durable:
            script.add(NO_FLUSH)
        script.add(statement, values)
        return script.send()

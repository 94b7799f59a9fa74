"""Going round the calls that wait, a few at a time, for the worker's sweep."""

from collections.abc import Collection

from sqlalchemy import bindparam, select, text

from . import reading
from .reading import StoredCall
from .store import Store
from .tables import calls, deciders, requests

c = calls.c
r = requests.c
_WAITING = (
    select(r.id, r.call_id, r.graph, r.mode, r.stuck)
    .where(
        r.id.in_(
            select(
                select(deciders.c.request_id)
                .where(deciders.c.request_id > bindparam("after"))
                .order_by(deciders.c.request_id)
                .limit(bindparam("most"))
                .subquery()
            )
        )
    )
    .order_by(r.id)
)


def undecided(
    store: Store, graphs: Collection[str], after: str, most: int
) -> tuple[list[tuple[StoredCall, str | None]], str]:
    """Calls that wait for a decision, going round by request id, each with its request's flag.

    Also returns the id to go on after.
    """
    flags: dict[str, str | None] = {}
    with store.database.connect() as connection:
        rows = list(connection.execute(_WAITING, {"after": after, "most": 10 * most}))
        if len(rows) < most:
            start = connection.execute(_WAITING, {"after": "", "most": 10 * most})
            rows += [row for row in start if row.id <= after]
        for row in rows:
            if len(flags) == most:
                break
            after = row.id
            if row.graph in graphs and row.mode != "outcome":
                flags[row.call_id] = row.stuck
        found = reading.load(connection, reading.BY_IDS, ids=list(flags)) if flags else {}
    return [(call, flags[call.id]) for call in found.values()], after


def held(
    store: Store, graphs: Collection[str], after: str, most: int
) -> tuple[list[tuple[StoredCall, str | None]], str]:
    """As `undecided`, for the calls that an emergency stop holds, going round by call id."""
    # As text, since SQLite uses a partial index only for the very words of its condition.
    theirs = select(c.id).where(text("held"), c.graph.in_(graphs))
    with store.database.connect() as connection:
        every = sorted(connection.scalars(theirs), key=lambda id: (id <= after, id))
        if not (ids := every[:most]):
            return [], after
        stuck = select(r.call_id, r.stuck).where(r.call_id.in_(ids), r.stuck.is_not(None))
        flags = {row.call_id: row.stuck for row in connection.execute(stuck)}
        found = reading.load(connection, reading.BY_IDS, ids=ids)
    return [(call, flags.get(call.id)) for call in found.values()], ids[-1]

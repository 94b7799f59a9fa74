"""Handing one tenant's notifications to one worker together, once a burst of them has ended."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, or_, select, update

from ... import _clock
from . import reading
from .columns import Moment, fingerprint
from .grant_tables import IS_SUSPENDED, grants
from .notification_kinds import SUSPENDED
from .outbox import next_attempt
from .outbox_tables import outbox, rate_limits, receivers
from .reading import StoredCall
from .tables import requests
from .writing import Store

QUIET = timedelta(seconds=1)
"""So long after the last notification, no more are expected."""

BURST, QUIET_IN_BURST = 5, timedelta(seconds=3)
"""From this many on, a longer gap is no end yet."""

LONGEST_WAIT = timedelta(seconds=30)

AT_ONCE, PACE = 6, timedelta(seconds=30)
"""A stream that is too slow for a burst gets so many rounds at once, and then one at this pace."""

LEASE = timedelta(seconds=15)
_MOST = 1_000

o, g, limits = outbox.c, grants.c, rate_limits.c
_NOW = bindparam("now", type_=Moment)
_ITS = o.receiver == bindparam("to")
_DUE = (
    select(o.tenant, o.digest, func.count(), func.min(o.created_at), func.max(o.created_at))
    .where(_ITS, o.due_at <= _NOW)
    .group_by(o.tenant, o.digest)
    .order_by(func.min(o.due_at))
)
_PACED = select(limits.method).where(
    limits.receiver == bindparam("to"), limits.until > bindparam("beyond", type_=Moment)
)
# What rests after a failure comes along, so that the end of an outage is one digest too.
_ITEMS = (
    select(o.id, o.kind, o.call_id, o.request_id, o.attempts, o.due_at, o.reached)
    .where(_ITS, o.due_at.is_not(None), or_(o.owner.is_(None), o.due_at <= _NOW))
    .where(o.tenant == bindparam("whose"))
    .order_by(o.due_at > _NOW, o.seq, o.kind)
    .limit(_MOST)
)
_SET = update(outbox).where(o.id == bindparam("item"), o.owner == bindparam("holder"))


@dataclass
class Item:
    """A notification in a digest.

    Attributes:
        attempts: This one included, unless it only came along.
        rests_until: If it only came along, when its own next attempt is due.
        reached: The fingerprints of the addresses that have it.
    """

    id: str
    kind: str
    call_id: str
    request_id: str
    attempts: int
    rests_until: datetime | None
    reached: set[str]


@dataclass(frozen=True)
class Digest:
    """Notifications of one tenant, leased together."""

    receiver: str
    tenant: str
    owner: str
    items: list[Item] = field(default_factory=list)


class Failure(NamedTuple):
    """Why an item has not reached everybody.

    Attributes:
        in_doubt: It may have arrived, so the same items go together the next time.
    """

    item: Item
    why: str
    final: bool
    in_doubt: bool


class Standing(NamedTuple):
    """What a digest is about, as it is now.

    Attributes:
        calls: By id.
        stuck: Why each request that is stuck is so.
        suspending: The samples whose grants are still suspended.
    """

    calls: dict[str, StoredCall]
    stuck: dict[str, str]
    suspending: set[str]


class _Ready(NamedTuple):
    tenant: str
    digest: str | None


def claim(store: Store, receiver: str) -> Digest | bool:
    """The next digest. If there is none, whether one is being gathered."""
    with store.database.connect() as connection:  # a look takes no lock
        if isinstance(ready := _ready(connection, receiver, _clock.now()), bool):
            return ready
    with store.database.transaction() as connection:
        _lock(connection, receiver)
        now = _clock.now()
        if isinstance(ready := _ready(connection, receiver, now), bool):
            return ready
        digest = Digest(receiver, ready.tenant, _clock.new_id())
        values = {"to": receiver, "now": now, "whose": ready.tenant}
        for row in connection.execute(_ITEMS.where(o.digest == ready.digest), values):
            rests_until = row.due_at if row.due_at > now else None
            attempts, reached = row.attempts + (not rests_until), set((row.reached or "").split())
            about = row.id, row.kind, row.call_id, row.request_id
            digest.items.append(Item(*about, attempts, rests_until, reached))
        lease = update(outbox).where(o.id.in_([item.id for item in digest.items]))
        connection.execute(
            lease.values(owner=digest.owner, digest=digest.owner, due_at=now + LEASE)
        )
    return digest


def _ready(connection: Connection, receiver: str, now: datetime) -> _Ready | bool:
    if not (due := connection.execute(_DUE, {"to": receiver, "now": now}).all()):
        return False
    beyond = now + (AT_ONCE - 1) * PACE
    paced = set(connection.scalars(_PACED, {"to": receiver, "beyond": beyond}))
    is_gathering = False
    for tenant, digest, count, first, last in due:
        if digest is None and _pace_name(tenant) in paced:
            continue
        quiet = QUIET if count < BURST else QUIET_IN_BURST
        if digest or now >= min(last + quiet, first + LONGEST_WAIT):
            return _Ready(tenant, digest)
        is_gathering = True
    return is_gathering


def renew(store: Store, digest: Digest) -> bool:
    """Extend the lease. False if another worker has taken over."""
    held = update(outbox).where(o.receiver == digest.receiver, o.owner == digest.owner)
    with store.database.connect() as connection:
        return bool(connection.execute(held.values(due_at=_clock.now() + LEASE)).rowcount)


def read(store: Store, digest: Digest) -> Standing:
    call_ids, r = list({item.call_id for item in digest.items}), requests.c
    samples = [item.request_id for item in digest.items if item.kind == SUSPENDED]
    suspending = select(g.suspended_by).where(IS_SUSPENDED, g.suspended_by.in_(samples))
    stuck = select(r.id, r.stuck).where(r.call_id.in_(call_ids), r.stuck.is_not(None))
    with store.database.connect() as connection:
        return Standing(
            reading.load(connection, reading.BY_IDS, ids=call_ids),
            {row.id: row.stuck for row in connection.execute(stuck)},
            set(connection.scalars(suspending)) if samples else set(),
        )


def note_reached(store: Store, digest: Digest, items: Iterable[Item]) -> None:
    """Store `reached`, so that neither a retry nor a crash sends these the same again."""
    rows = [
        {"item": item.id, "holder": digest.owner, "reached": " ".join(sorted(item.reached))}
        for item in items
    ]
    with store.database.transaction() as connection:
        connection.execute(_SET, rows)


def finish(
    store: Store, digest: Digest, failures: Collection[Failure], *, has_sent: bool
) -> set[str]:
    """Delete all items but those that failed. Returns the ids of those that are now dead."""
    now, jitter, rows = _clock.now(), _clock.fraction(), []
    for item, why, final, in_doubt in failures:
        due = None if final else item.rests_until or next_attempt(item.attempts, now, jitter)
        row = {"item": item.id, "holder": digest.owner, "owner": None, "error": why}
        together = digest.owner if in_doubt else None
        rows.append({**row, "due_at": due, "attempts": item.attempts, "digest": together})
    with store.database.transaction() as connection:
        _lock(connection, digest.receiver)
        if rows:
            connection.execute(_SET, rows)
        rest = delete(outbox).where(o.receiver == digest.receiver, o.owner == digest.owner)
        connection.execute(rest)
        if has_sent:
            _count_round(connection, digest, now)
    return {str(row["item"]) for row in rows if row["due_at"] is None}


def _count_round(connection: Connection, digest: Digest, now: datetime) -> None:
    """A leaky bucket: `until` is when it will be empty."""
    name = _pace_name(digest.tenant)
    its = delete(rate_limits).where(limits.receiver == digest.receiver, limits.method == name)
    until = max(connection.scalar(its.returning(limits.until)) or now, now) + PACE
    row = {"receiver": digest.receiver, "method": name, "until": until}
    connection.execute(insert(rate_limits).values(row))


def _pace_name(tenant: str) -> str:
    return f"digest {fingerprint(tenant)}"


def _lock(connection: Connection, receiver: str) -> None:
    """Shut out other workers, which would otherwise each take a part of one burst."""
    connection.execute(update(receivers).where(receivers.c.name == receiver).values(name=receiver))

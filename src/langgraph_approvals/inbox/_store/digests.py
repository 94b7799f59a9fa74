"""Digests: all of one tenant's notifications in one claim, once a burst of them has ended."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    delete,
    func,
    insert,
    or_,
    select,
    update,
)

from ... import _clock
from ..._caching import cached_property
from . import reading
from .columns import Moment, fingerprint
from .deliveries import COLUMNS, SET_CLAIMED, Claim, Failure, Notification, limit_of, lock_receiver
from .grant_tables import IS_SUSPENDED, grants
from .notification_kinds import SUSPENDED
from .outbox_tables import outbox, rate_limits
from .reading import StoredCall
from .store import Store
from .tables import requests

QUIET = timedelta(seconds=1)
"""So long after the last notification, no more are expected."""

BURST = 5
QUIET_IN_BURST = timedelta(seconds=3)
"""From this many on, a longer gap is no end yet."""

LONGEST_WAIT = timedelta(seconds=30)

AT_ONCE = 6
PACE = timedelta(seconds=30)
"""A stream that is too slow for a burst gets so many rounds at once, and then one at this pace."""

LEASE = timedelta(seconds=15)
_MOST = 1_000

o = outbox.c
g = grants.c
limits = rate_limits.c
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
    select(*COLUMNS, o.attempts, o.due_at, o.reached)
    .where(_ITS, o.due_at.is_not(None), or_(o.owner.is_(None), o.due_at <= _NOW))
    .where(o.tenant == bindparam("whose"))
    .order_by(o.due_at > _NOW, o.seq, o.kind)
    .limit(_MOST)
)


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


@dataclass
class Digest(Claim):
    """A claim whose attempt may be many mails long. So its lease is short, and is renewed."""

    has_sent: bool = False

    @property
    def renew_every(self) -> float:
        return LEASE.total_seconds() / 5

    def renew(self) -> bool:
        extended = update(outbox).where(*self._held).values(due_at=_clock.now() + LEASE)
        with self.store.database.connect() as connection:
            return bool(connection.execute(extended).rowcount)

    @cached_property
    def standing(self) -> Standing:
        """Read within the attempt, so that what cannot be read is a failure like any other."""
        r = requests.c
        call_ids = list({each.call_id for each in self.notifications})
        samples = [each.request_id for each in self.notifications if each.kind == SUSPENDED]
        suspending = select(g.suspended_by).where(IS_SUSPENDED, g.suspended_by.in_(samples))
        stuck = select(r.id, r.stuck).where(r.call_id.in_(call_ids), r.stuck.is_not(None))
        with self.store.database.connect() as connection:
            return Standing(
                reading.load(connection, reading.BY_IDS, ids=call_ids),
                {row.id: row.stuck for row in connection.execute(stuck)},
                set(connection.scalars(suspending)) if samples else set(),
            )

    def note_reached(self, sent: Iterable[Notification], addresses: Collection[str]) -> None:
        """Store who has these, by fingerprint, so that no retry and no crash sends them again."""
        if not addresses:
            return
        self.has_sent = True
        rows = []
        for each in sent:
            each.reached.update(addresses)
            reached = " ".join(sorted(each.reached))
            rows.append({"item": each.id, "holder": self.owner, "reached": reached})
        with self.store.database.transaction() as connection:
            connection.execute(SET_CLAIMED, rows)

    def finish(self, failures: Collection[Failure]) -> set[str]:
        with self.store.database.transaction() as connection:
            lock_receiver(connection, self.receiver)
            dead = self._hand_back(connection, failures)
            connection.execute(delete(outbox).where(*self._held))
            if self.has_sent:
                self._count_round(connection)
        return dead

    @property
    def _held(self) -> tuple[ColumnElement[bool], ...]:
        return o.receiver == self.receiver, o.owner == self.owner

    def _count_round(self, connection: Connection) -> None:
        """A leaky bucket: `until` is when it will be empty."""
        now = _clock.now()
        name = _pace_name(self.tenant)
        its = delete(rate_limits).where(limit_of(self.receiver, name))
        until = max(connection.scalar(its.returning(limits.until)) or now, now) + PACE
        row = {"receiver": self.receiver, "method": name, "until": until}
        connection.execute(insert(rate_limits).values(row))


class Gathering:
    """No digest is ready, but a burst is under way. Look again soon."""


class _Ready(NamedTuple):
    """`earlier` names a digest that may have arrived, and so goes again as it was."""

    tenant: str
    earlier: str | None


def claim(store: Store, receiver: str) -> Digest | Gathering | None:
    """The receiver's next digest."""
    with store.database.connect() as connection:  # a look takes no lock
        ready = _ready(connection, receiver, _clock.now())
    if not isinstance(ready, _Ready):
        return ready
    with store.database.transaction() as connection:
        lock_receiver(connection, receiver)  # or each worker would take a part of one burst
        now = _clock.now()
        ready = _ready(connection, receiver, now)
        if not isinstance(ready, _Ready):
            return ready
        values = {"to": receiver, "now": now, "whose": ready.tenant}
        rows = connection.execute(_ITEMS.where(o.digest == ready.earlier), values).all()
        owner = _clock.new_id()
        lease = update(outbox).where(o.id.in_([row.id for row in rows]))
        connection.execute(lease.values(owner=owner, digest=owner, due_at=now + LEASE))
    return Digest(store, receiver, ready.tenant, owner, [_notification(row, now) for row in rows])


def _ready(connection: Connection, receiver: str, now: datetime) -> _Ready | Gathering | None:
    if not (due := connection.execute(_DUE, {"to": receiver, "now": now}).all()):
        return None
    beyond = now + (AT_ONCE - 1) * PACE
    paced = set(connection.scalars(_PACED, {"to": receiver, "beyond": beyond}))
    gathering = None
    for tenant, earlier, count, first, last in due:
        if earlier is None and _pace_name(tenant) in paced:
            continue
        quiet = QUIET if count < BURST else QUIET_IN_BURST
        if earlier or now >= min(last + quiet, first + LONGEST_WAIT):
            return _Ready(tenant, earlier)
        gathering = Gathering()
    return gathering


def _notification(row: Sequence[Any], now: datetime) -> Notification:
    *columns, due_at, addresses = row
    found = Notification(*columns)
    found.reached.update((addresses or "").split())
    if due_at > now:
        return replace(found, rests_until=due_at)
    return replace(found, attempts=found.attempts + 1)


def _pace_name(tenant: str) -> str:
    return f"digest {fingerprint(tenant)}"

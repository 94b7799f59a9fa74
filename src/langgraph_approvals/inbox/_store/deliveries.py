"""Handing the outbox's notifications to one worker at a time, and trying them again.

A worker *claims* notifications, which leases their rows. It makes one attempt, and *finishes* the
claim: what was delivered is deleted, and the rest is due again later or becomes a dead letter. If
the worker dies, its lease lapses. A claim is one notification, or a whole digest (`digests`).
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    delete,
    insert,
    or_,
    select,
    tuple_,
    update,
)

from ... import _clock
from . import reading
from .notification_kinds import CHANGED
from .outbox_tables import outbox, rate_limits, receivers
from .reading import StoredCall
from .store import Store
from .tables import calls, events

WAITS = (1, 5, 30, 120, 600, 1800, 3600, 7200, 14_400, 28_800, 28_800)
"""Seconds between attempts: about a day in all. Each is cut by a random part of `JITTER`."""

JITTER = 0.25

_LEASE = timedelta(minutes=2)  # well over the longest attempt

o = outbox.c
_other = outbox.alias("other").c
COLUMNS = (o.id, o.receiver, o.kind, o.seq, o.call_id, o.request_id, o.tenant, o.created_at)
"""The fields of a `Notification` up to `attempts`."""
SET_CLAIMED = update(outbox).where(o.id == bindparam("item"), o.owner == bindparam("holder"))
_RESTING = select(receivers.c.name).where(
    receivers.c.name == bindparam("to"),
    (receivers.c.rests_until > bindparam("now")) | receivers.c.disabled_at.is_not(None),
)
# A call's notifications go one at a time, in order. Where one event gives two, the alphabet has
# them right: `decided` or `expired`, then `finished`. A message that shows a request as it stands
# waits for no other request's.
_AHEAD = select(_other.id).where(
    _other.call_id == o.call_id,
    _other.receiver == o.receiver,
    (o.kind != CHANGED) | (_other.request_id == o.request_id),
    _other.due_at.is_not(None),
    or_(
        tuple_(_other.seq, _other.kind) < tuple_(o.seq, o.kind),
        _other.owner.is_not(None) & (_other.due_at > bindparam("now")),
    ),
)
_NEXT = (
    select(o.id)
    .where(o.receiver == bindparam("to"), o.due_at <= bindparam("now"))
    .where(~_RESTING.exists(), ~_AHEAD.exists())
    .order_by(o.due_at)
    .limit(1)
)
_UP_TO = reading.calls_where(calls.c.id == bindparam("id"), events.c.seq <= bindparam("seq"))
_CLAIM = (
    update(outbox)
    .where(o.id == _NEXT.with_for_update(skip_locked=True).correlate(None).scalar_subquery())
    .values(attempts=o.attempts + 1)
    .returning(*COLUMNS, o.attempts)
)


@dataclass(frozen=True)
class Notification:
    """A claimed row of the outbox.

    Attributes:
        attempts: This one included, unless it only came along with a digest.
        rests_until: If it only came along, when its own next attempt is due.
        reached: In a digest, the fingerprints of the addresses that have it.
    """

    id: str
    receiver: str
    kind: str
    seq: int
    call_id: str
    request_id: str
    tenant: str
    created_at: datetime
    attempts: int
    rests_until: datetime | None = None
    reached: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Failure:
    """Why a notification has not reached everybody. The fields are those of `Undelivered`."""

    notification: Notification
    why: str
    final: bool = False
    in_doubt: bool = False
    retry_after: float | None = None
    method: str | None = None
    disables: bool = False


@dataclass
class Claim:
    """Notifications of one receiver and one tenant, leased for one attempt.

    Attributes:
        owner: The random id that their rows have while the lease lasts.
    """

    store: Store
    receiver: str
    tenant: str
    owner: str
    notifications: list[Notification]

    @property
    def renew_every(self) -> float | None:
        """Seconds between calls of `renew`. None if the lease outlasts any attempt."""
        return None

    def renew(self) -> bool:
        """Extend the lease. False if another worker has taken over."""
        return True

    def finish(self, failures: Collection[Failure]) -> set[str]:
        """Record how the attempt went. Returns the ids of the new dead letters."""
        if failures:
            with self.store.database.transaction() as connection:
                return self._hand_back(connection, failures)
        # Whoever holds it by now: a worker that took over need not try it again.
        with self.store.database.connect() as connection:
            for each in self.notifications:
                connection.execute(delete(outbox).where(o.id == each.id))
        return set()

    def put_off(self, until: datetime) -> None:
        """Hand the notifications back untried, so that this counts as no attempt."""
        untried = {"holder": self.owner, "owner": None, "due_at": until}
        with self.store.database.connect() as connection:
            for each in self.notifications:
                row = {**untried, "item": each.id, "attempts": each.attempts - 1}
                connection.execute(SET_CLAIMED, row)

    def _hand_back(self, connection: Connection, failures: Collection[Failure]) -> set[str]:
        now = _clock.now()
        chance = _clock.fraction()  # one for all, so that they come due together
        rows = []
        dead = set()
        for failure in failures:
            _heed_receiver(connection, failure, now)
            due = _due_again(failure, now, chance)
            if due is None:
                dead.add(failure.notification.id)
            rows.append(
                {
                    "item": failure.notification.id,
                    "holder": self.owner,
                    "owner": None,
                    "error": failure.why,
                    "due_at": due,
                    "attempts": failure.notification.attempts,
                    # What may have arrived goes out in the same company the next time.
                    "digest": self.owner if failure.in_doubt else None,
                }
            )
        if rows:
            connection.execute(SET_CLAIMED, rows)
        return dead


def claim_next(store: Store, receiver: str) -> Claim | None:
    """The receiver's next notification, alone."""
    now = _clock.now()
    values = {"to": receiver, "now": now}
    with store.database.connect() as connection:
        # On SQLite even an UPDATE that finds nothing waits for, and holds up, other writers.
        if not connection.execute(_NEXT, values).all():
            return None
        owner = _clock.new_id()
        rows = connection.execute(_CLAIM, {**values, "owner": owner, "due_at": now + _LEASE}).all()
    if not rows:
        return None
    notification = Notification(*rows[0])
    return Claim(store, receiver, notification.tenant, owner, [notification])


def call_then(store: Store, about: Notification) -> StoredCall:
    """The call as it stood at the notification's event."""
    with store.database.connect() as connection:
        return reading.load(connection, _UP_TO, id=about.call_id, seq=about.seq)[about.call_id]


def limited_until(store: Store, about: Notification, method: str) -> datetime | None:
    """When the receiver takes calls of this method again, unless it does now."""
    until = rate_limits.c.until
    with store.database.connect() as connection:
        found: datetime | None = connection.scalar(
            select(until).where(limit_of(about.receiver, method), until > _clock.now())
        )
    return found


def limit_of(receiver: str, method: str) -> ColumnElement[bool]:
    return (rate_limits.c.receiver == receiver) & (rate_limits.c.method == method)


def lock_receiver(connection: Connection, receiver: str) -> None:
    """Shut out the receiver's other workers until the transaction ends."""
    connection.execute(update(receivers).where(receivers.c.name == receiver).values(name=receiver))


def next_attempt(attempts: int, now: datetime, chance: float) -> datetime | None:
    """None after the last. `chance` is a random number from 0 to 1."""
    if attempts > len(WAITS):
        return None
    return now + timedelta(seconds=WAITS[attempts - 1] * (1 - JITTER * chance))


def _due_again(failure: Failure, now: datetime, chance: float) -> datetime | None:
    """None makes it a dead letter."""
    if failure.final:
        return None
    notification = failure.notification
    due = notification.rests_until or next_attempt(notification.attempts, now, chance)
    if due and failure.retry_after:
        return max(due, now + timedelta(seconds=failure.retry_after))
    return due


def _heed_receiver(connection: Connection, failure: Failure, now: datetime) -> None:
    """Disable the receiver, or let it or one of its methods rest, if it has asked for that."""
    name = failure.notification.receiver
    its = update(receivers).where(receivers.c.name == name)
    until = now + timedelta(seconds=failure.retry_after or 0)
    if failure.disables:
        connection.execute(its.values(disabled_at=now))
    elif failure.retry_after and failure.method:
        lock_receiver(connection, name)
        connection.execute(delete(rate_limits).where(limit_of(name, failure.method)))
        row = {"receiver": name, "method": failure.method, "until": until}
        connection.execute(insert(rate_limits).values(row))
    elif failure.retry_after:
        connection.execute(its.values(rests_until=until))

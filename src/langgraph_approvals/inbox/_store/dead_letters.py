"""What an operator sees of the outbox, and does about it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import (
    ColumnElement,
    Connection,
    case,
    delete,
    exists,
    func,
    literal,
    select,
    true,
    update,
)

from ... import _clock
from ..._model.errors import ApprovalError
from ..._model.tenants import EVERY_TENANT
from ..._model.text import clipped, shown
from .outbox import NAME, NOBODY, hand_over
from .outbox_tables import messages, outbox, rate_limits, receivers, tenant_word
from .store import Store
from .tables import NO_TENANT
from .tenant_scope import ALL_TENANTS, TenantScope

o = outbox.c
_LATE = timedelta(minutes=15)


@dataclass(frozen=True)
class DeadLetter:
    """A notification that is no longer tried.

    If the inbox has receivers and none covers a request's tenant, the letter is to `(nobody)`. Add
    the tenant to a receiver, and retry it.
    """

    id: str
    receiver: str
    kind: str
    request_id: str
    created_at: datetime
    attempts: int
    error: str


@dataclass(frozen=True)
class ReceiverBacklog:
    """A receiver, and what it has yet to get.

    `oldest` is of those that wait. `disabled_at` is when it answered 410 Gone: it is sent nothing
    until its dead letters are retried.
    """

    receiver: str
    waiting: int
    dead: int
    oldest: datetime | None
    disabled_at: datetime | None = None


def dead_letters(
    store: Store, *, receiver: str | None = None, limit: int = 100, scope: TenantScope = ALL_TENANTS
) -> list[DeadLetter]:
    """Oldest first."""
    columns = (o.id, o.receiver, o.kind, o.request_id, o.created_at, o.attempts, o.error)
    query = (
        select(*columns).where(*_dead(None, receiver, scope)).order_by(o.seq, o.kind, o.receiver)
    )
    with store.database.connect() as connection:
        return [DeadLetter(*row) for row in connection.execute(query.limit(limit)).all()]


def backlogs(store: Store, scope: TenantScope = ALL_TENANTS) -> list[ReceiverBacklog]:
    name = receivers.c.name
    waiting = func.count(o.due_at)
    oldest = func.min(case((o.due_at.is_not(None), o.created_at)))
    query = select(name, waiting, func.count(o.id) - waiting, oldest, receivers.c.disabled_at)
    theirs = (o.receiver == name) & scope.where(o.tenant)
    query = (
        query.where(_is_seen(scope))
        .outerjoin_from(receivers, outbox, theirs)
        .group_by(name, receivers.c.disabled_at)
    )
    unheard = select(func.count()).where(*_dead(None, NOBODY, scope))
    with store.database.connect() as connection:
        found = [ReceiverBacklog(*row) for row in connection.execute(query.order_by(name)).all()]
        if count := connection.scalar(unheard):
            found.append(ReceiverBacklog(NOBODY, 0, count, None))
    return found


def in_trouble(connection: Connection, scope: TenantScope = ALL_TENANTS) -> list[str]:
    """The receivers that are disabled, or have dead letters or notifications well past due."""
    name = receivers.c.name
    theirs = exists().where(o.receiver == name, scope.where(o.tenant))
    dead = theirs.where(o.due_at.is_(None))
    late = theirs.where(o.due_at < _clock.now() - _LATE)
    disabled = receivers.c.disabled_at.is_not(None) & _is_seen(scope)
    nobody = select(literal(NOBODY)).where(exists().where(*_dead(None, NOBODY, scope)))
    return list(connection.scalars(select(name).where(disabled | dead | late).union_all(nobody)))


def retry(
    store: Store,
    ids: Collection[str] | None = None,
    *,
    receiver: str | None = None,
    by: str | None = None,
    scope: TenantScope = ALL_TENANTS,
) -> int:
    """Give these dead letters, or all, a fresh round of attempts, and enable their receivers.

    Returns how many.
    """
    dead = _dead(ids, receiver, scope)
    name = receivers.c.name
    chosen = select(name).where(receivers.c.disabled_at.is_not(None), _is_seen(scope))
    if ids is not None:
        chosen = chosen.where(name.in_(select(o.receiver).where(*dead)))
    elif receiver is not None:  # its dead letter may have been dropped
        chosen = chosen.where(name == (receiver if NAME.fullmatch(receiver) else ""))
    with store.writing() as writer:
        execute = writer.connection.execute
        enabled = list(writer.connection.scalars(chosen))
        execute(update(receivers).where(name.in_(enabled)).values(disabled_at=None))
        again = update(outbox).where(*dead, o.receiver != NOBODY)
        count = execute(again.values(due_at=_clock.now(), attempts=0)).rowcount
        count += hand_over(writer.connection, *dead)
        if count or enabled:
            writer.concerns(*(scope.stored or [EVERY_TENANT]))
            writer.note("notifications_retried", count=count, by=by)
    return count


def drop(
    store: Store,
    ids: Collection[str] | None = None,
    *,
    receiver: str | None = None,
    by: str | None = None,
    scope: TenantScope = ALL_TENANTS,
) -> int:
    """Delete these dead letters, or all. Returns how many."""
    gone = delete(outbox).where(*_dead(ids, receiver, scope))
    with store.writing() as writer:
        if count := writer.connection.execute(gone).rowcount:
            writer.concerns(*(scope.stored or [EVERY_TENANT]))
            writer.note("notifications_dropped", count=count, by=by)
    return count


def forget(store: Store, receiver: str, *, by: str | None = None) -> int:
    """Stop writing notifications for a receiver. Returns how many it will now never get."""
    with store.writing() as writer:
        execute = writer.connection.execute
        known = delete(receivers).where(receivers.c.name == receiver)
        if not NAME.fullmatch(receiver) or not execute(known).rowcount:
            raise ApprovalError(
                f"The inbox has no receiver {shown(clipped(receiver, 80))}. "
                "`approvals notifications list` shows those that it has."
            )
        execute(delete(messages).where(messages.c.receiver == receiver))
        execute(delete(rate_limits).where(rate_limits.c.receiver == receiver))
        count = execute(delete(outbox).where(o.receiver == receiver)).rowcount
        writer.concerns(EVERY_TENANT)
        writer.note("receiver_forgotten", receiver=receiver, count=count, by=by)
    return count


def _is_seen(scope: TenantScope) -> ColumnElement[bool]:
    """Of a receiver. Its name may be a tenant's, so it shows only to those whose news it has."""
    if scope.is_all:
        return true()
    rows = outbox.alias().c
    has_theirs = exists().where(rows.receiver == receivers.c.name, scope.where(rows.tenant))
    if not scope.covers(None):
        return has_theirs
    told_of = receivers.c.tenants
    return has_theirs | (told_of == EVERY_TENANT) | told_of.contains(tenant_word(NO_TENANT))


def _dead(
    ids: Collection[str] | None, receiver: str | None, scope: TenantScope = ALL_TENANTS
) -> list[ColumnElement[bool]]:
    # What cannot be a name or an id matches nothing, and may be text that a driver refuses.
    conditions: list[ColumnElement[bool]] = [o.due_at.is_(None), scope.where(o.tenant)]
    if ids is not None:
        conditions.append(o.id.in_([each for each in ids if NAME.fullmatch(each)]))
    if receiver is not None:
        is_name = receiver == NOBODY or NAME.fullmatch(receiver)
        conditions.append(o.receiver == (receiver if is_name else ""))
    return conditions

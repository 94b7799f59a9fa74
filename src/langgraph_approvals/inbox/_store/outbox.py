"""Writing notifications with their events. `deliveries` hands them to workers."""

import logging
import re
from collections.abc import Collection, Mapping
from datetime import timedelta

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    bindparam,
    delete,
    insert,
    or_,
    select,
    update,
)

from ... import _clock
from .notification_kinds import CHANGED, STUCK, SUSPENDED, news
from .outbox_tables import COVERS, messages, outbox, receivers, tenant_word, tenant_words
from .store import Store
from .tables import LAST_SEQ, NO_TENANT, requests
from .tenant_scope import TenantScope
from .writing import Appended, Writer

logger = logging.getLogger("langgraph_approvals")

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
"""What the name of a receiver, and the id of a notification, look like."""

_ABANDONED = timedelta(days=7)

o = outbox.c
_RECEIVERS = select(receivers.c.name, receivers.c.kinds, receivers.c.tenants)
_ADD = insert(outbox).inline().values(seq=LAST_SEQ - bindparam("back", type_=BigInteger))
_DISABLED = select(receivers.c.name).where(receivers.c.disabled_at.is_not(None))

NOBODY = "(nobody)"
"""In place of a receiver's name, for a request whose tenant no receiver covers.

No receiver may be sent it, since each is meant for other tenants. So it becomes a dead letter to
`NOBODY`, which an operator sees, and which a retry hands to the receivers that cover it by then.
"""

_UNCOVERED = (
    'No receiver covers this request\'s tenant, so nobody was told. Add the tenant, or "*", to '
    "the tenants= of a receiver. One without tenants= covers only the requests that have none."
)

_DROP_ONCE_ANSWERED = delete(outbox).where(
    o.call_id == bindparam("call"),
    o.receiver == NOBODY,
    o.request_id == bindparam("request"),
    o.kind == "requested",
)
_COVERING = select(receivers.c.name, receivers.c.kinds).where(COVERS)


def register(store: Store, wanted: Mapping[str, tuple[Collection[str], TenantScope]]) -> None:
    """Put receivers on record, with their kinds and tenants. Those of other processes stay."""
    rows = {
        (name, " ".join(sorted(kinds)), tenant_words(tenants))
        for name, (kinds, tenants) in wanted.items()
    }
    with store.database.connect() as connection:
        if rows <= {tuple(row) for row in connection.execute(_RECEIVERS).all()}:
            return
    with store.writing() as writer:
        execute = writer.connection.execute
        for name, kinds, tenants in sorted(rows):
            row = {"kinds": kinds, "tenants": tenants}
            known = update(receivers).where(receivers.c.name == name).values(row)
            if not execute(known).rowcount:
                execute(insert(receivers).values(name=name, **row))


def write(writer: Writer, appended: Appended) -> None:
    """Add an append's notifications, within its transaction."""
    if not appended.receivers and not appended.is_uncovered:
        return
    call = appended.call
    common = _new_row(call.id, call.state.tenant or NO_TENANT)
    for index, kind, request_id in news(call.state, appended.events):
        row = {**common, "kind": kind, "request_id": request_id}
        row["back"] = len(appended.events) - 1 - index
        if kind in ("decided", "finished"):
            writer.defer(_DROP_ONCE_ANSWERED, {"call": call.id, "request": request_id})
        if appended.is_uncovered and kind in ("requested", "attention", SUSPENDED):
            _write_to_nobody(writer, row)
        for name, kinds in appended.receivers.items():
            if ("attention" if kind == SUSPENDED else kind) in kinds:
                writer.defer(_ADD, {**row, "id": f"msg_{_clock.new_id()}", "receiver": name})


def write_stuck(writer: Writer, request_ids: Collection[str]) -> None:
    """Add the notifications of those that are not stuck yet, before they are flagged."""
    execute = writer.connection.execute
    r = requests.c
    fresh = select(r.id, r.call_id, r.tenant).where(r.id.in_(request_ids), r.stuck.is_(None))
    for request_id, call_id, tenant in execute(fresh).all():
        row = {**_new_row(call_id, tenant), "kind": STUCK, "request_id": request_id, "back": 0}
        covering = execute(_RECEIVERS.where(COVERS), {"tenant_word": tenant_word(tenant)}).all()
        if not covering and execute(_RECEIVERS.limit(1)).all():
            _write_to_nobody(writer, row)
        for name, kinds, _ in covering:
            if "attention" in kinds.split():
                writer.defer(_ADD, {**row, "id": f"msg_{_clock.new_id()}", "receiver": name})


def _write_to_nobody(writer: Writer, row: Mapping[str, object]) -> None:
    dead = {"receiver": NOBODY, "due_at": None, "error": _UNCOVERED}
    writer.defer(_ADD, {**row, **dead, "id": f"msg_{_clock.new_id()}"})
    logger.warning("Request %s: %s", row["request_id"], _UNCOVERED)


def _new_row(call_id: str, tenant: str) -> dict[str, object]:
    now = _clock.now()
    return {"call_id": call_id, "tenant": tenant, "created_at": now, "due_at": now, "attempts": 0}


def prune(connection: Connection, call_ids: Collection[str]) -> None:
    """Drop these calls' dead letters, and what no worker is taking. The rest is still sent."""
    given_up = or_(o.due_at.is_(None), o.due_at < _clock.now() - _ABANDONED)
    given_up &= o.receiver.not_in(_DISABLED)  # an operator has yet to enable or forget it
    connection.execute(delete(outbox).where(o.call_id.in_(call_ids), given_up))
    theirs = o.call_id.in_(call_ids)
    m = messages.c
    needed = m.call_id.in_(select(o.call_id).where(theirs))
    connection.execute(delete(messages).where(m.call_id.in_(call_ids), ~needed))


def hand_over(connection: Connection, *chosen: ColumnElement[bool]) -> int:
    """Give these dead letters to the receivers that cover them now. Returns how many have any."""
    count = 0
    for letter in connection.execute(select(outbox).where(o.receiver == NOBODY, *chosen)).all():
        covering = connection.execute(_COVERING, {"tenant_word": tenant_word(letter.tenant)}).all()
        for name, kinds in covering:
            if kind := _kind_for(letter.kind, kinds.split()):
                row = {column.key: letter._mapping[column] for column in outbox.c}
                row.update(id=f"msg_{_clock.new_id()}", receiver=name, kind=kind)
                row.update(due_at=_clock.now(), error=None)
                connection.execute(insert(outbox).values(row))
        if covering:
            connection.execute(delete(outbox).where(o.id == letter.id))
            count += 1
    return count


def _kind_for(kind: str, taken: list[str]) -> str | None:
    if CHANGED in taken:
        return CHANGED if kind == "requested" else None
    subscription = "requested" if kind == "requested" else "attention"
    return kind if subscription in taken else None

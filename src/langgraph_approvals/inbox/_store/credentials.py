"""Reviewers and their credentials: tokens, sign-in links and sessions."""

import hashlib
import json
import secrets
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, select, update

from ... import _clock
from ..._model.errors import ApprovalError
from ..._model.text import clipped, shown
from ..._model.values import dumps
from .lost_rights import LostRights
from .reviewer_tables import keys, labels, reviewers, sessions
from .same_person import key_of
from .store import Store

_IS_READ_ONLY = select(reviewers.c.read_only).where(reviewers.c.person == bindparam("whose"))


class StoredReviewer(NamedTuple):
    name: str
    roles: list[str]
    added_at: datetime
    token_hash: str
    tenants: list[str]
    subject: str | None
    read_only: bool


def add(
    store: Store,
    name: str,
    roles: Collection[str],
    by: str | None,
    tenants: Collection[str] = (),
    read_only: bool = False,
) -> str:
    """Returns the token."""
    token = _new_secret("apr")
    with store.writing() as writer:
        if taken := _one(writer.connection, _called(name)):
            raise ApprovalError(
                f"There is already a reviewer named {shown(taken.name)}. For other roles or "
                "tenants, use `approvals reviewers update`. For a new token, revoke that reviewer "
                "and add them again."
            )
        row = {"person": key_of(name), "name": name, **rights_row(roles, tenants, read_only)}
        writer.connection.execute(
            insert(reviewers).values(**row, token_hash=_hash(token), created_at=_clock.now())
        )
        writer.connection.execute(delete(labels).where(labels.c.person == row["person"]))
        writer.note("reviewer_added", name=name, **rights_noted(roles, tenants, read_only), by=by)
    return token


def change(
    store: Store,
    name: str,
    by: str | None,
    *,
    roles: Collection[str] | None,
    tenants: Collection[str] | None,
    read_only: bool | None,
) -> StoredReviewer:
    """What is None stays as it is. Each token and session is looked up in this row at each use."""
    with store.writing() as writer:
        known = named(writer.connection, name)
        if known.subject:
            raise ApprovalError(
                f"{shown(known.name)} signs in through single sign-on, and their next sign-in "
                "would undo this. Nothing was changed. Change their rights at the provider. To "
                "make that count at once, end their sessions with `approvals reviewers revoke`."
            )
        roles = known.roles if roles is None else list(roles)
        tenants = known.tenants if tenants is None else list(tenants)
        read_only = known.read_only if read_only is None else read_only
        if (roles, tenants, read_only) == (known.roles, known.tenants, known.read_only):
            return known
        row = rights_row(roles, tenants, read_only)
        writer.connection.execute(update(reviewers).where(_called(name)), row)
        noted = rights_noted(roles, tenants, read_only)
        writer.note("reviewer_changed", name=known.name, **noted, by=by)
        lost = LostRights.between(known.roles, roles, known.tenants, tenants)
        for part in store.parts:
            if read_only:
                part.reviewer_revoked(writer, known.name, by)
            elif lost:
                part.reviewer_narrowed(writer, known.name, lost, by)
        return named(writer.connection, name)


def rights_row(
    roles: Collection[str], tenants: Collection[str], read_only: bool
) -> dict[str, object]:
    return {"roles": dumps(list(roles)), "tenants": dumps(list(tenants)), "read_only": read_only}


def rights_noted(
    roles: Collection[str], tenants: Collection[str], read_only: bool
) -> dict[str, object]:
    """As the record has them."""
    return {"roles": list(roles), "tenants": list(tenants) or None, "read_only": read_only or None}


def revoke(store: Store, name: str, by: str | None) -> StoredReviewer:
    with store.writing() as writer:
        execute = writer.connection.execute
        found = named(writer.connection, name)
        execute(delete(sessions).where(sessions.c.token_hash == found.token_hash))
        execute(delete(reviewers).where(_called(name)))
        writer.note("reviewer_revoked", name=found.name, tenants=found.tenants or None, by=by)
        for part in store.parts:
            part.reviewer_revoked(writer, found.name, by)
    return found


def listed(store: Store) -> list[StoredReviewer]:
    with store.database.connect() as connection:
        return matching(connection)


def by_name(store: Store, name: str) -> StoredReviewer | None:
    return _lookup(store, _called(name))


def is_read_only(store: Store, name: str) -> bool:
    with store.database.connect() as connection:
        return bool(connection.scalar(_IS_READ_ONLY, {"whose": key_of(name)}))


def by_token(store: Store, token: str) -> StoredReviewer | None:
    return _lookup(store, reviewers.c.token_hash == _hash(token))


def by_session(store: Store, session: str) -> StoredReviewer | None:
    owner = select(sessions.c.token_hash).where(*_live("session", session)).scalar_subquery()
    return _lookup(store, reviewers.c.token_hash == owner)


def new_link(store: Store, name: str, life: timedelta) -> str:
    """The secret of a sign-in link, which works once."""
    with store.database.transaction() as connection:
        if (found := named(connection, name)).subject:
            raise ApprovalError(
                f"{shown(found.name)} signs in through single sign-on, which a link would bypass. "
                "Send them the page's own address."
            )
        return issue(connection, "link", found.token_hash, life)


def start_session(store: Store, secret: str, life: timedelta) -> tuple[StoredReviewer, str] | None:
    link = _live("link", secret)
    with store.database.connect() as connection:
        # Read first, so that a wrong guess takes no write lock.
        owner = connection.scalar(select(sessions.c.token_hash).where(*link))
        found = _one(connection, reviewers.c.token_hash == (owner or _hash(secret)))
    if found is None:
        return None
    with store.database.transaction() as connection:
        if owner and not connection.execute(delete(sessions).where(*link)).rowcount:
            return None
        return found, issue(connection, "session", found.token_hash, life)


def end_session(store: Store, session: str) -> None:
    with store.database.transaction() as connection:
        connection.execute(delete(sessions).where(sessions.c.hash == _hash(session)))


def csrf_key(store: Store) -> bytes:
    with store.database.connect() as connection:
        stored = connection.execute(select(keys.c.secret).where(keys.c.purpose == "csrf"))
        return bytes.fromhex(stored.scalar_one())


def issue(connection: Connection, kind: str, token_hash: str, life: timedelta) -> str:
    now = _clock.now()
    secret = _new_secret(kind)
    connection.execute(delete(sessions).where(sessions.c.expires_at < now))
    connection.execute(
        insert(sessions).values(
            hash=_hash(secret), kind=kind, token_hash=token_hash, expires_at=now + life
        )
    )
    return secret


def _live(kind: str, secret: str) -> tuple[ColumnElement[bool], ...]:
    s = sessions.c
    return s.hash == _hash(secret), s.kind == kind, s.expires_at > _clock.now()


def _called(name: str) -> ColumnElement[bool]:
    if not isinstance(name, str):
        raise TypeError("Give the reviewer's name, which is a string: reviewer.name.")
    return reviewers.c.person == key_of(name)


def matching(connection: Connection, *conditions: ColumnElement[bool]) -> list[StoredReviewer]:
    return [
        StoredReviewer(
            row.name,
            json.loads(row.roles),
            row.created_at,
            row.token_hash,
            json.loads(row.tenants),
            row.subject,
            row.read_only,
        )
        for row in connection.execute(select(reviewers).where(*conditions)).all()
    ]


def _one(connection: Connection, condition: ColumnElement[bool]) -> StoredReviewer | None:
    return next(iter(matching(connection, condition)), None)


def _lookup(store: Store, condition: ColumnElement[bool]) -> StoredReviewer | None:
    with store.database.connect() as connection:
        return _one(connection, condition)


def named(connection: Connection, name: str) -> StoredReviewer:
    if (found := _one(connection, _called(name))) is None:
        raise ApprovalError(
            f"There is no reviewer named {shown(clipped(name, 80))}. `approvals reviewers list` "
            "shows who there is."
        )
    return found


def _new_secret(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(32)}"


def _hash(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()

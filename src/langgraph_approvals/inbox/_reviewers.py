"""Reviewers and their credentials: tokens, sign-in links and sessions."""

import hashlib
import json
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, insert, select

from .. import _clock
from .._model.decisions import MAX_NAME
from .._model.errors import ApprovalError
from .._model.policy import role_names
from .._model.text import clipped, shown, visible
from .._model.values import dumps
from .._model.voting import person
from ._store.columns import fingerprint
from ._store.reviewer_tables import keys, reviewers, sessions
from ._store.writing import Store

SIGN_IN_PATH = "/sign-in"
SESSION_LIFE = timedelta(hours=12)
LINK_LIFE = timedelta(minutes=15)


@dataclass(frozen=True)
class Reviewer:
    """A person who has shown who they are.

    Attributes:
        name: What the ledger records. It is compared with `requested_by` and with earlier votes,
            so give each person one name, and no two people the same.
        roles: The roles that a `Policy` may ask for.
    """

    name: str
    roles: Collection[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or len(self.name) > MAX_NAME or not person(self.name):
            raise ValueError(f"A reviewer's name is text of 1 to {MAX_NAME} characters.")
        object.__setattr__(self, "roles", role_names(self.roles))


def add(store: Store, name: str, roles: Collection[str] = ()) -> str:
    """Add a reviewer, and return the token, of which only the hash is kept."""
    for word in (name, *roles):
        # Two names that look the same on a page must not be two people.
        plain = visible(word) == word and word.isprintable() and word == word.strip()
        if not (plain and 0 < len(word) <= MAX_NAME):
            raise ApprovalError(
                f"{shown(clipped(word, 80))} cannot be a name or a role. Use 1 to {MAX_NAME} "
                "visible characters, with no space at either end."
            )
    reviewer, token = Reviewer(name, roles), _new_secret("apr")
    with store.writing() as writer:
        if taken := _one(writer.connection, reviewers.c.person == _key(name)):
            raise ApprovalError(
                f"There is already a reviewer named {shown(taken.name)}. For a new token or other "
                "roles, revoke that reviewer and add them again."
            )
        row = {"person": _key(name), "name": name, "roles": dumps(reviewer.roles)}
        writer.connection.execute(
            insert(reviewers).values(**row, token_hash=_hash(token), created_at=_clock.now())
        )
        writer.note("reviewer_added", name=name, roles=list(reviewer.roles))
    return token


def revoke(store: Store, name: str) -> Reviewer:
    """End a reviewer's token, links and sessions. Their decisions stand."""
    with store.writing() as writer:
        execute = writer.connection.execute
        row = _named(writer.connection, name)
        execute(delete(sessions).where(sessions.c.token_hash == row.token_hash))
        execute(delete(reviewers).where(reviewers.c.person == row.person))
        writer.note("reviewer_revoked", name=row.name)
    return _reviewer(row)


def listed(store: Store) -> list[tuple[Reviewer, datetime]]:
    """Every reviewer, by name, with the time at which they were added."""
    with store.database.connect() as connection:
        rows = connection.execute(select(reviewers)).all()
    return [(_reviewer(row), row.created_at) for row in sorted(rows, key=lambda r: person(r.name))]


def by_name(store: Store, name: str) -> Reviewer | None:
    return _lookup(store, reviewers.c.person == _key(name))


def by_token(store: Store, token: str) -> Reviewer | None:
    return _lookup(store, reviewers.c.token_hash == _hash(token))


def by_session(store: Store, session: str) -> Reviewer | None:
    owner = select(sessions.c.token_hash).where(*_live("session", session)).scalar_subquery()
    return _lookup(store, reviewers.c.token_hash == owner)


def new_link(store: Store, name: str, life: timedelta = LINK_LIFE) -> str:
    """The secret of a sign-in link, which works once."""
    with store.database.transaction() as connection:
        return _issue(connection, "link", _named(connection, name).token_hash, life)


def sign_in_link(base_url: str, secret: str) -> str:
    return f"{base_url.rstrip('/')}{SIGN_IN_PATH}#token={secret}"


def start_session(store: Store, secret: str) -> tuple[Reviewer, str] | None:
    """Trade a token, or the secret of a link, for a session. None if it is neither."""
    link = _live("link", secret)
    with store.database.connect() as connection:
        # Read first, so that a wrong guess takes no write lock.
        owner = connection.scalar(select(sessions.c.token_hash).where(*link))
        row = _one(connection, reviewers.c.token_hash == (owner or _hash(secret)))
    if row is None:
        return None
    with store.database.transaction() as connection:
        if owner and not connection.execute(delete(sessions).where(*link)).rowcount:
            return None
        return _reviewer(row), _issue(connection, "session", row.token_hash, SESSION_LIFE)


def end_session(store: Store, session: str) -> None:
    with store.database.transaction() as connection:
        connection.execute(delete(sessions).where(sessions.c.hash == _hash(session)))


def csrf_key(store: Store) -> bytes:
    """The same in every process that serves this inbox."""
    with store.database.connect() as connection:
        stored = connection.execute(select(keys.c.secret).where(keys.c.purpose == "csrf"))
        return bytes.fromhex(stored.scalar_one())


def _issue(connection: Connection, kind: str, token_hash: str, life: timedelta) -> str:
    now, secret = _clock.now(), _new_secret(kind)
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


def _lookup(store: Store, condition: ColumnElement[bool]) -> Reviewer | None:
    with store.database.connect() as connection:
        row = _one(connection, condition)
    return None if row is None else _reviewer(row)


def _one(connection: Connection, condition: ColumnElement[bool]) -> Any:
    return connection.execute(select(reviewers).where(condition)).one_or_none()


def _named(connection: Connection, name: str) -> Any:
    if (row := _one(connection, reviewers.c.person == _key(name))) is None:
        raise ApprovalError(
            f"There is no reviewer named {shown(clipped(name, 80))}. `approvals reviewers list` "
            "shows who there is."
        )
    return row


def _reviewer(row: Any) -> Reviewer:
    return Reviewer(row.name, json.loads(row.roles))


def _key(name: str) -> str:
    return fingerprint(person(name))


def _new_secret(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(32)}"


def _hash(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()

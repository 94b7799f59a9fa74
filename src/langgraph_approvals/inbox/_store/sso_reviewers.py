"""Reviewers whom a provider vouches for. They are rows like any other, with no token.

A name and an account belong together until the reviewer is revoked, so nobody gets somebody else's
name. The exception is a reviewer who is named by their `sub`, once another claim names people:
their next sign-in moves them to the new name. `same_person` keeps the two from counting twice.
"""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection, delete, insert, select, update

from ... import _clock
from ..._model import events
from ..._model.errors import ApprovalError, NotAllowed
from ..._model.permissions import person
from ..._model.text import shown
from ..._model.values import dumps
from . import credentials, reading
from .columns import fingerprint
from .credentials import StoredReviewer
from .lost_rights import LostRights
from .reviewer_tables import labels, reviewers, sessions
from .same_person import key_of
from .store import Store
from .tables import requests
from .writing import Writer

_BY = "single sign-on"


@dataclass(frozen=True)
class Account:
    """Somebody at a provider.

    Attributes:
        is_pairwise: Whether the provider gives them another `sub` in each application.
    """

    issuer: str
    sub: str
    is_pairwise: bool = False

    @property
    def subject(self) -> str:
        """As it is stored. OpenID Connect promises only this pair to be one person's for good."""
        return fingerprint(dumps([self.issuer, self.sub]))


def admit(
    store: Store,
    account: Account,
    name: str,
    roles: Collection[str],
    tenants: Collection[str],
    read_only: bool,
    label: str,
    life: timedelta,
) -> str:
    """Bring the reviewer up to date, and return a new session. Raises NotAllowed."""
    label = "" if label == name else label
    with store.database.connect() as connection:
        known = _known(connection, account, name)
        has_new_labels = bool(_new_labels(connection, account, name, label))
    # Only for a change are other writers shut out.
    if known is None or has_new_labels or not _holds(known, name, roles, tenants, read_only):
        with store.writing() as writer:
            known = _save(writer, account, name, roles, tenants, read_only)
            for row in _new_labels(writer.connection, account, name, label):
                writer.connection.execute(delete(labels).where(labels.c.person == row["person"]))
                writer.connection.execute(insert(labels).values(row))
    with store.database.transaction() as connection:
        return credentials.issue(connection, "session", known.token_hash, life)


def dismiss(store: Store, account: Account) -> None:
    """Revoke somebody to whom the provider no longer gives a role."""
    with store.database.connect() as connection:
        found = credentials.matching(connection, reviewers.c.subject == account.subject)
    for known in found:
        try:
            credentials.revoke(store, known.name, _BY)
        except ApprovalError:
            if credentials.by_name(store, known.name):  # otherwise another of their tabs was first
                raise


def retire_sub_names(store: Store, issuer: str) -> None:
    """Stop relying on names that are this provider's `sub`: the application goes by others.

    Their holders are signed out. Until they have signed in again, and so got their new names,
    neither they nor their grants approve a request that has a requester.
    """
    with store.database.connect() as connection:
        if not _named_by_sub(connection, issuer):
            return
    with store.writing() as writer:
        execute = writer.connection.execute
        for each in _named_by_sub(writer.connection, issuer):
            execute(delete(sessions).where(sessions.c.token_hash == each.token_hash))
            execute(update(labels).where(labels.c.person == key_of(each.name)), {"is_local": True})
            for part in store.parts:
                part.reviewer_lost_right(writer, each.name)


def labelled(store: Store) -> list[tuple[StoredReviewer, str]]:
    """Every reviewer, with their label, which may be empty."""
    with store.database.connect() as connection:
        found = {row.person: row.label for row in connection.execute(select(labels))}
        everybody = credentials.matching(connection)
    return [(each, found.get(key_of(each.name), "")) for each in everybody]


def label_of(store: Store, name: str) -> str:
    with store.database.connect() as connection:
        label = connection.scalar(select(labels.c.label).where(labels.c.person == key_of(name)))
    return label or ""


def _named_by_sub(connection: Connection, issuer: str) -> list[StoredReviewer]:
    """Those of them who are not retired yet."""
    relied_on = select(labels.c.person).where(~labels.c.is_local)
    found = credentials.matching(connection, reviewers.c.person.in_(relied_on))
    return [each for each in found if each.subject == Account(issuer, each.name).subject]


def _save(
    writer: Writer,
    account: Account,
    name: str,
    roles: Collection[str],
    tenants: Collection[str],
    read_only: bool,
) -> StoredReviewer:
    connection = writer.connection
    known = _known(connection, account, name)
    if known and _holds(known, name, roles, tenants, read_only):
        return known
    row = credentials.rights_row(roles, tenants, read_only)
    noted = {"name": name, **credentials.rights_noted(roles, tenants, read_only), "by": _BY}
    if known is None:
        # It is the hash of no token, and ties their sessions to this row.
        row.update(person=key_of(name), name=name, token_hash=secrets.token_hex(32))
        row.update(subject=account.subject)
        connection.execute(insert(reviewers).values(**row, created_at=_clock.now()))
        writer.note("reviewer_added", **noted)
        return credentials.named(connection, name)
    connection.execute(update(reviewers).where(reviewers.c.subject == account.subject), row)
    if person(known.name) == person(name):
        writer.note("reviewer_changed", **noted)
    else:
        writer.note("reviewer_changed", **noted, was=known.name)
        _rename(writer, known.name, name)
    for part in writer.store.parts:
        if read_only:
            part.reviewer_revoked(writer, name, _BY)
        elif LostRights.between(known.roles, roles, known.tenants, tenants):
            part.reviewer_lost_right(writer, name)
    return credentials.named(connection, name)


def _rename(writer: Writer, old: str, new: str) -> None:
    """Move what is still to come. Votes and decisions stay on record under the old name."""
    theirs = reviewers.c.person == key_of(old)
    writer.connection.execute(update(reviewers).where(theirs).values(person=key_of(new), name=new))
    for part in writer.store.parts:
        part.reviewer_renamed(writer, old, new)
    r = requests.c
    needs_somebody = (r.status == "pending") | r.unsettled
    assigned = select(r.id).where(r.assignee == person(old), needs_somebody)
    for id in writer.connection.scalars(assigned).all():
        event = events.assigned(id, writer.store.now(), to=new, by=_BY)
        writer.append(reading.call_of(writer.connection, id), [event])


def _known(connection: Connection, account: Account, name: str) -> StoredReviewer | None:
    # One statement, or a first sign-in in another tab could come between two.
    is_theirs = reviewers.c.subject == account.subject
    found = credentials.matching(connection, is_theirs | (reviewers.c.person == key_of(name)))
    for each in found:
        if each.subject != account.subject:
            other = "another account's" if each.subject else "that of a reviewer with a token"
            raise NotAllowed(
                f"Your name here would be {shown(name)}, which is already {other}. If that is you, "
                "whoever runs this inbox can free the name with `approvals reviewers revoke`."
            )
        if person(each.name) not in (person(name), person(account.sub)):
            raise NotAllowed(
                f"This inbox knows you as {shown(each.name)}, and the provider now says "
                f"{shown(name)}. One person has one name here, so whoever runs this inbox has to "
                "end the old one with `approvals reviewers revoke`."
            )
    return next(iter(found), None)


def _new_labels(
    connection: Connection, account: Account, name: str, label: str
) -> list[dict[str, object]]:
    """The rows of `labels` that this sign-in adds or changes."""
    own_key = key_of(name)
    sub_key = key_of(account.sub)
    found = connection.execute(select(labels).where(labels.c.person.in_([own_key, sub_key])))
    stored = {row.person: row._asdict() for row in found}
    common = {"label": label, "subject": account.subject}
    wanted: list[dict[str, object]] = [{**common, "person": own_key, "is_local": False}]
    if sub_key in stored:
        # It has no subject if its reviewer was revoked before labels had any.
        keeps_sub = stored[sub_key]["subject"] in (None, account.subject)
    else:
        keeps_sub = account.is_pairwise
    if keeps_sub and sub_key != own_key:
        wanted.append({**common, "person": sub_key, "is_local": account.is_pairwise})
    return [row for row in wanted if row not in stored.values()]


def _holds(
    known: StoredReviewer,
    name: str,
    roles: Collection[str],
    tenants: Collection[str],
    read_only: bool,
) -> bool:
    has_name = person(known.name) == person(name)
    has_rights = known.roles == list(roles) and known.tenants == list(tenants)
    return has_name and has_rights and known.read_only == read_only

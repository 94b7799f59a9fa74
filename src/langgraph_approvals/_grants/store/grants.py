"""Giving, listing and revoking the inbox's grants."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import cache, partial
from typing import Literal, TypeAlias

from sqlalchemy import ColumnElement, Connection, delete, insert, or_, select, update

from ... import _clock
from ..._model.errors import ApprovalError, NotAllowed
from ..._model.permissions import person
from ..._model.text import visible
from ..._model.values import dumps
from ...inbox._errors import grant_not_found
from ...inbox._store.columns import fingerprint
from ...inbox._store.grant_tables import grants, revocations, samples
from ...inbox._store.reviewer_tables import reviewers
from ...inbox._store.store import Store
from ...inbox._store.tables import LAST_SEQ, NO_TENANT
from ...inbox._store.tenant_scope import TenantScope
from ...inbox._store.writing import Writer
from ..model.budget import Usage
from ..model.grant import Grant, grant_from_json, grant_to_json
from ..model.rights import why_useless
from .past_requests import Span, latest_rules
from .standing import COLUMNS, TICK, standing, standings, ticks, usage_to_json

GrantStatus: TypeAlias = Literal["active", "suspended", "expired", "revoked"]

g = grants.c
_MORE = (g.graph, g.tenant, g.roles, g.revoked_at, g.revoked_by)


@dataclass(frozen=True, kw_only=True)
class InboxGrant:
    """A grant that was given in an inbox, as it stands.

    Attributes:
        id: What `revoke_grant` takes, and the ledger names at each use.
        tool: The tool whose calls it approves.
        grant: Its terms.
        by: Its author.
        roles: The roles with which they gave it, less any that `update_reviewer` took away.
        graph: The one graph that it is for, or `None` for all.
        tenant: Whose requests it covers. With `None`, those that have no tenant.
        status: `active`, `suspended`, `expired` or `revoked`. One that is used up stays `active`.
        given_at: When it was given.
        expires_at: When it ends by itself.
        calls: How many calls count against `max_calls` now.
        totals: What counts against each `max_total` now.
        uses: How many calls it has ever approved.
        suspended_by: The id of the sampled request that a person did not approve.
        revoked_at: When it was revoked.
        revoked_by: Who revoked it, or its author, if they gave their name.
        frees_at: When the oldest call that counts against its budget stops counting.
        problem: Why it can approve nothing although it is active, as when its author lacks a role.
    """

    id: str
    tool: str
    grant: Grant
    by: str
    roles: tuple[str, ...]
    graph: str | None
    tenant: str | None
    status: GrantStatus
    given_at: datetime
    expires_at: datetime | None
    calls: int
    totals: Mapping[str, Decimal]
    uses: int
    suspended_by: str | None
    revoked_at: datetime | None
    revoked_by: str | None
    frees_at: datetime | None = None
    problem: str | None = None


def give(
    store: Store,
    tool: str,
    grant: Grant,
    *,
    by: str,
    roles: Sequence[str],
    graph: str | None,
    tenant: str | None,
    added_at: datetime | None,
    once: bool,
) -> tuple[InboxGrant, bool]:
    """Record a grant, and say whether it is new.

    `added_at` is that of its author, if the inbox itself signed them in.
    """
    id = _clock.new_id()
    terms = grant_to_json(grant)
    author = _person(by)
    with store.writing() as writer:
        connection = writer.connection
        now = store.now()
        added = select(reviewers.c.created_at).where(
            reviewers.c.person == author, ~reviewers.c.read_only
        )
        if added_at and connection.scalar(added) != added_at:
            raise NotAllowed(f"{visible(by)} is no longer a reviewer, so no grant was given.")
        if once:
            own = g.person == author, g.tool == tool, g.revoked_at.is_(None)
            for each in _read(connection, now, *own):
                is_same = each.grant == grant and each.graph == graph and each.tenant == tenant
                if is_same and each.status == "active" and set(each.roles) == set(roles):
                    return each, False
        where = {"tool": tool, "graph": graph, "tenant": tenant}
        writer.concerns(tenant)
        writer.note("grant_given", grant=id, by=by, roles=[*roles] or None, terms=terms, **where)
        row = insert(grants).values(
            id=id,
            seq=LAST_SEQ,
            changed=LAST_SEQ,
            tool=tool,
            graph=graph,
            tenant=tenant or NO_TENANT,
            author=by,
            person=author,
            roles=dumps(roles),
            follows_reviewer=added_at is not None,
            terms=dumps(terms),
            salt=_clock.new_id(),
            given_at=now,
            expires_at=now + grant.expires_after if grant.expires_after else None,
            per=grant.per // TICK if grant.per else None,
            spent=usage_to_json(Usage()),
        )
        connection.execute(row)
        return _read(connection, now, g.id == id)[0], True


def revoke(store: Store, id: str, by: str | None) -> InboxGrant:
    """It waits for every append under way, so later ones all see it."""
    with store.writing() as writer:
        end(writer, g.id == id, by)
        return _read(writer.connection, store.now(), g.id == id)[0]


def end_those_of(writer: Writer, name: str, by: str | None) -> None:
    """End the grants of a reviewer who is being revoked, those that threads keep included."""
    end_thread_grants(writer, name)
    end(writer, g.person == _person(name), by, name=name)


def end_thread_grants(writer: Writer, name: str) -> None:
    """Of somebody who has lost a right. The gate asks `roles_left` before it uses one."""
    execute = writer.connection.execute
    author = _person(name)
    execute(delete(revocations).where(revocations.c.person == author))
    execute(insert(revocations).values(person=author, at=writer.store.now()))


def rename_author(writer: Writer, old: str, new: str) -> None:
    """The inbox's grants follow their author. A thread's cannot be reached, so they end."""
    end_thread_grants(writer, old)
    theirs = update(grants).where(g.person == _person(old), g.revoked_at.is_(None))
    writer.connection.execute(theirs.values(author=new, person=_person(new), changed=LAST_SEQ))


def listed(
    store: Store, scope: TenantScope, *, tool: str | None, graph: str | None, ended: bool
) -> list[InboxGrant]:
    now = store.now()
    only = [scope.where(g.tenant)]
    if tool is not None:
        only.append(g.tool == tool)
    if graph is not None:
        only.append(or_(g.graph == graph, g.graph.is_(None)))
    if not ended:
        matters = or_(g.expires_at.is_(None), g.expires_at > now, g.suspended_by.is_not(None))
        only += [g.revoked_at.is_(None), matters]
    with store.database.connect() as connection:
        return _read(connection, now, *only)


def find(store: Store, scope: TenantScope, id: str, *, shortest: int) -> InboxGrant:
    """The one grant whose id starts this way. Raises GrantNotFound, or ApprovalError for two."""
    start = id.strip().lower()
    if not re.fullmatch("[0-9a-f]{1,32}", start) or len(start) < shortest:
        raise grant_not_found(id)
    within = g.id.between(start.ljust(32, "0"), start.ljust(32, "f"))
    with store.database.connect() as connection:
        found = _read(connection, store.now(), within, scope.where(g.tenant))
    if not found:
        raise grant_not_found(id)
    if len(found) > 1:
        raise ApprovalError(f"More than one grant starts with {start}. Give more of the id.")
    return found[0]


def with_problems(store: Store, found: Sequence[InboxGrant]) -> list[InboxGrant]:
    """Fill in `problem`, which takes a look at each tool's latest requests."""
    active = {each.id: each for each in found if each.status == "active"}
    if not active:
        return list(found)
    problems = {}
    with store.database.connect() as connection:
        latest = cache(partial(latest_rules, connection))
        for now_is in standings(connection, list(active), store.now()):
            each = active[now_is.given.id]
            span = Span(TenantScope.of(each.tenant or ()), each.tool, each.graph)
            why = why_useless(latest(span), each.by, now_is.given.roles)
            problems[each.id] = now_is.ended(each.tenant) or why
    return [replace(each, problem=problems.get(each.id)) for each in found]


def end(
    writer: Writer, which: ColumnElement[bool], by: str | None, name: str | None = None
) -> None:
    execute = writer.connection.execute
    holding = select(g.id, g.tool, g.tenant).where(which, g.revoked_at.is_(None)).order_by(g.seq)
    for id, tool, tenant in execute(holding).all():
        writer.concerns(tenant)
        writer.note("grant_revoked", grant=id, tool=tool, tenant=tenant or None, by=by, name=name)
        ended = {"changed": LAST_SEQ, "revoked_at": writer.store.now(), "revoked_by": by}
        execute(update(grants).where(g.id == id).values(ended))
        execute(delete(samples).where(samples.c.grant_id == id))


def _read(connection: Connection, now: datetime, *only: ColumnElement[bool]) -> list[InboxGrant]:
    statement = select(*COLUMNS, *_MORE).where(*only).order_by(g.seq)
    found = []
    for row in connection.execute(statement, {"ticks": ticks(now)}).all():
        *columns, graph, tenant, roles, revoked_at, revoked_by = row
        now_is = standing(columns)
        given = now_is.given
        usage = now_is.usage
        status: GrantStatus = "expired" if given.is_expired(now) else "active"
        if revoked_at or now_is.suspended_by:
            status = "revoked" if revoked_at else "suspended"
        found.append(
            InboxGrant(
                id=given.id,
                tool=given.tool,
                grant=grant_from_json(json.loads(row.terms)),
                by=given.by or "",
                roles=tuple(json.loads(roles)),
                graph=graph,
                tenant=tenant or None,
                status=status,
                given_at=given.at,
                expires_at=given.expires_at,
                calls=usage.calls,
                totals={path: usage.totals.get(path, Decimal(0)) for path in given.grant.max_total},
                uses=now_is.life.calls,
                suspended_by=now_is.suspended_by,
                revoked_at=revoked_at,
                revoked_by=revoked_by,
                frees_at=now_is.eases_at,
            )
        )
    return found


def _person(name: str) -> str:
    return fingerprint(person(name))

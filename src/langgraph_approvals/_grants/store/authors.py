"""What becomes of the grants of an author who has lost a right."""

import json
from collections.abc import Sequence
from functools import cache, partial

from sqlalchemy import Connection, insert, null, select, union_all, update

from ..._model.event_types import Requested
from ..._model.values import dumps
from ...inbox._store.grant_tables import grants, lost_rights, revocations
from ...inbox._store.lost_rights import LostRights
from ...inbox._store.same_person import key_of
from ...inbox._store.store import Store
from ...inbox._store.tables import LAST_SEQ
from ...inbox._store.tenant_scope import TenantScope
from ...inbox._store.writing import Writer
from ..model.granting import Given
from ..model.rights import why_useless
from .grants import end
from .past_requests import Span, latest_rules

g = grants.c


def narrow_those_of(writer: Writer, name: str, lost: LostRights, by: str | None) -> None:
    """End the inbox's grants that needed what is lost, and take the lost roles from the others.

    A thread's grants cannot be reached from here, so their gate asks `roles_left`.
    """
    connection = writer.connection
    author = key_of(name)
    noted = {"person": author, "at": writer.store.now(), "rights": dumps(lost._asdict())}
    connection.execute(insert(lost_rights).values(noted))
    latest = cache(partial(latest_rules, connection))
    theirs = select(g.id, g.tool, g.graph, g.tenant, g.roles).where(g.person == author)
    holding = theirs.where(g.revoked_at.is_(None)).order_by(g.seq)
    for id, tool, graph, tenant, stored in connection.execute(holding).all():
        roles = json.loads(stored)
        left = _left(name, roles, tenant, lost, latest(_span(tool, graph, tenant)))
        if left is None:
            end(writer, g.id == id, by, name=name)
        elif left != roles:
            narrowed = {"roles": dumps(left), "changed": LAST_SEQ}
            connection.execute(update(grants).where(g.id == id).values(narrowed))


def roles_left(store: Store, graph: str, given: Given, tenant: str | None) -> Sequence[str] | None:
    """The roles that a thread's grant still has. None if its author may no longer give it."""
    name = given.by or ""
    roles: Sequence[str] | None = given.roles
    with store.database.connect() as connection:
        for lost in _losses_since(connection, name, given):
            if lost is None or roles is None:
                return None
            latest = latest_rules(connection, _span(given.tool, graph, tenant))
            roles = _left(name, roles, tenant, lost, latest)
    return roles


def _losses_since(connection: Connection, name: str, given: Given) -> list[LostRights | None]:
    """None stands for all rights."""
    author = key_of(name)
    some = lost_rights.c
    every = revocations.c
    found = union_all(
        select(some.rights).where(some.person == author, some.at >= given.at),
        select(null()).where(every.person == author, every.at >= given.at),
    )
    return [LostRights(**json.loads(each)) if each else None for each in connection.scalars(found)]


def _span(tool: str, graph: str | None, tenant: str | None) -> Span:
    return Span(TenantScope.of(tenant or ()), tool, graph)


def _left(
    name: str,
    roles: Sequence[str],
    tenant: str | None,
    lost: LostRights,
    latest: Sequence[tuple[str, Requested]],
) -> list[str] | None:
    """The grant's roles after the loss, or None if it ends."""
    if lost.includes_tenant(tenant):
        return None
    left = [role for role in roles if role not in lost.roles]
    if len(left) == len(roles):
        return left
    if not latest or why_useless(latest, name, roles):
        # Nothing shows which role it needs. Each use checks those that are left.
        return left
    return None if why_useless(latest, name, left) else left

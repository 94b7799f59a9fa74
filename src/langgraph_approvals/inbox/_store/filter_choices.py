"""The tools, graphs, tenants and reviewers that a filter can offer."""

from functools import lru_cache
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Connection,
    Integer,
    Select,
    func,
    literal,
    literal_column,
    select,
)

from ..._model.permissions import person
from .tables import NO_TENANT, activity, requests
from .tenant_scope import TenantScope

_MAX_NAMES = 50
_RECENT = 1_000
r = requests.c


def names(connection: Connection, of: Literal["tool", "graph"], scope: TenantScope) -> list[str]:
    """The first tools or graphs by name, found by hopping along an index."""
    return list(connection.scalars(_names(of, scope)))


@lru_cache(64)
def _names(of: str, scope: TenantScope) -> Select[Any]:
    def name_after(name: ColumnElement[str]) -> ColumnElement[str]:
        hop = select(r[of]).where(r[of] > name).order_by(r[of]).limit(1).correlate_except(requests)
        if len(scope.stored or ()) <= 1:
            return hop.where(scope.where(r.tenant)).scalar_subquery()
        each = activity.c.tenant  # a hop in each tenant's stretch
        firsts = hop.where(r.tenant == each).scalar_subquery()
        first = select(func.min(firsts)).select_from(activity).where(scope.where(each))
        return first.correlate_except(activity).scalar_subquery()

    start = select(
        name_after(literal("")).label("name"), literal_column("1", Integer).label("number")
    )
    hops = start.cte("hops", recursive=True)
    goes_on = hops.c.name.is_not(None) & (hops.c.number < _MAX_NAMES)
    hops = hops.union_all(select(name_after(hops.c.name), hops.c.number + 1).where(goes_on))
    return select(hops.c.name).where(hops.c.name.is_not(None)).order_by(hops.c.number)


def tenants(connection: Connection, scope: TenantScope, limit: int) -> list[str]:
    """Those of the scope by name. Where that is all, those that have had a request."""
    if scope.stored is not None:
        return [name for name in scope.stored if name][:limit]
    each = activity.c.tenant
    has_any = select(r.seq).where(r.tenant == each).limit(1).scalar_subquery().is_not(None)
    named = select(each).where(each != NO_TENANT, has_any)
    return list(connection.scalars(named.order_by(each).limit(limit)))


def recent_reviewers(connection: Connection, scope: TenantScope) -> list[str]:
    """Who made the latest decisions."""
    decided = select(r.decided_by).where(r.decided_at.is_not(None), scope.where(r.tenant))
    latest = connection.scalars(decided.order_by(r.decided_at.desc()).limit(_RECENT))
    return sorted({name for name in latest if name}, key=person)[:_MAX_NAMES]

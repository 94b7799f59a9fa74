"""Counting requests, for the pages' badges and for metrics."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, and_, exists, func, or_, select, text, union

from ... import _clock
from ..._model.policy import role_names
from .filters import waits_for
from .grant_tables import IS_SUSPENDED, grants
from .queries import HAS_STARTED
from .stops import active_stops
from .tables import ANYBODY, calls, deciders, events, requests, wakes
from .tenant_scope import TenantScope, unindexed

MAX_COUNT = 500
r = requests.c
d = deciders.c


@dataclass(frozen=True)
class Gauges:
    """The inbox at one moment. `requests` is by graph, tool and status; `attention` by kind."""

    requests: dict[tuple[str, str, str], int]
    attention: dict[str, int]
    worker_lag_seconds: float
    stops: int


def waiting(connection: Connection, name: str, roles: Collection[str], scope: TenantScope) -> int:
    """How many requests wait for this reviewer, or something over `MAX_COUNT`."""
    now = _clock.now()
    # A subquery for each row, where a join would let the planner read every request.
    waits = and_(or_(r.expires_at.is_(None), r.expires_at >= now), waits_for(name))
    is_awaited = select(waits).where(r.id == d.request_id).scalar_subquery()
    stretches = [
        select(d.request_id)
        .where(d.role == role, or_(d.since.is_(None), d.since <= now), is_awaited)
        .where(scope.where(d.tenant))
        .order_by(d.urgency, d.seq)
        .limit(MAX_COUNT + 1)
        .subquery()
        .select()
        for role in (ANYBODY, *role_names(roles))
    ]
    return connection.execute(
        select(func.count()).select_from(union(*stretches).subquery())
    ).scalar_one()


def attention(connection: Connection, scope: TenantScope) -> int:
    """How many requests need attention, or something over `MAX_COUNT`."""
    theirs = select(r.seq).where(scope.where(r.tenant))
    some = [
        theirs.where(condition).order_by(r.seq).limit(MAX_COUNT + 1).subquery().select()
        for condition in (r.stuck.is_not(None), text("unsettled"))
    ]
    some.append(select(r.seq).where(r.id.in_(_suspending(scope))))
    return connection.execute(
        select(func.count()).select_from(union(*some).subquery())
    ).scalar_one()


def _suspending(scope: TenantScope) -> Select[Any]:
    return select(grants.c.suspended_by).where(IS_SUSPENDED, scope.where(grants.c.tenant))


def events_at_most(connection: Connection) -> int:
    return connection.scalar(select(func.max(events.c.seq))) or 0


def gauges(connection: Connection, scope: TenantScope) -> Gauges:
    now = _clock.now()
    execute = connection.execute
    labels = (r.graph, r.tool, r.status)
    theirs = scope.where(r.tenant)
    groups = execute(select(*labels, func.count()).where(theirs).group_by(*labels)).all()
    counted = select(func.count()).select_from(requests).where(theirs)
    kinds = {
        "unknown": (text("unsettled"), r.status.not_in(["failed", "succeeded"]), HAS_STARTED),
        "failed": (text("unsettled"), r.status == "failed"),
        "stuck": (r.stuck.is_not(None),),
        "overruled": (text("unsettled"), r.status == "succeeded"),
        "suspended": (r.id.in_(_suspending(scope)),),
        "cancelled": (text("unsettled"), ~HAS_STARTED),
    }
    free = func.coalesce(wakes.c.leased_until, wakes.c.due_at) <= now
    if not scope.is_all:
        of_job = (calls.c.thread_key == wakes.c.thread_key, calls.c.graph == wakes.c.graph)
        free &= exists().where(*of_job, scope.where(unindexed(calls.c.tenant)))
    due = connection.scalar(select(func.min(wakes.c.due_at)).where(free))
    return Gauges(
        {(graph, tool, status): count for graph, tool, status, count in groups},
        {kind: execute(counted.where(*where)).scalar_one() for kind, where in kinds.items()},
        max((now - (due or now)).total_seconds(), 0),
        len(active_stops(connection, scope)),
    )

"""The emergency stop. Setting one waits for every append under way, so later ones all see it."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import (
    ColumnElement,
    Connection,
    bindparam,
    delete,
    insert,
    or_,
    select,
    text,
    update,
)

from ..._model.request import ApprovalRequest
from ..._model.tenants import EVERY_TENANT
from .catching_up import record_stops, try_to_record
from .columns import fingerprint
from .guards import in_any_case, is_same_tool, stopped
from .job_names import own_job
from .store import Store
from .tables import EVERY_TOOL, NO_TENANT, calls, requests, stops
from .tenant_scope import ALL_TENANTS, TenantScope


@dataclass(frozen=True)
class Stop:
    """An emergency stop.

    Attributes:
        tool: The tool that it holds back, in any case, or `None` for every tool.
        at: When it was set.
        by: Who set it, if they said.
        tenant: The tenant that it is narrowed to, or `None` if it holds for all requests.
        reason: If the inbox set it by itself, as after a restore: why, and what to do.
    """

    tool: str | None
    at: datetime
    by: str | None
    tenant: str | None = None
    reason: str | None = None

    def holds(self, request: ApprovalRequest) -> bool:
        """Whether it is for this request's tool and tenant."""
        is_its_tool = self.tool is None or is_same_tool(self.tool, request.name)
        return is_its_tool and self.tenant in (None, request.tenant)


def active_stops(connection: Connection, scope: TenantScope = ALL_TENANTS) -> list[Stop]:
    """Those that hold for any of these tenants."""
    s = stops.c
    theirs = select(stops).where(or_(scope.where(s.tenant), s.tenant == NO_TENANT))
    rows = connection.execute(theirs.order_by(s.tenant, s.tool)).all()
    return [Stop(row.tool or None, row.at, row.by, row.tenant or None, row.reason) for row in rows]


def set_stop(store: Store, tool: str | None, by: str | None, tenant: str | None = None) -> bool:
    """Stop one tool, or all, for one tenant, or all. False if that stop was set already."""
    with store.writing() as writer:
        if _spellings_stopped(writer.connection, tool, tenant):
            return False
        record_stops(writer)
        is_on_record = try_to_record(writer, tool=tool, tenant=tenant, by=by)
        row = {"tool": tool or EVERY_TOOL, "tenant": tenant or NO_TENANT, "by": by}
        row["pattern"] = in_any_case(tool) if tool else ""
        stop = insert(stops).values(**row, at=store.now(), is_on_record=is_on_record)
        writer.connection.execute(stop)
        writer.concerns(tenant or EVERY_TENANT)
    return True


def lift_stop(store: Store, tool: str | None, by: str | None, tenant: str | None = None) -> bool:
    """Lift a stop, and wake the threads that no other holds. False if there was none."""
    with store.writing() as writer:
        execute = writer.connection.execute
        if not (spellings := _spellings_stopped(writer.connection, tool, tenant)):
            return False
        record_stops(writer)
        execute(delete(stops).where(stops.c.tool.in_(spellings), _of_tenant(tenant)))
        writer.concerns(tenant or EVERY_TENANT)
        for spelling in spellings:
            writer.note("stop_lifted", tool=spelling or None, tenant=tenant, by=by)
        freed = (text("held"), ~stopped(calls.c.tool, calls.c.tenant))
        execute(update(calls).where(*freed).values(owed=writer.change))
        threads = select(
            calls.c.graph, requests.c.thread_id, calls.c.id, calls.c.thread_key
        ).distinct()
        threads = threads.where(*freed, requests.c.call_id == calls.c.id)
        for graph, thread_id, call, key in execute(threads).all():
            job = thread_id if key == fingerprint(thread_id) else own_job(call)
            writer.wake(graph, job, store.now())
        writer.wakes_workers = True
    return True


def spellings_called(store: Store, tool: str) -> list[str]:
    """The names, in any case, under which the inbox has had calls to this tool."""
    # From one name to the next in the index, so that a long history does not delay a stop.
    name = requests.c.tool
    following = select(name).where(name > bindparam("last")).order_by(name).limit(1)
    found = []
    last = ""
    with store.database.connect() as connection:
        while last := connection.scalar(following, {"last": last}):
            if is_same_tool(tool, last):
                found.append(last)
    return found


def _spellings_stopped(connection: Connection, tool: str | None, tenant: str | None) -> list[str]:
    names = connection.scalars(select(stops.c.tool).where(_of_tenant(tenant)))
    return [name for name in names if is_same_tool(tool or EVERY_TOOL, name)]


def _of_tenant(tenant: str | None) -> ColumnElement[bool]:
    return stops.c.tenant == (tenant or NO_TENANT)

"""The emergency stop. Setting one waits for every append under way, so later ones all see it."""

from sqlalchemy import ColumnElement, delete, insert, select, text, update

from ..._model.tenants import EVERY_TENANT
from .columns import fingerprint
from .guards import stopped
from .job_names import own_job
from .tables import EVERY_TOOL, NO_TENANT, calls, requests, stops
from .writing import Store


def set_stop(store: Store, tool: str | None, by: str | None, tenant: str | None = None) -> bool:
    """Stop one tool, or all, for one tenant, or all. False if that stop was set already."""
    with store.writing() as writer:
        execute = writer.connection.execute
        if execute(select(stops.c.tool).where(_named(tool, tenant))).all():
            return False
        row = {"tool": tool or EVERY_TOOL, "tenant": tenant or NO_TENANT}
        execute(insert(stops).values(**row, at=store.now(), by=by))
        writer.concerns(tenant or EVERY_TENANT)
        writer.note("stop_set", tool=tool, tenant=tenant, by=by)
    return True


def lift_stop(store: Store, tool: str | None, by: str | None, tenant: str | None = None) -> bool:
    """Lift a stop, and wake the threads that no other holds. False if there was none."""
    with store.writing() as writer:
        execute = writer.connection.execute
        if not execute(delete(stops).where(_named(tool, tenant))).rowcount:
            return False
        writer.concerns(tenant or EVERY_TENANT)
        writer.note("stop_lifted", tool=tool, tenant=tenant, by=by)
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


def _named(tool: str | None, tenant: str | None) -> ColumnElement[bool]:
    return (stops.c.tool == (tool or EVERY_TOOL)) & (stops.c.tenant == (tenant or NO_TENANT))

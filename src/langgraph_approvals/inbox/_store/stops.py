"""The emergency stop. Setting one waits for every append under way, so later ones all see it."""

from sqlalchemy import delete, insert, select, text, update

from .tables import EVERY_TOOL, calls, requests, stops
from .writing import Store


def set_stop(store: Store, tool: str | None, by: str | None) -> bool:
    """Stop one tool, or all. False if that stop was set already."""
    name = tool or EVERY_TOOL
    with store.writing() as writer:
        execute = writer.connection.execute
        if execute(select(stops.c.tool).where(stops.c.tool == name)).all():
            return False
        execute(insert(stops).values(tool=name, at=store.now(), by=by))
        writer.note("stop_set", tool=tool, by=by)
    return True


def lift_stop(store: Store, tool: str | None, by: str | None) -> bool:
    """Lift a stop, and wake the threads that no other holds. False if there was none."""
    with store.writing() as writer:
        execute = writer.connection.execute
        if not execute(delete(stops).where(stops.c.tool == (tool or EVERY_TOOL))).rowcount:
            return False
        writer.note("stop_lifted", tool=tool, by=by)
        remaining = execute(select(stops.c.tool)).scalars().all()
        if EVERY_TOOL not in remaining:
            freed = (text("held"), calls.c.tool.not_in(remaining))
            execute(update(calls).where(*freed).values(owed=writer.change))
            threads = select(calls.c.graph, requests.c.thread_id).distinct()
            threads = threads.where(*freed, requests.c.call_id == calls.c.id)
            for graph, thread_id in execute(threads).all():
                writer.wake(graph, thread_id, store.now())
            writer.wakes_workers = True
    return True

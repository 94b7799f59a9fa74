"""The queries that only background calls need."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, exists, or_, select, update

from ..inbox._store import reading
from ..inbox._store.columns import fingerprint
from ..inbox._store.job_names import own_job
from ..inbox._store.reading import StoredCall
from ..inbox._store.store import Store
from ..inbox._store.tables import IS_OPEN, calls, requests, wakes

c, r, w = calls.c, requests.c, wakes.c

_WITH_JOBS = requests.join(calls, c.id == r.call_id).join(
    wakes, (w.graph == c.graph) & (w.thread_key == c.thread_key)
)


def read_calls(store: Store, call_id: str) -> dict[str, StoredCall]:
    """The calls of a background job by id: its one call, or none."""
    with store.database.connect() as connection:
        return reading.load(connection, reading.BY_ID, id=call_id)


def open_among(store: Store, call_ids: Sequence[str]) -> list[str]:
    """These calls in their order, but for those that have ended and been told."""
    if not call_ids:
        return []
    with store.database.connect() as connection:
        found = set(connection.scalars(select(c.id).where(c.id.in_(call_ids), IS_OPEN)))
    return [each for each in call_ids if each in found]


def undecided_among(store: Store, graph: str, thread_id: str, ids: Collection[str]) -> list[str]:
    """Those of these requests that wait for a decision in this thread's background."""
    found = select(r.id).join_from(requests, calls, c.id == r.call_id)
    found = found.where(r.id.in_(ids), r.status == "pending", c.thread_key != r.thread_key)
    found = found.where(r.graph == graph, r.thread_key == fingerprint(thread_id))
    with store.database.connect() as connection:
        return list(connection.scalars(found))


def tenants(store: Store, graph: str, thread_id: str) -> set[str | None]:
    """Whose a thread is, going by the background calls that it has yet to hear of."""
    of_thread = select(r.call_id).where(r.thread_key == fingerprint(thread_id), r.graph == graph)
    found = select(c.tenant).where(c.id.in_(of_thread), c.live | c.owed.is_not(None)).distinct()
    with store.database.connect() as connection:
        return {tenant or None for tenant in connection.scalars(found)}


def is_being_resumed(store: Store, graph: str, names: Collection[str]) -> bool:
    """Whether one of these jobs has begun a run, and is going to come back to it."""
    named = w.graph == graph, w.thread_key.in_([*map(fingerprint, names)])
    found = exists().where(*named, w.resume.is_not(None), w.due_at.is_not(None))
    with store.database.connect() as connection:
        return bool(connection.scalar(select(found)))


def _in_background_of(graph: str, thread_id: str) -> list[ColumnElement[bool]]:
    return [r.thread_key == fingerprint(thread_id), r.graph == graph, c.thread_key != r.thread_key]


def ended(store: Store, graph: str, thread_id: str) -> list[str]:
    """The thread's calls that may have an outcome to tell, and no run begun. The oldest first."""
    found = select(c.id).select_from(_WITH_JOBS).where(*_in_background_of(graph, thread_id))
    found = found.where(~c.live, c.owed.is_not(None), w.resume.is_(None))
    with store.database.connect() as connection:
        return list(dict.fromkeys(connection.scalars(found.order_by(c.updated_at, r.seq))))


def spoken_for(store: Store, graph: str, thread_id: str, but_by: str) -> set[str]:
    """The calls that the runs on record of this thread's jobs list as their company."""
    found = select(w.resume).select_from(_WITH_JOBS).where(*_in_background_of(graph, thread_id))
    found = found.where(w.resume.is_not(None), w.thread_key != fingerprint(but_by))
    with store.database.connect() as connection:
        runs = connection.scalars(found).all()
    return {call_id for run in runs for call_id in json.loads(run).get("company", ())}


def has_more_coming(
    store: Store, graph: str, thread_id: str, *, due_by: datetime, started_since: datetime
) -> bool:
    """Whether a worker is at work on a call of the thread that is yet to end, or is about to be.

    Args:
        started_since: An effect that has run for longer does not count.
    """
    is_rested = w.leased_until.is_(None) | (w.leased_until <= store.now())
    found = select(c.id).select_from(_WITH_JOBS).where(*_in_background_of(graph, thread_id))
    found = found.where(
        c.live | w.resume.is_not(None),
        w.waits_for.is_(None) | (w.is_called & (w.waits_for != fingerprint(thread_id))),
        or_(w.worker.is_not(None), w.is_called, (w.due_at <= due_by) & is_rested),
        (r.status != "running") | (c.updated_at >= started_since),
    )
    with store.database.connect() as connection:
        return connection.scalar(found.limit(1)) is not None


def wake_alike(store: Store, call: StoredCall) -> None:
    """Have the gate look again at the thread's other background requests for the same tool."""
    asked = call.state.current.asked
    alike = select(r.call_id).join_from(requests, calls, c.id == r.call_id)
    alike = alike.where(r.thread_key == fingerprint(asked["thread_id"]), r.status == "pending")
    alike = alike.where(
        r.graph == call.graph, r.tool == asked["name"], c.thread_key != r.thread_key
    )
    with store.writing() as writer:
        for other in writer.connection.scalars(alike.where(c.id != call.id)).all():
            writer.connection.execute(update(calls).where(c.id == other).values(owed=writer.change))
            writer.wake(call.graph, own_job(other), store.now())
            writer.wakes_workers = True

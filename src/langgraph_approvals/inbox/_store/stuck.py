"""Stuck requests: those that no worker can, or does, take to their thread."""

from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import Select, select, update

from ..._model.errors import ApprovalError
from ..._model.stored_request import StoredRequest
from . import outbox, queries, reading
from .columns import fingerprint
from .job_names import job_name
from .store import Store
from .tables import IS_OPEN, calls, requests, wakes

NO_WORKER = (
    "No worker has come for this approval in over 10 minutes. A worker takes only the graphs that "
    "its process has attached: was the `name` of attach() changed? Attach the graph under this "
    "request's name too, and it goes ahead. Or withdraw the request."
)
_PATIENCE = timedelta(minutes=10)
_MOST = 100

c = calls.c
r = requests.c
w = wakes.c


def retry(store: Store, request_id: str, by: str | None) -> StoredRequest:
    """Give a stuck request's thread back to the workers."""
    with store.writing() as writer:
        execute = writer.connection.execute
        request = queries.get(writer.connection, request_id).state
        row = execute(select(r.graph, r.stuck).where(r.id == request_id)).one()
        if row.stuck is None:
            raise ApprovalError(
                f"Request {request_id} is not stuck, so there is nothing to retry. Its status is "
                f"{request.status}."
            )
        call = reading.call_of(writer.connection, request_id)
        key = fingerprint(name := job_name(call.id, call.state))
        of_job = select(calls.c.id).where(calls.c.thread_key == key, calls.c.graph == row.graph)
        theirs = r.call_id.in_(of_job), r.stuck.is_not(None)
        execute(update(requests).where(*theirs).values(stuck=None))
        writer.wake(row.graph, name, store.now())
        job = update(wakes).where(w.graph == row.graph, w.thread_key == key)
        # A forced try may give a call up, which must not be the first that any worker makes.
        execute(job.values(failures=0, forced=row.stuck != NO_WORKER))
        writer.concerns(request.tenant)
        writer.note("retried", request_id=request_id, tool=request.name, by=by)
        writer.wakes_workers = True
        return queries.get(writer.connection, request_id)


def flag_unattended(store: Store, own_graphs: Collection[str]) -> None:
    """Show as stuck the approvals that no worker comes for, as after a graph was renamed.

    The worker that takes their job at last takes the flag off.
    """
    overdue = _overdue(store, own_graphs)
    with store.database.connect() as connection:
        if not connection.execute(overdue).all():
            return
    with store.writing() as writer:
        rows = writer.connection.execute(overdue).all()  # again, with all other writers shut out
        ids = [row.id for row in rows]
        outbox.write_stuck(writer, ids)
        writer.connection.execute(update(requests).where(r.id.in_(ids)).values(stuck=NO_WORKER))
        writer.concerns(*(row.tenant for row in rows))


def _overdue(store: Store, own_graphs: Collection[str]) -> Select[tuple[str, str]]:
    of_job = (c.thread_key == w.thread_key) & (c.graph == w.graph)
    return (
        select(r.id, r.tenant)
        .join_from(wakes, calls, of_job)
        .join(requests, r.call_id == c.id)
        .where(w.graph.not_in(own_graphs), w.due_at <= store.now() - _PATIENCE)
        .where(IS_OPEN, c.owed.is_not(None), r.status == "approved", r.stuck.is_(None))
        .limit(_MOST)
    )

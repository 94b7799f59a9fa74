"""Giving a stuck request's thread back to the workers."""

from sqlalchemy import select, update

from ..._model.errors import ApprovalError
from ..._model.request import ApprovalRequest
from . import queries
from .tables import requests, wakes
from .writing import Store

r, w = requests.c, wakes.c


def retry(store: Store, request_id: str, by: str | None) -> ApprovalRequest:
    with store.writing() as writer:
        execute = writer.connection.execute
        request = queries.get(writer.connection, request_id)
        row = execute(select(r.graph, r.thread_key, r.stuck).where(r.id == request_id)).one()
        if row.stuck is None:
            raise ApprovalError(
                f"Request {request_id} is not stuck, so there is nothing to retry. Its status is "
                f"{request.status}."
            )
        theirs = r.thread_key == row.thread_key, r.graph == row.graph, r.stuck.is_not(None)
        execute(update(requests).where(*theirs).values(stuck=None))
        writer.wake(row.graph, request.thread_id, store.now())
        job = update(wakes).where(w.graph == row.graph, w.thread_key == row.thread_key)
        execute(job.values(failures=0, forced=True))
        writer.note("retried", request_id=request_id, tool=request.name, by=by)
        writer.wakes_workers = True
        return queries.get(writer.connection, request_id)

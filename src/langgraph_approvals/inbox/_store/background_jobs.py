"""What the job of a background call needs to know of other jobs."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import exists, select, update

from . import reading
from .columns import fingerprint
from .jobs import Job
from .reading import StoredCall
from .tables import wakes
from .writing import Store

w = wakes.c


def read_call(store: Store, call_id: str) -> StoredCall | None:
    with store.database.connect() as connection:
        return reading.load(connection, reading.BY_ID, id=call_id).get(call_id)


def is_being_resumed(store: Store, graph: str, names: Collection[str]) -> bool:
    """Whether one of these jobs has begun a run, and is going to come back to it."""
    named = w.graph == graph, w.thread_key.in_([*map(fingerprint, names)])
    found = exists().where(*named, w.resume.is_not(None), w.due_at.is_not(None))
    with store.database.connect() as connection:
        return bool(connection.scalar(select(found)))


def end_rest(job: Job, due: datetime) -> None:
    """Make a job that waits due again, unless a worker has taken it."""
    its = w.graph == job.graph, w.thread_key == fingerprint(job.thread_id)
    resting = w.worker.is_(None), w.leased_until.is_not(None)
    with job.store.writing(thread=job.thread_id) as writer:
        writer.connection.execute(update(wakes).where(*its, *resting).values(due_at=due))

"""Finding the calls that nothing will need again, and emptying them."""

from datetime import datetime

from sqlalchemy import ColumnElement, exists, func, or_, select, update

from . import emptied, outbox
from .grant_tables import IS_SUSPENDED, grants
from .store import Store
from .tables import IS_OPEN, calls, events, requests, wakes

c = calls.c
e = events.c
r = requests.c
# A replayed `request_approval` hands its node the reviewer's data again. Without it, the node would
# go on with the schema's defaults.
_RELEASED_DATA = (
    (e.type == "decided")
    & e.content.contains('"data":', autoescape=True)
    & exists()
    .where(r.id == e.request_id, r.mode == "node", r.status == "approved")
    .correlate(events)
)
_CAN_BE_EMPTIED = emptied.HAS_CONTENTS & ~_RELEASED_DATA


def count_finished(store: Store, before: datetime) -> int:
    with store.database.connect() as connection:
        return connection.execute(select(func.count(c.id)).where(*_finished(before))).scalar_one()


def finished(store: Store, before: datetime, *, after: str, limit: int) -> list[str]:
    """A page of the ids of the calls that can be emptied."""
    page = select(c.id).where(c.id > after, *_finished(before)).order_by(c.id).limit(limit)
    with store.database.connect() as connection:
        return list(connection.scalars(page))


def count_requests(store: Store, call_ids: list[str]) -> int:
    with store.database.connect() as connection:
        return connection.execute(select(func.count()).where(r.call_id.in_(call_ids))).scalar_one()


def empty(store: Store, candidates: list[str], before: datetime, by: str | None) -> int:
    """Drop these calls' contents, and put that on the record. Returns the number of requests."""
    with store.writing() as writer:
        execute = writer.connection.execute
        # Asked again, now that no other writer can reopen one.
        ids = [*execute(select(c.id).where(c.id.in_(candidates), *_finished(before))).scalars()]
        if not ids:
            return 0
        answer = emptied.drop_contents(writer, ids, only=_CAN_BE_EMPTIED)
        execute(update(calls).where(c.id.in_(ids)).values(pruned=True))
        outbox.prune(writer.connection, ids)
        count = execute(update(requests).where(r.call_id.in_(ids)).values(search=None)).rowcount
        writer.concerns(*execute(select(c.tenant).where(c.id.in_(ids)).distinct()).scalars())
        writer.note("pruned", by=by, before=before.isoformat(), requests=count, **answer.fields())
        return count


def _finished(before: datetime) -> list[ColumnElement[bool]]:
    sibling = calls.alias().c
    w = wakes.c
    # Resuming a thread replays its finished calls, and those return the results stored here.
    thread_waits = exists().where(
        sibling.thread_key == c.thread_key, sibling.graph == c.graph, IS_OPEN
    )
    being_resumed = exists().where(
        w.graph == c.graph, w.thread_key == c.thread_key, w.resume.is_not(None)
    )
    suspends = r.id.in_(select(grants.c.suspended_by).where(IS_SUSPENDED))
    needs_a_person = exists().where(
        r.call_id == c.id, or_(r.unsettled, r.stuck.is_not(None), r.status == "pending", suspends)
    )
    has_contents = exists().where(e.call_id == c.id, _CAN_BE_EMPTIED)
    return [c.updated_at < before, has_contents, ~thread_waits, ~being_resumed, ~needs_a_person]

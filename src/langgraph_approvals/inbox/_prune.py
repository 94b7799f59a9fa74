"""Dropping the contents of finished requests. Their skeletons stay, and so does the chain."""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, exists, func, or_, select, update

from .. import _clock
from .._model.decisions import MAX_NAME
from ._audit import checksum
from ._notify import outbox
from ._store.tables import calls, events, requests, wakes
from ._store.writing import Store
from ._streaming import Progress

_BATCH = 200  # calls in one transaction, during which every other writer waits
c, e, r = calls.c, events.c, requests.c
# A replayed `request_approval` hands its node the reviewer's data again. Without it, the node would
# go on with the schema's defaults.
_RELEASED_DATA = (e.type == "decided") & exists().where(
    r.id == e.request_id, r.mode == "node", r.status == "approved"
).correlate(events)
_HAS_CONTENTS = e.content.is_not(None) & ~_RELEASED_DATA


def prune(
    store: Store,
    older_than: timedelta,
    *,
    by: str | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> int:
    if not isinstance(older_than, timedelta):
        raise TypeError("older_than must be a timedelta, such as timedelta(days=90).")
    if older_than < timedelta(0):
        raise ValueError("older_than cannot be negative.")
    if by is not None and (not isinstance(by, str) or len(by) > MAX_NAME):
        raise ValueError(f"by must be a name of at most {MAX_NAME} characters.")
    try:
        before = _clock.now() - older_than
    except OverflowError:
        return 0
    due = select(c.id).where(*_finished(before))
    total = done = pruned = 0
    if progress:
        with store.database.connect() as connection:
            total = connection.execute(due.with_only_columns(func.count(c.id))).scalar_one()
    last = ""
    while True:
        with store.database.connect() as connection:
            ids = list(connection.scalars(due.where(c.id > last).order_by(c.id).limit(_BATCH)))
            if not ids:
                return pruned
            if dry_run:
                theirs = select(func.count()).where(*_requests_of(ids))
                pruned += connection.execute(theirs).scalar_one()
        if not dry_run:
            pruned += _empty(store, ids, before, by)
        last, done = ids[-1], done + len(ids)
        if progress:
            progress(done, max(done, total))


def _finished(before: datetime) -> list[ColumnElement[bool]]:
    """Calls that nothing will need again."""
    sibling, w = calls.alias().c, wakes.c
    # Resuming a thread replays its finished calls, and those return the results stored here.
    thread_waits = exists().where(
        sibling.thread_key == c.thread_key,
        sibling.graph == c.graph,
        or_(sibling.live, sibling.held, sibling.owed.is_not(None)),
    )
    being_resumed = exists().where(
        w.graph == c.graph, w.thread_key == c.thread_key, w.resume.is_not(None)
    )
    needs_a_person = exists().where(
        r.thread_key == c.thread_key,
        r.call_id == c.id,
        or_(r.unsettled, r.stuck.is_not(None), r.status == "pending"),
    )
    has_contents = exists().where(e.call_id == c.id, _HAS_CONTENTS)
    return [c.updated_at < before, has_contents, ~thread_waits, ~being_resumed, ~needs_a_person]


def _requests_of(ids: list[str]) -> list[ColumnElement[bool]]:
    # Requests have no index by call, but their events have.
    return [r.id.in_(select(e.request_id).where(e.call_id.in_(ids)))]


def _empty(store: Store, candidates: list[str], before: datetime, by: str | None) -> int:
    with store.writing() as writer:
        execute = writer.connection.execute
        # Asked again, now that no other writer can reopen one.
        ids = [*execute(select(c.id).where(c.id.in_(candidates), *_finished(before))).scalars()]
        if not ids:
            return 0
        emptied = update(events).where(e.call_id.in_(ids), _HAS_CONTENTS).values(content=None)
        hashes = [*execute(emptied.returning(e.hash)).scalars()]
        execute(update(calls).where(c.id.in_(ids)).values(pruned=True))
        outbox.prune(writer.connection, ids)
        unlisted = update(requests).where(*_requests_of(ids))
        count: int = execute(unlisted.values(search=None, changed=writer.change)).rowcount
        writer.note(
            "pruned", by=by, before=before.isoformat(), requests=count, checksum=checksum(hashes)
        )
        return count

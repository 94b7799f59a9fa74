"""Withdrawing and erasing some calls, in one transaction that shuts out all other writers."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    bindparam,
    delete,
    false,
    or_,
    select,
    update,
)

from ..._model.errors import ApprovalError
from ..._model.privacy import FORGOTTEN
from ..._model.state import CallState
from ...inbox._store import chain, emptied, names, projections, reading
from ...inbox._store.columns import DatabaseNow, fingerprint
from ...inbox._store.guards import Outdated
from ...inbox._store.job_names import job_name
from ...inbox._store.leases import leases
from ...inbox._store.reading import StoredCall
from ...inbox._store.store import Store
from ...inbox._store.tables import IS_OPEN, calls, events, requests, wakes
from ...inbox._store.writing import Writer
from ..choices import Choices, Job, choose
from . import notifications

c, e, r, w = calls.c, events.c, requests.c, wakes.c
_SET_SKELETON = update(events).where(e.seq == bindparam("event"))
_SET_REQUEST = update(requests).where(r.id == bindparam("request"))


@dataclass(frozen=True)
class Done:
    """What one transaction did, or would do.

    Attributes:
        calls: By id, as they were before.
        in_use: The graphs and threads that a run or a worker has now.
    """

    choices: Choices
    calls: Mapping[str, StoredCall]
    in_use: Collection[tuple[str, str]]


def rehearse(store: Store, call_ids: list[str], by: str) -> Done:
    with store.database.snapshot() as connection:
        return _chosen(connection, call_ids, by, store.now(), locks=False)


def erase(store: Store, call_ids: list[str], by: str) -> Done:
    with store.writing() as writer:
        execute = writer.connection.execute
        done = _chosen(writer.connection, call_ids, by, store.now(), locks=True)
        choices = done.choices
        erased = [_appended(writer, call, choices) for call in done.calls.values()]
        erased = [call for call in erased if call.id in choices.erased]
        if not erased:
            return done
        ids = [call.id for call in erased]
        answer = emptied.drop_contents(writer, ids)
        names_checksum = _drop_names(writer.connection, ids)
        _clear_rows(writer.connection, ids)
        notifications.erase(writer.connection, ids)
        execute(delete(wakes).where(_among(wakes, choices.dropped_jobs)))
        lapsed = _leases_of(erased), leases.c.until <= DatabaseNow()
        execute(delete(leases).where(*lapsed))
        for part in store.parts:
            part.calls_forgotten(writer, [(call.graph, call.state) for call in erased])
        count = sum(len(call.state.requests) for call in erased)
        writer.note("forgotten", by=by, requests=count, **answer.fields(names_checksum))
    return done


# The facts


def _chosen(
    connection: Connection, call_ids: list[str], by: str, now: datetime, *, locks: bool
) -> Done:
    loaded = reading.load(connection, reading.BY_IDS, ids=call_ids)
    found = {id: call for id, call in loaded.items() if not call.state.is_forgotten}
    jobs = _jobs(connection, found.values(), locks=locks)
    states = {id: call.state for id, call in found.items()}
    choices = choose(states, jobs, _unfinished_plans(connection, states.values()), by=by, now=now)

    live = select(leases.c.graph, leases.c.thread_key).where(leases.c.until > DatabaseNow())
    taken = {tuple(row) for row in connection.execute(live.where(_leases_of(found.values())))}
    taken |= {job.key for job in jobs if job.is_claimed}
    in_use = {
        (call.graph, _thread_id(call))
        for call in found.values()
        if not taken.isdisjoint([_job_key(call), _thread_key(call)])
    }
    return Done(choices, found, in_use)


def _unfinished_plans(connection: Connection, of: Iterable[CallState]) -> list[str]:
    """A step's plan may be in another transaction's calls."""
    ids = {step["plan"] for call in of if (step := call.current.asked.get("step_of"))}
    is_unfinished = r.status.in_(["approved", "running"]) | r.unsettled
    return [*connection.scalars(select(r.id).where(r.id.in_(ids), is_unfinished))] if ids else []


def _jobs(connection: Connection, of: Iterable[StoredCall], *, locks: bool) -> list[Job]:
    is_claimed = w.worker.is_not(None) & (w.leased_until > DatabaseNow())
    statement = select(w.graph, w.thread_key, w.resume, is_claimed)
    statement = statement.where(_among(wakes, {_job_key(call) for call in of}))
    if locks:  # a worker claims a job without the writers' lock
        statement = statement.with_for_update()
    jobs = []
    for graph, key, resume, is_taken in connection.execute(statement).all():
        open_calls = select(c.id).where(c.graph == graph, c.thread_key == key, IS_OPEN)
        request_ids = json.loads(resume)["requests"] if resume else []
        resumed = select(r.call_id).where(r.id.in_(request_ids))
        job = Job(
            key=(graph, key),
            open_calls=connection.scalars(open_calls).all(),
            resumed=connection.scalars(resumed).all() if request_ids else [],
            is_claimed=bool(is_taken),
        )
        jobs.append(job)
    return jobs


def _thread_id(call: StoredCall) -> str:
    return call.state.requests[0].asked["thread_id"]


def _thread_key(call: StoredCall) -> tuple[str, str]:
    return call.graph, fingerprint(_thread_id(call))


def _job_key(call: StoredCall) -> tuple[str, str]:
    return call.graph, fingerprint(job_name(call.id, call.state))


def _leases_of(of: Iterable[StoredCall]) -> ColumnElement[bool]:
    return _among(leases, {key for call in of for key in (_thread_key(call), _job_key(call))})


def _among(table: Table, keys: Collection[tuple[str, str]]) -> ColumnElement[bool]:
    """By graph and thread key. SQLite would read the whole table for a list of pairs."""
    pairs = ((table.c.graph == graph) & (table.c.thread_key == key) for graph, key in keys)
    return or_(false(), *pairs)


# The steps


def _appended(writer: Writer, call: StoredCall, choices: Choices) -> StoredCall:
    """The `erased` event also makes the append of whoever has read the call before it fail."""
    if not (new := choices.appends[call.id]):
        return call
    try:
        return writer.append(call, new)
    except Outdated:
        raise ApprovalError(
            f"Events of request {call.state.current.id} are missing from the record, so it was "
            "not erased. Run `approvals audit verify`."
        ) from None


def _drop_names(connection: Connection, call_ids: list[str]) -> int:
    """Returns the checksum of the events that had any."""
    rows = connection.execute(select(e.seq, e.hash, e.skeleton).where(e.call_id.in_(call_ids)))
    changes = [(row, names.nameless(row.skeleton)) for row in rows]
    changes = [(row, nameless) for row, nameless in changes if nameless != row.skeleton]
    if not changes:
        return 0
    # A trigger takes any change of a skeleton for tampering, and has the tally worked out anew.
    tallied = connection.scalars(select(r.id).where(r.call_id.in_(call_ids), r.is_tallied)).all()
    values = [{"event": row.seq, "skeleton": nameless} for row, nameless in changes]
    connection.execute(_SET_SKELETON, values)
    connection.execute(update(requests).where(r.id.in_(tallied)).values(is_tallied=True))
    return chain.names_checksum(row.hash for row, _ in changes)


def _clear_rows(connection: Connection, call_ids: list[str]) -> None:
    """Work the calls' rows out again from what is left of their events."""
    rows = []
    unlinked = []
    for call in reading.load(connection, reading.BY_IDS, ids=call_ids).values():
        if _thread_id(call) == FORGOTTEN:
            unlinked.append(call.id)
        for request in call.state.requests:
            columns = projections.changing_columns(request)
            row = {name: columns[name] for name in ("decided_by", "reviewers", "not_for")}
            row.update(request=request.id, assignee=projections.assignee(request))
            rows.append({**row, "thread_id": FORGOTTEN, "search": None, "stuck": None})
    connection.execute(_SET_REQUEST, rows)
    connection.execute(update(calls).where(c.id.in_(call_ids)).values(pruned=True, owed=None))
    # The key is a hash of the thread's id, which anybody could try a guess against. Where an
    # earlier release has sealed the id in, it stays, so that the next `forget` reports that too.
    connection.execute(update(calls).where(c.id.in_(unlinked)).values(thread_key=c.id))
    connection.execute(update(requests).where(r.call_id.in_(unlinked)).values(thread_key=r.call_id))

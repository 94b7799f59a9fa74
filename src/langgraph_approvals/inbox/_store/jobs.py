"""The workers' queue. A job is one thread that needs a look, and one worker has it at a time."""

import json
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    Boolean,
    Text,
    bindparam,
    case,
    delete,
    exists,
    func,
    literal_column,
    null,
    or_,
    select,
    true,
    tuple_,
    update,
)
from sqlalchemy.dialects import postgresql

from ... import _clock
from ..._model.values import dumps
from . import lines, outbox, reading
from .columns import DatabaseNow, Moment, fingerprint
from .job_names import background_call
from .leases import FROM_NOW, NO_FLUSH, TAKE_IF_FREE, bookkeeping, freeing, lasting, leases, send
from .reading import StoredCall
from .script import Script
from .store import Store
from .stuck import NO_WORKER
from .tables import IS_OPEN, calls, requests, wakes
from .writing import Writer

w = wakes.c
c = calls.c
r = requests.c
# With a worker, `leased_until` is by the database's clock. Without, it ends a rest.
_DUE = (
    select(w.graph, w.thread_key)
    .where(
        w.graph.in_(bindparam("graphs", expanding=True)),
        w.due_at <= bindparam("due"),
        or_(
            w.leased_until.is_(None),
            w.worker.is_(None) & (w.leased_until <= bindparam("rested")),
            w.worker.is_not(None)
            & (w.leased_until <= DatabaseNow())
            & bindparam("take_over", type_=Boolean),
        ),
    )
    .order_by(w.due_at)
    .limit(bindparam("most"))
)
# As a plain subquery, PostgreSQL may run it again for each row, and take more than the limit.
_TAKEN = (
    _DUE.with_for_update(skip_locked=True)
    .cte("taken")
    .prefix_with("MATERIALIZED", dialect="postgresql")
)
# As text, since SQLAlchemy drops the tables' names from SQLite's RETURNING.
_HAS_CALLS = literal_column(
    "EXISTS (SELECT 1 FROM approvals_calls AS c WHERE c.graph = approvals_wakes.graph "
    f"AND c.thread_key = approvals_wakes.thread_key AND {IS_OPEN.text})",
    Boolean,
).label("has_calls")
_TAKE = (
    update(wakes)
    .values(leased_until=FROM_NOW, worker=bindparam("token"))
    .returning(w.graph, w.thread_id, w.worker, w.failures, w.forced, w.resume, _HAS_CALLS)
    .returning(w.waits_for)
)
_CLAIM = _TAKE.where(tuple_(w.graph, w.thread_key).in_(select(_TAKEN)))
_CLAIMED = _CLAIM.returning(w.thread_key).cte("claimed")
_HOLDER = _CLAIMED.c.worker + _CLAIMED.c.thread_key + _CLAIMED.c.graph.cast(Text)
_LEASE_END = FROM_NOW - bindparam("shorter", type_=BigInteger)
_LEASED = (
    postgresql.insert(leases)
    .from_select(
        ["graph", "thread_key", "holder", "until"],
        select(_CLAIMED.c.graph, _CLAIMED.c.thread_key, _HOLDER, _LEASE_END).where(
            _CLAIMED.c.graph.in_(bindparam("leased", expanding=True))
        ),
    )
    .on_conflict_do_nothing()
    .returning(leases.c.holder)
    .cte("leased")
)
# If a crash takes a claim back, the job is only claimed again.
_CLAIM_ON_POSTGRES = select(
    _CLAIMED, _LEASED.c.holder, func.set_config("synchronous_commit", "off", true())
).outerjoin_from(_CLAIMED, _LEASED, _LEASED.c.holder == _HOLDER)
_ITS = (w.graph == bindparam("g"), w.thread_key == bindparam("t"))
_CLAIM_ONE = _TAKE.where(*_ITS, w.resume.is_(None) | w.worker.is_(None))
_MINE = (*_ITS, w.worker == bindparam("o"))
_SET = update(wakes).where(*_MINE)
_RENEW = _SET.values(leased_until=FROM_NOW).returning(w.failures)

_OPEN = (c.graph == bindparam("g"), c.thread_key == bindparam("t"), IS_OPEN)
_NEWS = exists().where(*_OPEN, c.owed.is_not(None))
_TIMER = select(func.min(c.timer)).where(*_OPEN)
_NOW = bindparam("now", type_=Moment)
_DROP = delete(wakes).where(*_MINE, ~_NEWS, _TIMER.scalar_subquery().is_(None))
_UNTIL_NEXT = _SET.values(due_at=case((_NEWS, _NOW), else_=_TIMER.scalar_subquery()))
_UNTIL_TIMER = _SET.values(due_at=_TIMER.where(c.timer > _NOW).scalar_subquery())
_REST_UNLESS_CALLED = _SET.values(
    due_at=case((w.is_called, _NOW), else_=bindparam("due", type_=Moment)),
    leased_until=case((w.is_called, null()), else_=bindparam("rested", type_=Moment)),
)
_SERVED = (
    update(calls).where(c.id == bindparam("call"), c.owed == bindparam("news")).values(owed=None)
)
_FLAG = update(requests).where(r.id == bindparam("request"), exists().where(*_MINE))
_IS_MINE = select(exists().where(*_MINE))
# A worker that has lost its claim must leave alone what its successor has flagged.
_IS_NOT_OVERTAKEN = (bindparam("o") == "") | exists().where(*_MINE)
_UNFLAG_ANY = update(requests).where(r.stuck.is_not(None), _IS_NOT_OVERTAKEN).values(stuck=None)
_UNFLAG = _UNFLAG_ANY.where(
    r.graph == bindparam("g"),
    r.thread_key == bindparam("t"),
    exists().where(c.id == r.call_id, c.thread_key == r.thread_key),
)
_UNFLAG_CALL = _UNFLAG_ANY.where(r.call_id == bindparam("call"))
_ATTENDED = (
    update(requests)
    .where(r.stuck == NO_WORKER, r.call_id.in_(select(c.id).where(*_OPEN)))
    .values(stuck=None)
)


@dataclass(frozen=True)
class Resume:
    """A run that a worker began. It stays on the job until the application has heard of its end."""

    token: str
    checkpoint_id: str
    requests: list[str]
    is_async: bool
    unreported: int = 0
    """Tries in a row whose worker never came back to say how they went."""
    company: Sequence[str] = ()
    """The ids of other jobs' calls for which the run is made too."""


class ClaimedLease(NamedTuple):
    """The thread's lease, where it came with the claim. `taken_at` is a monotonic time."""

    holder: str
    taken_at: float


@dataclass
class Job:
    """A claimed job. In each method, `served` maps the calls whose news is spent to their `owed`.

    Attributes:
        worker: The claim's token. Without one, the job is not on record, and has no retries.
        forced: Whether a person has asked for another try.
        has_calls: Whether the thread had an open call when the job was claimed.
        waits_for: The key of the line that it stands in. Each ending but `wait_in_line`
            takes it out of that line.
    """

    store: Store
    graph: str
    thread_id: str
    worker: str | None = None
    failures: int = 0
    forced: bool = False
    resume: Resume | None = None
    has_calls: bool = True
    waits_for: str | None = None
    lease: ClaimedLease | None = None

    def open_calls(self) -> dict[str, StoredCall]:
        return open_calls(self.store, self.graph, self.thread_id)

    def renew(self) -> bool:
        """Extend the claim, and store `resume`. False if another worker has taken over.

        It waits for the disk, which also keeps the claim and the lease: a run can outlive a crash
        of the database, and nobody would finish or report one that is not on record.
        """
        if self.worker is None:
            return True
        values = {**self._mine, **_claim_length(), "resume": self._resume_text()}
        with self.store.database.connect() as connection:
            script = Script(connection)
            script.add(_RENEW, values)
            return bool(script.send())

    def done(
        self, served: Mapping[str, int], flags: Mapping[str, str] = {}, holder: str | None = None
    ) -> None:
        """Give the job up until the thread's next news or timer. Only `flags` stay on it.

        The lease of `holder` on the thread is freed with it.
        """
        self.resume = None
        now = self.store.now()
        with self._ending() as writer:
            if self.store.database.is_postgres:  # if a crash takes it back, the visit is repeated
                writer.defer(NO_FLUSH, {})
            self._announce(writer, flags)
            if call := background_call(self.thread_id):
                writer.defer(_UNFLAG_CALL, {**self._mine, "call": call})
            else:
                writer.defer(_UNFLAG, self._mine)
            self._record(writer, served, flags)
            writer.defer(_DROP, self._mine)
            writer.defer(_UNTIL_NEXT, self._released(failures=0, forced=False, now=now))
            if holder:  # last, since a claim too locks the job before the lease
                for statement, values in freeing(self.graph, self.thread_id, holder):
                    writer.defer(statement, values)

    def wait(self, served: Mapping[str, int], seconds: float, flags: Mapping[str, str]) -> None:
        """Look again after a rest. `flags` tell people why these requests do not get on."""
        now = self.store.now()
        rest = {"due_at": now, "leased_until": now + timedelta(seconds=seconds)}
        with self._ending() as writer:
            writer.defer(_ATTENDED, {"g": self.graph, "t": self._mine["t"]})
            self._announce(writer, flags)
            self._record(writer, served, flags)
            writer.defer(_SET, self._released(**rest, **({"forced": False} if flags else {})))

    def join_line(self, name: str, since: datetime) -> None:
        """Before a look at a thread or call that the job may wait for. The oldest comes first."""
        self.waits_for = fingerprint(name)
        place = {"waits_for": self.waits_for, "in_line_since": since, "is_called": False}
        values = {**self._mine, **place, "resume": self._resume_text()}
        send(self.store.database, [(_SET, values)], durable=False)

    def call_line_at_end(self, name: str) -> None:
        """Have the job's ending call a line that may be waiting for this visit."""
        self.waits_for = fingerprint(name)

    def call_line(self, name: str) -> None:
        call = {"g": self.graph, "line": fingerprint(name), "now": self.store.now()}
        send(self.store.database, [(lines.CALL_FIRST, call)], durable=False)

    def wait_in_line(self, seconds: float, flags: Mapping[str, str], *, is_paused: bool) -> None:
        """After `join_line`: rest until the job is called, or for this long.

        A single pass cuts the rest short, unless it is for a thread that is paused.
        """
        now = self.store.now()
        end = now + timedelta(seconds=seconds)
        rest = {"due": end, "rested": None} if is_paused else {"due": now, "rested": end}
        values = self._released(now=now, **rest)
        del values["leased_until"]
        if flags:
            values["forced"] = False
        with self.store.writing(thread=self.thread_id) as writer:
            writer.defer(_ATTENDED, {"g": self.graph, "t": self._mine["t"]})
            self._announce(writer, flags)
            self._record(writer, {}, flags)
            writer.defer(_REST_UNLESS_CALLED, values)

    def failed(
        self, served: Mapping[str, int], request_ids: Collection[str], why: str, attempts: int
    ) -> bool:
        """Back off, or after the last attempt show the requests as stuck. True for the latter."""
        failures = self.failures + 1
        now = self.store.now()
        stuck = failures >= attempts
        with self._ending() as writer:
            flags = dict.fromkeys(request_ids, why) if stuck else {}
            writer.defer(_ATTENDED, {"g": self.graph, "t": self._mine["t"]})
            self._announce(writer, flags)
            self._record(writer, served, flags)
            if stuck:
                writer.defer(_UNTIL_TIMER, self._released(failures=failures, now=now))
            else:
                due = now + timedelta(seconds=2 ** min(failures - 1, 8))
                writer.defer(_SET, self._released(failures=failures, due_at=due))
        return stuck

    @contextmanager
    def _ending(self) -> Iterator[Writer]:
        """The transaction of an ending that leaves the line, if the job is in one."""
        with self.store.writing(thread=self.thread_id) as writer:
            if line := self.waits_for:
                writer.lock(f"line {line}")  # or two that leave could each wait to call the other
                writer.defer(_SET, {**self._mine, **lines.OUT_OF_LINE})
                call = {"g": self.graph, "line": line, "now": self.store.now()}
                writer.defer(lines.CALL_FIRST, call)
            yield writer

    @property
    def _mine(self) -> dict[str, str]:
        return {"g": self.graph, "t": fingerprint(self.thread_id), "o": self.worker or ""}

    def _resume_text(self) -> str | None:
        if self.resume is None:
            return None
        fields = asdict(self.resume)
        if not self.resume.company:
            del fields["company"]
        return dumps(fields)

    def _announce(self, writer: Writer, flags: Mapping[str, str]) -> None:
        """Before any flag changes, since only a request that was not stuck is news."""
        if flags and writer.connection.scalar(_IS_MINE, self._mine):
            outbox.write_stuck(writer, list(flags))

    def _record(self, writer: Writer, served: Mapping[str, int], flags: Mapping[str, str]) -> None:
        writer.concerns_job(self.graph, self._mine["t"])
        for call, news in served.items():
            writer.defer(_SERVED, {"call": call, "news": news})
        for request_id, why in flags.items():
            writer.defer(_FLAG, {**self._mine, "request": request_id, "stuck": why})

    def _released(self, **more: object) -> dict[str, object]:
        self.resume = self.resume and replace(self.resume, unreported=0)
        free = {"worker": None, "leased_until": None, "resume": self._resume_text()}
        return {**self._mine, **free, **more}


def _claim_length() -> dict[str, int]:
    # Longer than an effect's lease and a thread's, so that whoever takes over finds those lapsed.
    return lasting(_clock.LEASE + 4 * _clock.HEARTBEAT)


def claim(
    store: Store,
    graphs: Collection[str],
    most: int,
    *,
    due_by: datetime | None = None,
    take_over: bool = True,
    expected: bool = False,
    leased: Collection[str] = (),
) -> list[Job]:
    """Claim jobs that are due.

    Args:
        due_by: For a single pass: its start. Jobs that only `wait` are then taken at once.
        take_over: Whether to take jobs whose worker has let its claim lapse.
        expected: Whether some are likely to be due. If not, look before taking any lock.
        leased: The graphs whose threads' leases are taken too, where nobody has them.
    """
    now = store.now()
    values = {"graphs": list(graphs), "most": most, "due": due_by or now, "take_over": take_over}
    values["rested"] = now + timedelta(days=365) if due_by else now
    if not expected:
        with store.database.connect() as connection:
            if not connection.execute(_DUE, values).all():
                return []
    values.update(_new_claim())
    began = time.monotonic()
    lease = lasting(_clock.LEASE)
    with bookkeeping(store.database) as connection:
        if store.database.is_postgres:
            shorter = _claim_length()["microseconds"] - lease["microseconds"]
            values.update(leased=list(leased), shorter=shorter)
            rows = connection.execute(_CLAIM_ON_POSTGRES, values).all()
            holders = [row.holder for row in rows]
        else:
            rows = connection.execute(_CLAIM, values).all()
            holders = []
            for row in rows:
                new = {"graph": row.graph, "thread_key": fingerprint(row.thread_id), **lease}
                new["holder"] = holder = _clock.new_id()
                is_taken = row.graph in leased and connection.execute(TAKE_IF_FREE, new).rowcount
                holders.append(holder if is_taken else None)
    return [
        replace(_job(store, row), lease=ClaimedLease(holder, began) if holder else None)
        for row, holder in zip(rows, holders, strict=True)
    ]


def claim_thread(store: Store, graph: str, thread_id: str) -> Job:
    """For the holder of the thread's lease: its job, due or not.

    A worker that is telling the application of an earlier resume keeps the job that is on record.
    """
    values = {"g": graph, "t": fingerprint(thread_id), **_new_claim()}
    with bookkeeping(store.database) as connection:
        rows = connection.execute(_CLAIM_ONE, values).all()
    return _job(store, rows[0]) if rows else Job(store, graph, thread_id)


def _new_claim() -> dict[str, object]:
    return {"token": _clock.new_id(), **_claim_length()}


def _job(store: Store, row: Sequence[Any]) -> Job:
    graph, thread_id, worker, failures, forced, stored, has_calls, waits_for = row[:8]
    resume = Resume(**json.loads(stored)) if stored else None
    return Job(store, graph, thread_id, worker, failures, forced, resume, has_calls, waits_for)


def renew(store: Store, jobs: Collection[Job]) -> None:
    theirs = w.thread_key.in_({fingerprint(job.thread_id) for job in jobs})
    owned = w.graph.in_({job.graph for job in jobs}), w.worker.in_({job.worker for job in jobs})
    # Waiting for one row while it holds others could deadlock with a writer that wakes many.
    free = select(w.graph, w.thread_key).where(theirs, *owned).with_for_update(skip_locked=True)
    renewal = update(wakes).where(tuple_(w.graph, w.thread_key).in_(free))
    with bookkeeping(store.database) as connection:
        connection.execute(renewal.values(leased_until=FROM_NOW), _claim_length())


def open_calls(store: Store, graph: str, thread_id: str) -> dict[str, StoredCall]:
    """The thread's calls that a worker may yet have to act on."""
    with store.database.connect() as connection:
        thread = fingerprint(thread_id)
        return reading.load(connection, reading.OPEN_OF_THREAD, thread=thread, graph_name=graph)


def calls_of(store: Store, request_ids: Collection[str]) -> dict[str, StoredCall]:
    """Each request's call."""
    with store.database.connect() as connection:
        return {each: reading.call_of(connection, each) for each in request_ids}


def graphs_due(store: Store) -> list[str]:
    """The graphs that have a thread which is due, and which no worker has taken."""
    due = select(w.graph).where(w.due_at <= store.now(), w.leased_until.is_(None)).distinct()
    with store.database.connect() as connection:
        return sorted(connection.scalars(due))


def tenants_of_resume(store: Store, graph: str, thread_id: str, token: str) -> list[str]:
    """What a run on an Agent Server can learn of the resume that a worker began it for.

    Returns:
        The tenants of its requests, newest first. Empty unless the resume is still under way.
    """
    job = select(w.resume).where(w.graph == graph, w.thread_key == fingerprint(thread_id))
    with store.database.connect() as connection:
        stored = connection.scalar(job)
        if not stored or (resume := Resume(**json.loads(stored))).token != token:
            return []
        theirs = select(r.tenant).where(r.id.in_(resume.requests)).order_by(r.seq.desc())
        return list(connection.scalars(theirs))

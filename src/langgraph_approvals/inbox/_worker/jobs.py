"""The workers' queue. A job is a lease on one thread."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import bindparam, delete, func, or_, select, tuple_, update

from ... import _clock
from ..._model.values import dumps
from .._store.tables import calls, requests, wakes
from .._store.writing import Store, Writer

w = wakes.c
_DUE = (
    select(w.graph, w.thread_key)
    .where(
        w.graph.in_(bindparam("graphs", expanding=True)),
        w.due_at <= bindparam("due"),
        or_(
            w.leased_until.is_(None),
            w.owner.is_(None) & (w.leased_until <= bindparam("rested")),
            w.leased_until <= bindparam("lapsed"),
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
_CLAIM = (
    update(wakes)
    .where(tuple_(w.graph, w.thread_key).in_(select(_TAKEN)))
    .returning(w.graph, w.thread_key, w.thread_id, w.owner, w.failures, w.forced, w.resume)
)
_MINE = (w.graph == bindparam("g"), w.thread_key == bindparam("t"), w.owner == bindparam("o"))
_SET, _DROP = update(wakes).where(*_MINE), delete(wakes).where(*_MINE)
_SERVED = (
    update(calls)
    .where(calls.c.id == bindparam("call"), calls.c.owed == bindparam("news"))
    .values(owed=None)
)
_LEFT = select(func.count(calls.c.owed), func.min(calls.c.timer)).where(
    calls.c.graph == bindparam("g"), calls.c.thread_key == bindparam("t")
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


@dataclass
class Job:
    store: Store
    graph: str
    thread_key: str
    thread_id: str
    owner: str
    failures: int
    forced: bool
    resume: Resume | None

    @property
    def _mine(self) -> dict[str, str]:
        return {"g": self.graph, "t": self.thread_key, "o": self.owner}

    def renew(self) -> bool:
        """Extend the lease, and store `resume`. False if another worker has taken over."""
        values = {**self._mine, "leased_until": _lease(), "resume": self._resume_text()}
        with self.store.database.connect() as connection:
            return bool(connection.execute(_SET, values).rowcount)

    def done(self, served: Mapping[str, int]) -> None:
        """Give the thread up until its next news or timer. `served` maps calls to their `owed`."""
        with self.store.writing() as writer:
            execute = writer.connection.execute
            self._serve(writer, served)
            owed, timer = execute(_LEFT, self._mine).one()
            self.resume = None
            if self.failures:
                self._show_stuck(writer, (), None)
            if owed or timer:
                self._release(writer, _clock.now() if owed else timer, failures=0, forced=False)
            else:
                execute(_DROP, self._mine)

    def wait(self, served: Mapping[str, int], seconds: float, stuck: Mapping[str, str]) -> None:
        """Look again soon: some other run has the thread."""
        now = _clock.now()
        with self.store.writing() as writer:
            self._serve(writer, served)
            failures = max(self.failures, bool(stuck))
            rest = now + timedelta(seconds=seconds)
            if self._release(writer, now, failures=int(failures), leased_until=rest):
                for request_id, why in stuck.items():
                    self._show_stuck(writer, [request_id], why)

    def failed(
        self, served: Mapping[str, int], request_ids: Collection[str], why: str, attempts: int
    ) -> bool:
        """Back off, or after the last attempt show the requests as stuck. True for the latter."""
        failures, now = self.failures + 1, _clock.now()
        with self.store.writing() as writer:
            self._serve(writer, served)
            due: datetime | None = now + timedelta(seconds=2 ** min(failures - 1, 8))
            if stuck := failures >= attempts:
                ahead = _LEFT.where(calls.c.timer > now)
                due = writer.connection.execute(ahead, self._mine).one()[1]
            if self._release(writer, due, failures=failures) and stuck:
                self._show_stuck(writer, request_ids, why)
        return stuck

    def _resume_text(self) -> str | None:
        return dumps(asdict(self.resume)) if self.resume else None

    def _serve(self, writer: Writer, served: Mapping[str, int]) -> None:
        for call, news in served.items():
            writer.connection.execute(_SERVED, {"call": call, "news": news})

    def _release(self, writer: Writer, due: datetime | None, **more: object) -> bool:
        self.resume = self.resume and replace(self.resume, unreported=0)
        values = {"owner": None, "leased_until": None, "resume": self._resume_text(), **more}
        changed = writer.connection.execute(_SET, {**self._mine, **values, "due_at": due})
        return bool(changed.rowcount)

    def _show_stuck(self, writer: Writer, request_ids: Collection[str], why: str | None) -> None:
        r = requests.c
        which = r.id.in_(request_ids) if why else r.thread_key == self.thread_key
        writer.connection.execute(
            update(requests)
            .where(which, r.graph == self.graph, r.stuck.is_distinct_from(why))
            .values(stuck=why, changed=writer.change)
        )


def _lease() -> datetime:
    # Longer than an effect's, so that whoever takes over finds a dead worker's claim dead too.
    return _clock.now() + timedelta(seconds=_clock.LEASE + 4 * _clock.HEARTBEAT)


def graphs_due(store: Store) -> list[str]:
    """The graphs that have a thread which is due, and which no worker has taken."""
    due = select(w.graph).where(w.due_at <= _clock.now(), w.leased_until.is_(None)).distinct()
    with store.database.connect() as connection:
        return sorted(connection.scalars(due))


def claim(
    store: Store,
    graphs: Collection[str],
    most: int,
    *,
    due_by: datetime | None = None,
    take_over: bool = True,
) -> list[Job]:
    """Lease threads that are due.

    Args:
        due_by: For a single pass: its start. Threads that only `wait` are then taken at once.
        take_over: Whether to take threads whose worker has let its lease lapse.
    """
    now, far = _clock.now(), timedelta(days=365)
    values = {
        "graphs": list(graphs),
        "most": most,
        "due": due_by or now,
        "rested": now + far if due_by else now,
        "lapsed": now if take_over else now - far,
    }
    with store.database.connect() as connection:
        # On SQLite even an UPDATE that finds nothing waits for, and holds up, other writers.
        if not store.database.is_postgres and not connection.execute(_DUE, values).all():
            return []
        lease = {"owner": _clock.new_id(), "leased_until": _lease()}
        rows = connection.execute(_CLAIM, {**values, **lease}).all()
    return [_job(store, *row) for row in rows]


def _job(store: Store, *columns: Any) -> Job:
    *plain, resume = columns
    return Job(store, *plain, resume=Resume(**json.loads(resume)) if resume else None)  # type: ignore[misc]


def renew(store: Store, jobs: Collection[Job]) -> None:
    theirs = w.thread_key.in_({job.thread_key for job in jobs})
    owned = w.graph.in_({job.graph for job in jobs}), w.owner.in_({job.owner for job in jobs})
    # Waiting for one row while it holds others could deadlock with a writer that wakes many.
    free = select(w.graph, w.thread_key).where(theirs, *owned).with_for_update(skip_locked=True)
    renewal = update(wakes).where(tuple_(w.graph, w.thread_key).in_(free))
    with store.database.connect() as connection:
        connection.execute(renewal.values(leased_until=_lease()))

"""The one way in which events reach the database.

On PostgreSQL an append is two round trips. The first locks its thread and reads what the guards
need. The second takes the next numbers from `head`, writes and commits. So writers on different
threads wait for each other's commits, and never for each other's network. SQLite has one writer.

Locks are taken in this order: the inbox, a thread, the guards' own, `head`.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, cast

from sqlalchemy import ClauseElement, Connection, bindparam, select, text

from ..._background.model import needs_worker
from ..._model.event_types import FORMAT, Event, InboxEvent, moves
from ..._model.state import CallState, fold
from . import append_steps, projections
from .audit_keys import REPLACED
from .columns import AnyText, Moment, fingerprint
from .guards import Append, AppendGuard, Outdated, Write
from .job_names import job_name
from .reading import StoredCall
from .script import Script
from .tables import NO_TENANT, head

if TYPE_CHECKING:
    from .store import Store

CHANNEL = "approvals"
"""PostgreSQL's channel for "a worker has something to do now"."""

_INBOX = "inbox"  # a lock that every writer has: shared, or to itself
BOUND_KEY_ID = select(head.c.key_id)
# As text, since SQLAlchemy has an upsert for each dialect.
_WAKE = text(
    "INSERT INTO approvals_wakes (graph, thread_key, thread_id, due_at) "
    "VALUES (:graph, :thread_key, :thread_id, :due_at) "
    "ON CONFLICT (graph, thread_key) DO UPDATE SET due_at = excluded.due_at "
    "WHERE approvals_wakes.due_at IS NULL OR approvals_wakes.due_at > excluded.due_at"
).bindparams(
    bindparam("graph", type_=AnyText),
    bindparam("thread_id", type_=AnyText),
    bindparam("due_at", type_=Moment),
)


@dataclass(frozen=True, slots=True)
class Appended:
    """What one append added. `call.state` includes `events`.

    Attributes:
        receivers: The kinds of notification that each receiver of its tenant takes, by name.
        is_uncovered: Whether the inbox has receivers, and none of them covers its tenant.
    """

    call: StoredCall
    events: Sequence[Event]
    receivers: Mapping[str, Sequence[str]]
    is_uncovered: bool


class Writer:
    """One transaction. Its writes wait for the commit, unless `connection` is asked for.

    Attributes:
        change: A token that stands for this transaction, for `calls.owed`.
        wakes_workers: Set it to have idle workers look at once after the commit.
        has_to_catch_up: Whether an append has seen work for `Store.catch_up`.
    """

    def __init__(self, store: "Store", connection: Connection, script: Script) -> None:
        self.store = store
        self.change = secrets.randbits(62) + 1
        self.wakes_workers = False
        self.has_events = False
        self.has_to_catch_up = False
        self.key_id: str | None = None
        self.appended: list[Appended] = []
        self._connection = connection
        self._script = script
        self._locks: set[str] = set()
        self._is_exclusive = False
        self._is_direct = False
        self._tenants: set[str] = set()
        self._jobs: set[tuple[str, str]] = set()

    @property
    def connection(self) -> Connection:
        """For statements that cannot be deferred. From now on, every write is sent at once."""
        self.lock()
        self._is_direct = True
        self._script.send()
        return self._connection

    def defer(self, statement: ClauseElement, values: Mapping[str, object]) -> None:
        """Write with the commit, which saves a round trip. See `Script.add`."""
        self.lock()
        self._script.add(statement, values)
        if self._is_direct:
            self._script.send()

    def lock(self, *names: str) -> None:
        """Shut out the writers that lock these names. A first call with none shuts out all."""
        store = self.store
        if not store.database.is_postgres or self._is_exclusive:
            return
        if not self._locks:
            # No unsigned event may be under way while the first signed one binds the inbox.
            binds = store.keys.first is not None and store.inbox_key_id is None
            self._is_exclusive = binds or not names
            self._take(_INBOX, shared=not self._is_exclusive)
        if self._is_exclusive:
            return
        for name in names:
            if name not in self._locks:
                self._take(name, shared=False)

    def concerns(self, *tenants: str | None) -> None:
        """Have these tenants' pages look again. `*` is everybody's. An append does it itself."""
        self._tenants.update(tenant or NO_TENANT for tenant in tenants)

    def concerns_job(self, graph: str, thread_key: str) -> None:
        """The same, for the tenants of the calls that a worker's job is about."""
        self._jobs.add((graph, thread_key))

    def note(self, kind: str, /, **fields: object) -> None:
        """Put an event of the inbox itself, which belongs to no call, on the record."""
        self.key_id = self.store.signing_key(self.connection.scalar(BOUND_KEY_ID))
        self._note(kind, fields)

    def replace_key(self, old: str) -> None:
        """Retire the inbox's key. The new one signs this event, whose link covers all before."""
        keys = self.store.keys
        self.key_id = keys.first
        self._note(REPLACED, {"retired": old, "consent": keys.consent(old, keys.first)})

    def _note(self, kind: str, fields: Mapping[str, object]) -> None:
        given = {key: value for key, value in fields.items() if value is not None}
        event = cast(
            InboxEvent, {"v": FORMAT, "type": kind, "at": self.store.now().isoformat(), **given}
        )
        self._add_events([event], CallState(), call_id=None, graph=None, tool=fields.get("tool"))

    def append(self, call: StoredCall, new: Sequence[Event], *, wake: bool = False) -> StoredCall:
        """Add events to a call, and bring its projections up to date.

        Args:
            call: The call as it was read. It is left as it is, and the new state is returned.
            new: The events.
            wake: Whether they are news that a worker has to take to the thread.

        Raises:
            Outdated: The call has changed. Let this, or a guard's error, end the transaction.
        """
        append = self._planned(call, new, wake=wake)
        job = job_name(call.id, append.after)
        facts = self._check(append, job)
        after = self._write(call, append, job)
        appended = Appended(after, append.events, facts.receivers, facts.is_uncovered)
        self.appended.append(appended)
        for hook in self.store.on_append:
            hook(self, appended)
        return after

    def lock_ahead(self, call: StoredCall, new: Sequence[Event]) -> None:
        """Take the guards' locks for an append that will come after another.

        No lock may be waited for once an event has its number.
        """
        self.lock(*_locks_of(self._guards_of(self._planned(call, new, wake=False))))

    def _planned(self, call: StoredCall, new: Sequence[Event], *, wake: bool) -> Append:
        return Append(
            call_id=call.id,
            graph=call.graph,
            is_pruned=call.pruned,
            before=call.state,
            after=fold([*call.state.events, *new]),
            events=list(new),
            now=self.store.now,
            wakes_thread=wake,
        )

    def _guards_of(self, append: Append) -> list[AppendGuard]:
        return [guard for kind in self.store.guards if (guard := kind.of(append))]

    def _check(self, append: Append, job: str) -> append_steps.Facts:
        """The first round trip: lock, read, and raise unless the append may go ahead."""
        its_guards = self._guards_of(append)
        self.lock(lock_of_thread(job), *_locks_of(its_guards))
        facts = append_steps.read_facts(self._script, append, its_guards)
        self.key_id = self.store.signing_key(facts.audit_key_id)
        self.has_to_catch_up |= facts.has_to_catch_up
        if facts.version != len(append.before.events):
            raise Outdated
        for guard, its_facts in zip(its_guards, facts.of_guards, strict=True):
            guard.check(its_facts)
        return facts

    def _write(self, call: StoredCall, append: Append, job: str) -> StoredCall:
        """Queue the second round trip, which the commit sends."""
        is_late = any(event.get("late") for event in append.events)  # no run will tell the thread
        wakes = append.wakes_thread or is_late or needs_worker(append.after)
        wakes = wakes and not append.after.current.plan_id  # a step's news is for its plan's run
        wakes = wakes and not append.after.is_forgotten
        has_moved = any(map(moves, append.events))
        after = replace(call, state=append.after)
        if has_moved:
            after.owed = self.change if wakes else None
            after.silence = 0.0
        self.concerns(append.tenant)
        self.defer(*append_steps.call_write(append, after, job, has_moved=has_moved))
        if has_moved and wakes:
            self.wake(call.graph, job, self.store.now())
            self.wakes_workers = True
        elif has_moved and (due := projections.timer(append.after)):
            self.wake(call.graph, job, due)
        self._add_events(
            append.events, call.state, call_id=call.id, graph=call.graph, tool=append.tool
        )
        self._defer_all(append_steps.request_writes(append))
        self._defer_all(append.writes)
        return after

    def wake(self, graph: str, thread_id: str, due: datetime) -> None:
        """Have a worker look at a thread, at this time or sooner."""
        if self._locks:
            self.lock(lock_of_thread(thread_id))
        thread = {"graph": graph, "thread_key": fingerprint(thread_id), "thread_id": thread_id}
        self.defer(_WAKE, {**thread, "due_at": due})

    def seal(self) -> None:
        """Link every event so far. Only for a writer that shuts out all others."""
        self.store.sealer.within(self.connection, self._script)

    def finish(self) -> None:
        if not self.has_events:
            self.lock()
            self._script.add(append_steps.COUNT_CHANGE)
        # Under the lock on `head`, so that the order of these rows cannot cause a deadlock.
        for tenant in self._tenants:
            self._script.add(append_steps.COUNT_FOR_TENANT, {"tenant": tenant})
        for graph, thread_key in self._jobs:
            self._script.add(append_steps.COUNT_FOR_JOB, {"g": graph, "t": thread_key})
        is_postgres = self.store.database.is_postgres
        # The mark of a `note` has no position to tie it down, so a copy of it would be sealed too.
        if self.has_events and (self._is_exclusive or not is_postgres):
            self.seal()
        if is_postgres and self.wakes_workers:
            self._script.add(f"NOTIFY {CHANNEL}")

    def _take(self, name: str, *, shared: bool) -> None:
        self._locks.add(name)
        number = int(fingerprint(f"{self.store.identity} {name}")[:15], 16)
        self._script.add(f"SELECT pg_advisory_xact_lock{'_shared' * shared}({number})")

    def _add_events(
        self, new: Sequence[Event | InboxEvent], call: CallState, **columns: object
    ) -> None:
        self.has_events = True
        key = self.store.keys.get(self.key_id)
        self._defer_all(append_steps.event_writes(new, call, key, key_id=self.key_id, **columns))

    def _defer_all(self, writes: Iterable[Write]) -> None:
        for statement, values in writes:
            self.defer(statement, values)


def _locks_of(guards: Iterable[AppendGuard]) -> list[str]:
    return [name for guard in guards for name in guard.locks()]


def lock_of_thread(thread_id: str) -> str:
    return f"thread {thread_id}"

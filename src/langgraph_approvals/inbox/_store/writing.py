"""The one way in which events reach the database."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, delete, exc, func, insert, select, text, update

from ... import _clock, _observing
from ..._ledger.protocol import KeyHeld, Stopped
from ..._model.state import FORMAT, CallState, Event, fold
from .._errors import WrongAuditKey
from . import chain, projections
from .columns import AnyText, Moment, fingerprint
from .database import Database
from .reading import StoredCall
from .tables import EVERY_TOOL, calls, deciders, events, head, requests, stops

CHANNEL = "approvals"
"""PostgreSQL's channel for "a worker has something to do now"."""

_LOCK_HEAD = select(head).with_for_update()
_MOVE_HEAD = update(head)
_MOVE_HEAD_AND_RING = _MOVE_HEAD.returning(func.pg_notify(CHANNEL, ""))
_ADD_EVENTS, _ADD_CALL = insert(events), insert(calls)
_ADD_REQUEST, _ADD_DECIDERS = insert(requests), insert(deciders)
_SET_CALL = update(calls).where(calls.c.id == bindparam("call"), calls.c.version == bindparam("at"))
_SET_REQUEST = update(requests).where(requests.c.id == bindparam("request"))
_DROP_DECIDERS = delete(deciders).where(deciders.c.request_id == bindparam("request"))
# As text, since SQLAlchemy has an upsert for each dialect, and compiles it anew each time.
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


class Outdated(Exception):
    """The call has had another append since it was read."""


@dataclass(frozen=True, slots=True)
class Appended:
    """What one append added. `call.state` includes `events`, whose numbers start at `seq`."""

    call: StoredCall
    events: Sequence[Event]
    seq: int


class Store:
    """A database, and what a process needs to write to it.

    Attributes:
        on_append: Called inside the transaction of every append to a call, as for an outbox.
        bells: Called after a commit of this process that gives a worker something to do.
        known_graphs: The graphs for which this process has proved to have the right checkpointer.
    """

    def __init__(self, database: Database, audit_key: bytes | None) -> None:
        self.database = database
        self.audit_key = audit_key
        self.key_id = chain.key_id(audit_key)
        self.on_append: list[Callable[[Writer, Appended], None]] = []
        self.bells: set[Callable[[], None]] = set()
        self.known_graphs: set[str] = set()
        with database.connect() as connection:
            self.identity: str = connection.execute(select(head.c.identity)).scalar_one()

    @contextmanager
    def writing(self) -> Iterator["Writer"]:
        """A transaction that no other writer overlaps. Keep it short."""
        with self.database.transaction() as connection:
            writer = Writer(self, connection)
            yield writer
            writer.finish()
        for appended in writer.appended:
            _observing.recorded(appended.call.state, appended.events)
        if writer.ring:
            for bell in tuple(self.bells):
                bell()


class Writer:
    """One transaction, which holds the lock on `head`.

    Attributes:
        change: This transaction's number, for `requests.changed`.
        ring: Set it to have idle workers look at once after the commit.
    """

    def __init__(self, store: Store, connection: Connection) -> None:
        self.store = store
        self.connection = connection
        row = connection.execute(_LOCK_HEAD).one()
        self._seq: int = row.seq
        self._hash: str = row.hash
        self._key_id: str | None = row.key_id
        self.stops: int = row.stops
        self.change: int = row.changes + 1
        self.ring = False
        self.appended: list[Appended] = []

    def finish(self) -> None:
        notify = self.ring and self.store.database.is_postgres
        values = {"seq": self._seq, "hash": self._hash, "key_id": self._key_id}
        self.connection.execute(
            _MOVE_HEAD_AND_RING if notify else _MOVE_HEAD,
            {**values, "changes": self.change, "stops": self.stops},
        )

    def note(self, kind: str, /, **fields: Any) -> None:
        """Put an event of the inbox itself, which belongs to no call, on the record."""
        event = {"v": FORMAT, "type": kind, "at": _clock.now().isoformat()}
        event.update({key: value for key, value in fields.items() if value is not None})
        self._chain([event], call_id=None, graph=None, tool=fields.get("tool"))

    def append(self, call: StoredCall, new: Sequence[Event], *, wake: bool = False) -> StoredCall:
        """Add events to a call, and bring its projections up to date.

        Args:
            call: The call as it was read. It is left as it is, and the new state is returned.
            new: The events.
            wake: Whether they are news that a worker has to take to the thread.

        Raises:
            Outdated, KeyHeld, Stopped: Let these end the transaction.
        """
        before, state = call.state, fold([*call.state.events, *new])
        asked = state.requests[0].asked
        kinds = {event["type"] for event in new}
        # The stop may have been lifted since it turned the gate away.
        wake = wake or ("held" in kinds and not self.is_stopped(asked["name"]))
        owed = self.change if wake else None
        timer = self._save_call(call, state, owed)
        if kinds & {"started", "released"} and self.is_stopped(asked["name"]):
            raise Stopped
        seq = self._seq + 1
        self._chain(new, call_id=call.id, graph=call.graph, tool=asked["name"])
        self._save_requests(call, before, state, new, seq)
        if due := _clock.now() if wake else timer:
            self.wake(call.graph, asked["thread_id"], due)
        self.ring |= wake
        after = StoredCall(
            call.id, call.graph, call.heartbeat, call.is_async, owed, call.pruned, state
        )
        self.appended.append(Appended(after, new, seq))
        for hook in self.store.on_append:
            hook(self, self.appended[-1])
        return after

    def is_stopped(self, tool: str) -> bool:
        if not self.stops:
            return False
        covering = select(stops.c.tool).where(stops.c.tool.in_([tool, EVERY_TOOL]))
        return bool(self.connection.execute(covering).all())

    def wake(self, graph: str, thread_id: str, due: datetime) -> None:
        """Have a worker look at a thread, at this time or sooner."""
        thread = {"graph": graph, "thread_key": fingerprint(thread_id), "thread_id": thread_id}
        self.connection.execute(_WAKE, {**thread, "due_at": due})

    def _save_call(self, call: StoredCall, state: CallState, owed: int | None) -> datetime | None:
        row = {**projections.call_row(state), "owed": owed}
        if call.pruned and row["held_key"]:
            row["held_key"] = state.held_key  # a skeleton has the fingerprint for its key
        asked, version = state.requests[0].asked, len(call.state.events)
        try:
            if not version:
                row.update(id=call.id, graph=call.graph, tool=asked["name"], pruned=False)
                row.update(thread_key=fingerprint(asked["thread_id"]), is_async=call.is_async)
                self.connection.execute(_ADD_CALL, row)
            elif not self.connection.execute(
                _SET_CALL, {**row, "call": call.id, "at": version}
            ).rowcount:
                raise Outdated
        except exc.IntegrityError as error:
            # SQLite names the column, and PostgreSQL the index.
            words = str(error.orig)
            by_key = "held_key" in words or "approvals_calls_key" in words
            raise (KeyHeld if by_key else Outdated) from None
        timer: datetime | None = row["timer"]
        return timer

    def _save_requests(
        self, call: StoredCall, before: CallState, state: CallState, new: Sequence[Event], seq: int
    ) -> None:
        execute = self.connection.execute
        touched = {event["request_id"] for event in new}
        for request in (request for request in state.requests if request.id in touched):
            row = {**projections.changing_columns(request), "changed": self.change, "stuck": None}
            old = before.find(request.id)
            if old is None:
                own_seq = seq + next(i for i, event in enumerate(new) if event is request.asked)
                row.update(projections.fixed_columns(request))
                execute(
                    _ADD_REQUEST, {**row, "seq": own_seq, "call_id": call.id, "graph": call.graph}
                )
            else:
                execute(_SET_REQUEST, {**row, "request": request.id})
            was_pending = old is not None and old.status == "pending"
            if was_pending and request.status != "pending":
                execute(_DROP_DECIDERS, {"request": request.id})
            elif request.status == "pending" and not was_pending:
                if old is not None:
                    its_seq = select(requests.c.seq).where(requests.c.id == request.id)
                    own_seq = execute(its_seq).scalar_one()
                execute(_ADD_DECIDERS, projections.decider_rows(request, own_seq))

    def _chain(self, new: Sequence[Event], **columns: str | None) -> None:
        store = self.store
        if self._key_id not in (None, store.key_id):
            raise WrongAuditKey(
                f"The inbox at {store.database} signs its events with an audit key, and this "
                f"process has {'a different one' if store.key_id else 'none'}. Nothing was "
                "changed. Set APPROVALS_AUDIT_KEY, or pass audit_key= to Inbox()."
            )
        self._key_id = store.key_id
        rows = []
        for event in new:
            self._seq += 1
            row: dict[str, Any] = {**columns, **chain.split(event), "seq": self._seq}
            row.update(request_id=event.get("request_id"), type=event["type"])
            row.update(at=datetime.fromisoformat(event["at"]), key_id=store.key_id)
            row["hash"] = self._hash = chain.link(self._hash, row, store.audit_key)
            rows.append(row)
        self.connection.execute(_ADD_EVENTS, rows)

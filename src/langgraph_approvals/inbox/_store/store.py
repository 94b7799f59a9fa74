"""An inbox's database as one process has it: its keys, its guards, and its transactions."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime

from sqlalchemy import select

from ... import _clock, _observing
from .._errors import InboxUnavailable, WrongAuditKey
from . import catching_up, restores
from .audit_keys import AuditKeys, retired_on_record
from .database import Database
from .guards import BUILT_IN
from .parts import StorePart, hand_to_connections
from .sealing import Sealer
from .tables import head, seal
from .writing import BOUND_KEY_ID, Appended, Writer, lock_of_thread

logger = logging.getLogger("langgraph_approvals")

_START = select(head.c.identity, head.c.key_id, head.c.seq > select(seal.c.seq).scalar_subquery())
_SIGNS = select(~restores.HAS_STAMP | restores.IS_COPY, catching_up.HAS_UNRECORDED_STOP)


class Store:
    """A database, and what a process needs to write to it.

    Attributes:
        parts: What the features add to it.
        guards: The rules of every append, in the order in which they are checked.
        on_append: Called inside the transaction of every append to a call, as for an outbox. They
            write with `Writer.defer`, where `tables.LAST_SEQ` numbers the append's last event.
        on_work: Called after a commit of this process that gives a worker something to do.
        known_graphs: The graphs for which this process has proved to have the right checkpointer.
        inbox_key_id: The audit key that the inbox was last seen to be bound to.
        mark: On SQLite, the file beside the database that shows a restore.
    """

    def __init__(
        self,
        database: Database,
        keys: AuditKeys,
        parts: Sequence[StorePart],
        clock: Callable[[], datetime] | None = None,
    ) -> None:
        self.database = database
        self._clock = clock
        self.keys = keys
        self.parts = parts
        self.guards = list(BUILT_IN)
        for part in parts:
            self.guards += part.guards
        hand_to_connections(database.engine, parts)
        self.on_append: list[Callable[[Writer, Appended], None]] = []
        self.on_work: set[Callable[[], None]] = set()
        self.known_graphs: set[str] = set()
        self.sealer = Sealer(database, keys)
        with database.connect() as connection:
            identity, key_id, has_unsealed = connection.execute(_START).one()
            if len(keys) > 1:
                keys.retired = retired_on_record(connection)
        self.identity: str = identity
        self.inbox_key_id: str | None = key_id
        # An inbox that got its key only after this process started got it from a newer one.
        self._may_replace_key = key_id is not None and key_id != keys.next
        self.mark = restores.HighWaterMark(database.file, identity) if database.file else None
        if database.only_reads:
            return
        self.catch_up()
        if has_unsealed:
            self.sealer.soon()

    def catch_up(self) -> None:
        """Set the stop after a restore, and record the stops that were set without the key.

        A process that may only read cannot, and goes on. The next writer finds the same signs.
        """
        with suppress(InboxUnavailable):
            with self.database.connect() as connection:
                needs_stamp, has_unrecorded_stop = connection.execute(_SIGNS).one()
                can_sign = connection.scalar(BOUND_KEY_ID) in self.keys
            if needs_stamp or (has_unrecorded_stop and can_sign) or self._has_lost_writes():
                self._catch_up()

    def _has_lost_writes(self) -> bool:
        if self.mark is None:
            return False
        with self.database.connect() as connection:
            return self.mark.lost_writes(connection) > 0

    def _catch_up(self) -> None:
        with self._transaction(None, is_catching_up=True) as writer:
            was_restored = catching_up.stop_if_restored(writer, self.mark, self.now())
            catching_up.record_stops(writer)
        if was_restored:
            logger.error("The emergency stop of %s is set. %s", self.database, restores.REASON)

    def now(self) -> datetime:
        """The time for events and deadlines. Heartbeats and leases go by the database's."""
        return self._clock() if self._clock else _clock.now()

    @contextmanager
    def writing(self, *, thread: str | None = None) -> Iterator[Writer]:
        """A transaction. Keep it short.

        Args:
            thread: The id of the thread whose other writers are shut out. Without it, that is the
                thread of the append that comes first. If none does, all writers are.
        """
        keys = self.keys
        has_newer_key = keys.first != self.inbox_key_id and keys.first not in keys.retired
        if len(keys) > 1 and has_newer_key and self._may_replace_key:
            self._replace_key()
        writer = None
        try:
            with self._transaction(thread) as writer:
                yield writer
        finally:
            if writer and writer.has_to_catch_up:
                with suppress(InboxUnavailable):  # the next append finds the same signs
                    self._catch_up()

    def _replace_key(self) -> None:
        """Bind the inbox to the first key, with all other writers shut out."""
        keys = self.keys
        with self._transaction(None) as writer:
            bound = writer.connection.scalar(BOUND_KEY_ID)
            keys.retired |= retired_on_record(writer.connection)
            if (
                bound in keys
                and bound != keys.first
                and keys.retired.isdisjoint((bound, keys.first))
            ):
                writer.replace_key(bound)
        if writer.has_events:
            keys.retired |= {bound}
        elif bound == keys.first:
            self.inbox_key_id = bound

    @contextmanager
    def _transaction(self, thread: str | None, *, is_catching_up: bool = False) -> Iterator[Writer]:
        database = self.database
        with database.connect() as connection:
            if self.mark and not is_catching_up and self.mark.lost_writes(connection):
                self._catch_up()  # now, since new writes would hide the loss
            with database.begun(connection) as script:
                writer = Writer(self, connection, script)
                if thread is not None:
                    writer.lock(lock_of_thread(thread))
                yield writer
                writer.finish()
            if self.mark:
                self.mark.raise_to_now(connection)
        if writer.has_events:
            self.inbox_key_id = writer.key_id
            if database.is_postgres:
                self.sealer.soon()
        for appended in writer.appended:
            _observing.recorded(appended.call.state, appended.events)
        if writer.wakes_workers:
            for notice in tuple(self.on_work):
                notice()

    def require_key(self, inbox_key_id: str | None, otherwise: str = "changed") -> None:
        """Raise unless this process may add to, or check, events that are signed with this key."""
        if inbox_key_id is not None and inbox_key_id not in self.keys:
            raise WrongAuditKey(
                f"The inbox at {self.database} signs its events with an audit key, and this "
                f"process has {'a different one' if self.keys else 'none'}. Nothing was "
                f"{otherwise}. Set APPROVALS_AUDIT_KEY, or pass audit_key= to Inbox(). While a key "
                "is being replaced, give both: the old one goes in APPROVALS_AUDIT_KEY_OLD."
            )

    def signing_key(self, inbox_key_id: str | None) -> str | None:
        """The id of the key for new events, in an inbox that is bound to this one."""
        self.require_key(inbox_key_id)
        if inbox_key_id in self.keys.retired:
            raise WrongAuditKey(
                f"The inbox at {self.database} is back on an audit key that was replaced, so "
                "nothing was changed. If you restored a backup, restart this process. Otherwise "
                "run `approvals audit verify`."
            )
        return inbox_key_id or self.keys.first

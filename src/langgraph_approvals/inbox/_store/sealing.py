"""Linking events into the one chain, in batches, soon after they are written.

A writer cannot know the hash of the event before its own without making all others wait. So it
stores a mark in its place, which ties the event to its position in its call. Sealing checks each
mark and replaces it with the link.
"""

import logging
import os
import threading

from sqlalchemy import Connection, RowMapping, bindparam, case, func, select, update

from .._errors import InboxUnavailable
from . import chain
from .audit_keys import AuditKeys
from .database import Database
from .script import Script
from .tables import RAW_EVENT, events, head, seal

logger = logging.getLogger("langgraph_approvals")

DELAY = 1.0
"""Seconds from a write to the sealing that it sets off."""

_BATCH = 500
_TRIES = 60

e = events.c
_earlier = events.alias("earlier").c
_SEALED = select(seal.c.seq).scalar_subquery()
_POSITION = select(func.count()).where(_earlier.call_id == e.call_id, _earlier.seq < e.seq)
POSITION = case((e.seq > _SEALED, _POSITION.scalar_subquery())).label("position")
"""How many events its call had before it. NULL once it is sealed."""

_UNSEALED = (
    select(*(column for column in RAW_EVENT if column.name != "content"), POSITION)
    .add_columns(select(seal.c.hash).scalar_subquery().label("previous"), _SEALED.label("sealed"))
    .add_columns(select(head.c.seq).scalar_subquery().label("last"))
    .add_columns(select(head.c.key_id).scalar_subquery().label("inbox_key_id"))
    .where(e.seq > _SEALED)
    .order_by(e.seq)
    .limit(_BATCH)
)
_LOCK = select(seal.c.seq).with_for_update()
_STILL = bindparam("sealed") == _SEALED
_LINK = update(events).where(e.seq == bindparam("event"), _STILL)
_MOVE = update(seal).where(seal.c.seq == bindparam("sealed"))


class Sealer:
    """Seals for one process. Any number of them may work at once: they reach the same hashes."""

    _running: bool

    def __init__(self, database: Database, keys: AuditKeys) -> None:
        self._database = database
        self._keys = keys
        self._own_process()
        database.before_close.append(self._finish)

    def now(self) -> None:
        """Seal what has been committed so far, unless this process lacks the audit key."""
        goal = None
        with self._database.connect() as connection:
            while rows := self._unsealed(connection):
                goal = goal or rows[0]["last"]
                if rows[0]["sealed"] >= goal:
                    return
                with self._database.begun(connection) as script:
                    self._link(script, rows)

    def within(self, connection: Connection, script: Script) -> None:
        """Seal as part of a transaction that no other writer overlaps."""
        if self._database.is_postgres:
            script.add(_LOCK)  # a sealer is no writer, and could get in between
        script.send()
        while rows := self._unsealed(connection):
            self._link(script, rows)
            script.send()
            if rows[-1]["seq"] >= rows[0]["last"]:
                return

    def soon(self) -> None:
        """Have a thread call `now` within `DELAY`, or sooner if the process ends."""
        if self._pid != os.getpid():
            self._own_process()
        with self._lock:
            self._tries = _TRIES
            if self._running:
                return
            self._running = True
        try:
            # No daemon, so that a process which ends waits for it.
            threading.Thread(target=self._run, name="approvals-seal", daemon=False).start()
        except RuntimeError:  # the interpreter is shutting down
            self._running = False
            self._finish()

    def _own_process(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._sealing = threading.Lock()
        self._running = False
        self._tries = 0

    def _run(self) -> None:
        main = threading.main_thread()
        while True:
            main.join(DELAY)
            self._attempt(again=main.is_alive())
            with self._lock:
                if not self._tries:
                    self._running = False
                    return

    def _finish(self) -> None:
        if self._pid == os.getpid():
            self._attempt(again=False)

    def _attempt(self, *, again: bool) -> None:
        with self._sealing:
            with self._lock:
                tries = self._tries
                self._tries = 0
            try:
                if tries:
                    self.now()
            except Exception as error:
                level = logging.DEBUG if isinstance(error, InboxUnavailable) else logging.WARNING
                logger.log(level, "Could not seal the newest events.", exc_info=True)
                with self._lock:
                    self._tries = max(self._tries, tries - 1 if again else 0)

    def _unsealed(self, connection: Connection) -> list[RowMapping]:
        rows = list(connection.execute(_UNSEALED).mappings())
        bound = rows[0]["inbox_key_id"] if rows else None
        return rows if bound is None or bound in self._keys else []

    def _link(self, script: Script, rows: list[RowMapping]) -> None:
        """Does nothing if another sealer has linked any of the rows since they were read."""
        previous = str(rows[0]["previous"])
        sealed = rows[0]["sealed"]
        script.add(_LOCK)
        for row in rows:
            # An event whose mark is wrong keeps it, so that every later check finds the event.
            key = self._keys.get(row["key_id"])
            if chain.holds(row["position"], row, key):
                previous = chain.link(previous, row, key)
                script.add(_LINK, {"hash": previous, "event": row["seq"], "sealed": sealed})
            else:
                previous = str(row["hash"])
        script.add(_MOVE, {"seq": rows[-1]["seq"], "hash": previous, "sealed": sealed})

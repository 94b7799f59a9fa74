"""Finding requests whose thread has moved on or was deleted. Nothing tells the inbox of that."""

import logging
import threading
from collections.abc import Callable, Mapping
from datetime import datetime

from sqlalchemy import bindparam, select

from ... import _clock
from .._errors import InboxUnavailable
from .._store import reading
from .._store.reading import StoredCall
from .._store.tables import deciders, requests
from .._store.writing import Store
from .event_loops import GetLoop
from .graphs import Attached
from .standing import Standing, standing

logger = logging.getLogger("langgraph_approvals")

BATCH = 50
PERIOD = 10
"""A process looks at no more than `BATCH` requests in this many seconds."""

_NEXT = (
    select(deciders.c.request_id)
    .where(deciders.c.request_id > bindparam("after"))
    .order_by(deciders.c.request_id)
    .limit(10 * BATCH)
    .subquery()
)
_WAITING = (
    select(requests.c.id, requests.c.call_id, requests.c.graph, requests.c.mode)
    .where(requests.c.id.in_(select(_NEXT)))
    .order_by(requests.c.id)
)


class Sweep:
    """Goes round the pending requests. It only wakes threads: a visit cancels, under a lease."""

    def __init__(self, store: Store, graphs: Mapping[str, Attached]) -> None:
        self._store = store
        self._graphs = graphs
        self._lock = threading.Lock()
        self._after = _clock.new_id()  # so that processes that make one pass each cover them all
        self._allowance = float(BATCH)
        self._counted = _clock.now()

    def keep_going(self, get_loop: GetLoop, stopped: threading.Event) -> None:
        while not stopped.is_set():
            try:
                self.run(get_loop, _clock.now(), stopped.is_set)
            except Exception:
                logger.debug("Could not look for requests that were left behind.", exc_info=True)
            stopped.wait(PERIOD)

    def run(self, get_loop: GetLoop, due: datetime, stopped: Callable[[], bool]) -> None:
        left, broken = [], set()
        for call in self._next_calls():
            if stopped():
                break
            try:
                if call.graph not in broken and self._is_left_behind(call, get_loop):
                    left.append(call)
            except InboxUnavailable:
                raise
            except Exception as error:
                broken.add(call.graph)  # each further look could take a whole timeout
                logger.warning(
                    "Could not look at the waiting threads of %r (%s).",
                    call.graph,
                    type(error).__name__,
                )
        # To a process with the wrong checkpointer, every thread looks deleted.
        if left := [call for call in left if call.graph in self._store.known_graphs]:
            with self._store.writing() as writer:
                for call in left:
                    writer.wake(call.graph, call.state.current.asked["thread_id"], due)
                writer.ring = True

    def _next_calls(self) -> list[StoredCall]:
        with self._lock:
            now = _clock.now()
            earned = max((now - self._counted).total_seconds(), 0) * BATCH / PERIOD
            self._allowance, self._counted = min(self._allowance + earned, BATCH), now
            if self._allowance < 1 or not self._graphs:
                return []
            with self._store.database.connect() as connection:
                rows = list(connection.execute(_WAITING, {"after": self._after}))
                if len(rows) < BATCH:
                    start = connection.execute(_WAITING, {"after": ""})
                    rows += [row for row in start if row.id <= self._after]
                ids = []
                for row in rows:
                    if self._allowance < 1:
                        break
                    self._after = row.id
                    if row.graph in self._graphs and row.mode != "outcome":
                        ids.append(row.call_id)
                        self._allowance -= 1
                found = reading.load(connection, reading.BY_IDS, ids=ids) if ids else {}
        return list(found.values())

    def _is_left_behind(self, call: StoredCall, get_loop: GetLoop) -> bool:
        thread_id, known = call.state.current.asked["thread_id"], self._store.known_graphs
        thread = self._graphs[call.graph].open(thread_id, call.is_async, get_loop)
        view = thread.look()
        # After update_state or a fork, only a run can tell whether it comes back to the call.
        if view.busy or (view.unfinished and view.source in ("update", "fork")):
            return False
        if call.graph not in known and thread.remembers(call.id):
            known.add(call.graph)
        where = standing(call.state, view)
        if where is Standing.NOT_STORED:
            return not thread.remembers(call.id)
        return where is Standing.GONE

"""Finding requests whose thread has moved on or was deleted. Nothing tells the inbox of that."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

from ... import _clock
from ..._gate.rules.requester import WrongUser
from .._errors import InboxUnavailable
from .._store import leases, stuck, waiting_calls
from .._store.job_names import job_name
from .._store.reading import StoredCall
from .._store.store import Store
from .event_loops import GetLoop
from .feature_part import WorkerPart
from .graphs import Attached
from .position import Position, is_node_missing, position
from .problems import NOT_RECOGNISED

logger = logging.getLogger("langgraph_approvals")

BATCH = 50
PERIOD = 10
"""A process looks at no more than `BATCH` requests in this many seconds."""


class Sweep:
    """Goes round the requests that wait. It only wakes threads: a visit acts, under a lease."""

    def __init__(
        self, store: Store, graphs: Mapping[str, Attached], parts: Sequence[WorkerPart]
    ) -> None:
        self._store = store
        self._graphs = graphs
        self._parts = parts
        self._lock = threading.Lock()
        self._after = _clock.new_id()  # so that processes that make one pass each cover them all
        self._after_held = self._after
        self._allowance = float(BATCH)
        self._counted = store.now()

    def start_afresh(self) -> None:
        """For a graph that has just been attached, and may see the threads differently."""
        self._allowance = float(BATCH)

    def keep_going(self, get_loop: GetLoop, stopped: threading.Event) -> None:
        while not stopped.is_set():
            try:
                self._store.sealer.soon()  # what a killed process left unsealed
                leases.forget_old(self._store.database)
                self.run(get_loop, self._store.now(), stopped.is_set)
            except Exception:
                logger.debug("Could not look for requests that were left behind.", exc_info=True)
            stopped.wait(PERIOD)

    def run(self, get_loop: GetLoop, due: datetime, stopped: Callable[[], bool]) -> None:
        stuck.flag_unattended(self._store, list(self._graphs))
        found = []
        broken = set()
        for call, flag in self._next_calls():
            if stopped():
                break
            try:
                if call.graph not in broken and self._needs_a_visit(call, flag, get_loop):
                    found.append(call)
            except InboxUnavailable:
                raise
            except Exception as error:
                broken.add(call.graph)  # each further look could take a whole timeout
                logger.warning(
                    "Could not look at the waiting threads of %r (%s).",
                    call.graph,
                    type(error).__name__,
                )
        for call in found:
            # To a process with the wrong server, every thread looks deleted.
            if self._graphs[call.graph].on_server and call.graph not in self._store.known_graphs:
                continue
            job = job_name(call.id, call.state)
            with self._store.writing(thread=job) as writer:
                writer.wake(call.graph, job, due)
                writer.wakes_workers = True

    def _next_calls(self) -> list[tuple[StoredCall, str | None]]:
        with self._lock:
            now = self._store.now()
            earned = max((now - self._counted).total_seconds(), 0) * BATCH / PERIOD
            self._allowance = min(self._allowance + earned, BATCH)
            self._counted = now
            if self._allowance < 1 or not self._graphs:
                return []
            most = int(self._allowance)
            found, self._after = waiting_calls.undecided(
                self._store, self._graphs, self._after, most
            )
            self._allowance -= len(found)
            held, self._after_held = waiting_calls.held(
                self._store, self._graphs, self._after_held, most
            )
            self._allowance -= len(held)
        return found + held

    def _needs_a_visit(self, call: StoredCall, flag: str | None, get_loop: GetLoop) -> bool:
        attached = self._graphs[call.graph]
        for part in self._parts:
            if part.owns_call(call):
                return part.is_left_behind(call, attached, get_loop)
        request = call.state.current
        known = self._store.known_graphs
        try:
            if attached.on_server:
                thread = attached.on_server(call, get_loop)
            else:
                thread = attached.open(request.asked["thread_id"], call.is_async, get_loop)
        except WrongUser:  # it is flagged once it is decided
            return False
        state = thread.look([request.id])
        if state.busy:
            return False
        if attached.on_server and call.graph not in known and thread.remembers(call.id):
            known.add(call.graph)
        is_flagged = (flag or "").startswith(NOT_RECOGNISED)
        is_unknown = is_node_missing(call.state, state)
        if is_flagged or is_unknown:
            return is_flagged != is_unknown
        # After update_state or a fork, only a run can tell whether it comes back to the call.
        if state.unfinished and state.source in ("update", "fork"):
            return False
        where = position(call.state, state)
        if where is Position.HERE or (where is Position.NOT_STORED and thread.remembers(call.id)):
            return False
        return attached.has_checkpointer_of(call, thread, get_loop)

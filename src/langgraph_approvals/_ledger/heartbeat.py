"""Telling a slow effect from a dead one."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .. import _clock
from .._flow import Flow, drive, sleep
from .._model.event_types import Started
from .record import Record

logger = logging.getLogger("langgraph_approvals")

_LINGER = 5.0  # seconds for which an idle thread waits for the next effect


@dataclass(slots=True)
class _Claim:
    record: Record
    last: float
    busy: bool = False


class _Pulse:
    """One thread for the whole process, so a quick effect pays for no thread and no write."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.claims: dict[str, _Claim] = {}
        self._lock = threading.Lock()
        self._running = False
        self._last_added = 0.0

    def add(self, nonce: str, record: Record) -> None:
        with self._lock:
            if not self._running:
                threading.Thread(target=self._run, name="approvals-pulse", daemon=True).start()
                self._running = True
            self._last_added = time.monotonic()
            self.claims[nonce] = _Claim(record, self._last_added)

    def _run(self) -> None:
        while True:
            time.sleep(_clock.HEARTBEAT / 4)
            if not self._tick():
                return

    def _tick(self) -> bool:
        with self._lock:
            claims = list(self.claims.values())
            running = self._running = bool(claims) or time.monotonic() - self._last_added < _LINGER
        for claim in claims:
            if not claim.busy and time.monotonic() - claim.last >= _clock.HEARTBEAT:
                claim.busy = True
                # In a thread of its own: one store that hangs must not starve the other claims.
                threading.Thread(target=_beat, args=(claim,), daemon=True).start()
        return running


def _beat(claim: _Claim) -> None:
    claim.last = time.monotonic()
    try:
        drive(claim.record.ledger.beat(claim.record.call, _clock.now().isoformat()))
    except Exception:
        logger.warning("Could not write the heartbeat of a running effect.", exc_info=True)
    finally:
        claim.busy = False


_pulse = _Pulse()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pulse.reset)


@contextmanager
def beating(record: Record, nonce: str) -> Iterator[None]:
    _pulse.add(nonce, record)
    try:
        yield
    finally:
        _pulse.claims.pop(nonce, None)


def is_dead(record: Record, started: Started) -> Flow[bool]:
    """Watch a claim until it shows life, or has been silent for the whole lease.

    No two machines' clocks are compared. Silence from before the watch counts only where the
    ledger measured it.
    """
    seen, watched = (record.version, record.heartbeat), 0.0
    while started["claim"] not in _pulse.claims:
        stream = yield from record.ledger.read(record.call)
        if (stream.version, stream.heartbeat) != seen:
            break
        # After an outage every claim has been silent, so each gets the time for a heartbeat.
        is_overdue = (stream.silence or 0) >= _clock.LEASE and watched >= 2.5 * _clock.HEARTBEAT
        if is_overdue or watched >= _clock.LEASE:
            return True
        yield from sleep(_clock.HEARTBEAT / 10)
        watched += _clock.HEARTBEAT / 10
    return False

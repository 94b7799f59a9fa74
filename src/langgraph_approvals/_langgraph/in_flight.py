"""Keeping a run open until its gates are through.

When one call raises or pauses, LangGraph cancels the other tasks, and an async ToolNode walks away
from its other calls. An effect that is cut off half way has an unknown outcome, and an answer that
was not read is lost. So whoever ends the run waits for the others first.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .._flow import Flow, adrive, sleep

_ARRIVAL = 1.0
"""Seconds to wait for a gate whose request this run has an answer for, and that has not come."""


class InFlight:
    """The gates of one run. They are counted by the effect that encloses them, if one does."""

    def __init__(self) -> None:
        self.closed = False
        self._lock = threading.Lock()
        self._active: Counter[str | None] = Counter()
        self._expected: set[str] = set()
        self._deadline: float | None = None

    def expect(self, request_ids: Iterable[str]) -> None:
        self._expected.update(request_ids)

    def arrived(self, request_ids: Iterable[str]) -> None:
        self._expected.difference_update(request_ids)

    @contextmanager
    def passing(self, enclosing: str | None) -> Iterator[None]:
        with self._lock:
            self._active[enclosing] += 1
        try:
            yield
        finally:
            with self._lock:
                self._active[enclosing] -= 1

    def settle(self, enclosing: str | None) -> Flow[None]:
        deadline = self._deadline = self._deadline or time.monotonic() + _ARRIVAL
        while self._active[enclosing] or (self._expected and time.monotonic() < deadline):
            yield from sleep(0.005)

    async def on_exit(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):  # a pause or a failure, and not the caller's own cancel
            await adrive(self.settle(None))
        self.closed = True

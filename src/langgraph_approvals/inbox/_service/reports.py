"""Counts, statistics and the audit record."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import TextIO, TypeVar, cast

from ... import _clock
from .._audit import export, stats, verify
from .._audit.export import FORMATS as FORMATS
from .._audit.figures import Stats
from .._audit.stats import PERIODS as PERIODS
from .._audit.stats import Period as Period
from .._audit.verify import MAX_FINDINGS as MAX_FINDINGS
from .._audit.verify import AuditReport
from .._store import counts, dead_letters
from .._store.counts import MAX_COUNT as MAX_COUNT
from .._store.counts import Gauges
from .._store.stops import Stop, active_stops
from .._streaming import Progress as Progress
from .caller import Calls

T = TypeVar("T")

FEW_EVENTS = 5_000
SCAN_LIFE = timedelta(seconds=30)
_MAX_KEYS = 256


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    made_at: datetime | None = None
    value: object = None


class ScanCache:
    """Figures that take a scan of the ledger, shared for a short while between those who ask."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slot = lru_cache(_MAX_KEYS)(lambda _key: _Slot())

    def get(self, key: Hashable, scan: Callable[[], T]) -> T:
        with self._lock:
            slot = self._slot(key)
        with slot.lock:  # whoever asks meanwhile waits for this scan, and starts no other
            if slot.made_at is None or abs(_clock.now() - slot.made_at) > SCAN_LIFE:
                slot.value = scan()
                slot.made_at = _clock.now()
            return cast(T, slot.value)


@dataclass(frozen=True)
class Overview:
    """How much waits for the caller. A count over `MAX_COUNT` stands for any that is higher."""

    queue: int
    attention: int
    stops: list[Stop]


@dataclass(frozen=True)
class Reports(Calls):
    _cache: ScanCache

    def overview(self, tenant: str | None = None) -> Overview:
        """`tenant` narrows the counts of requests, and leaves the receivers and the stops."""
        scope = self._scope.narrowed(tenant)
        is_awaited = not self._is_read_only
        with self._store.database.connect() as connection:
            return Overview(
                counts.waiting(connection, self._name or "", self._caller.roles, scope)
                if is_awaited
                else 0,
                counts.attention(connection, scope)
                + len(dead_letters.in_trouble(connection, self._scope)),
                active_stops(connection, self._scope),
            )

    def stats(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        period: Period | None = None,
        graph: str | None = None,
        tool: str | None = None,
        tenant: str | None = None,
    ) -> Stats:
        database = self._store.database
        return stats.stats(
            database,
            since=since,
            until=until,
            period=period,
            graph=graph,
            tool=tool,
            scope=self._scope.narrowed(tenant),
        )

    def recent_stats(
        self, last: timedelta, period: Period, tool: str | None, tenant: str | None = None
    ) -> Stats:
        """The figures of this much time up to now. A large inbox's may be 30 seconds old."""
        return self._recent(
            (last, period, tool, tenant),
            lambda: self.stats(
                since=self._store.now() - last, period=period, tool=tool, tenant=tenant
            ),
        )

    def metrics(self) -> tuple[Gauges, Stats]:
        """The inbox now, and its last 24 hours. A large inbox's may be 30 seconds old."""

        def scan() -> tuple[Gauges, Stats]:
            with self._store.database.snapshot() as connection:
                gauges = counts.gauges(connection, self._scope)
            return gauges, self.stats(since=self._store.now() - timedelta(days=1))

        return self._recent("metrics", scan)

    def verify_audit(self, anchor: str | None, progress: Progress | None = None) -> AuditReport:
        self._require_trusted()
        return verify.verify(self._store, anchor, progress)

    def export_audit(
        self,
        file: TextIO,
        format: str,
        since: datetime | None,
        until: datetime | None,
        progress: Progress | None = None,
    ) -> int:
        self._require_trusted()
        return export.export(
            self._store,
            file,
            format=format,
            since=since,
            until=until,
            progress=progress,
            scope=self._scope,
        )

    def _recent(self, key: Hashable, scan: Callable[[], T]) -> T:
        with self._store.database.connect() as connection:
            is_quick = counts.events_at_most(connection) <= FEW_EVENTS
        return scan() if is_quick else self._cache.get((self._scope, key), scan)

"""Figures that take a scan of the ledger, shared for a short while between those who ask."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import TypeVar, cast

from ... import _clock

T = TypeVar("T")

LIFE = timedelta(seconds=30)
_MAX_KEYS = 256


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    made_at: datetime | None = None
    value: object = None


class ScanCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slot = lru_cache(_MAX_KEYS)(lambda _key: _Slot())

    def get(self, key: Hashable, scan: Callable[[], T]) -> T:
        with self._lock:
            slot = self._slot(key)
        with slot.lock:  # whoever asks meanwhile waits for this scan, and starts no other
            if slot.made_at is None or abs(_clock.now() - slot.made_at) > LIFE:
                slot.value, slot.made_at = scan(), _clock.now()
            return cast(T, slot.value)

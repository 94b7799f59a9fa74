"""Figures that take a scan of the ledger, shared for a short while between those who ask."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, TypeVar

from sqlalchemy import func, select

from .. import _clock
from ..inbox._store.database import Database
from ..inbox._store.tables import events

T = TypeVar("T")

FEW_EVENTS = 5_000
LIFE = timedelta(seconds=30)
_MAX_KEYS = 32


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    made_at: datetime | None = None
    value: Any = None


class Recent:
    """A small inbox is quick to scan, so its figures are always fresh."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._slot = lru_cache(_MAX_KEYS)(lambda _key: _Slot())

    def get(self, key: Hashable, scan: Callable[[], T]) -> T:
        with self._database.connect() as connection:
            size = connection.scalar(select(func.max(events.c.seq))) or 0
        if size <= FEW_EVENTS:
            return scan()
        with self._lock:
            slot = self._slot(key)
        with slot.lock:  # whoever asks meanwhile waits for this scan, and starts no other
            if slot.made_at is None or abs(_clock.now() - slot.made_at) > LIFE:
                slot.value, slot.made_at = scan(), _clock.now()
            value: T = slot.value
        return value

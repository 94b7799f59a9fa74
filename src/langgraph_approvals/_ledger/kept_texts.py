"""Texts that an inbox must not have, kept in the thread's checkpointer beside its history.

They hold real arguments or results, and go when the thread is deleted.
"""

import uuid

from .._flow import Flow
from .._langgraph.saver import Saver, address
from . import places
from .places import TEXTS, UNLISTED_CHECKPOINT
from .slots import OVERWRITING_CHANNEL


class KeptTexts:
    """One thread's. A place holds one text for each key. Both are 32 hex digits."""

    def __init__(self, saver: Saver, thread_id: str) -> None:
        self._saver = saver
        self._thread_id = thread_id

    def has(self, place: str) -> Flow[bool]:
        return bool((yield from self.read(place)))

    def read(self, place: str) -> Flow[list[str]]:
        where = address(self._thread_id, TEXTS + place, UNLISTED_CHECKPOINT)
        saved = yield from self._saver.call("get_tuple", where)
        return [text for _, _, text in (saved and saved.pending_writes) or ()]

    def write(self, place: str, key: str, text: str) -> Flow[None]:
        yield from places.make(self._saver, self._thread_id, TEXTS + place, UNLISTED_CHECKPOINT)
        yield from self.replace(place, key, text)

    def erase(self, place: str) -> Flow[None]:
        """Empty a place whose one key is its own name, if there is such a place."""
        if (yield from self.has(place)):
            yield from self.replace(place, place, "")

    def replace(self, place: str, key: str, text: str) -> Flow[None]:
        """Write to a place that exists. This brings back no place of a deleted thread."""
        where = address(self._thread_id, TEXTS + place, UNLISTED_CHECKPOINT)
        writes = [(OVERWRITING_CHANNEL, text)]
        yield from self._saver.call("put_writes", where, writes, str(uuid.UUID(key)))

"""The ledger in the user's checkpointer.

Each call has a namespace of its own with one empty checkpoint, whose id is fixed and low. That
survives `prune`, goes with `delete_thread`, and stays out of `get_state_history`. Each append is
one pending write on it, in a numbered slot. Savers keep a slot's first writer, so whoever reads
back their own text has won.

Such a namespace is a place. It is named by the call's id, unless its first slot has a label, which
`sightings.py` writes and reads.
"""

import json
import threading
import warnings
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from .. import _clock
from .._flow import Flow, sleep
from .._langgraph.saver import Saver, address
from .._model.errors import ApprovalError
from .._model.event_types import Event
from .._model.values import dumps
from .protocol import Stream

_NS = "approvals:"
_CHECKPOINT = "00000000-0000-6000-8000-000000000000"
_AFTER_CHECKPOINT = "00000000-0000-6000-8000-000000000001"
_CHANNEL = "approval"
_OVERWRITING_CHANNEL = "__resume__"  # savers let the last writer win on LangGraph's own channels
# Task ids, shaped as UUIDs for the savers that insist.
_SLOT = "00000000-0000-0000-0001-"
_HEARTBEAT = "00000000-0000-0000-0002-000000000000"
_PROBE = "00000000-0000-0000-0003-"

_keeps_first_writer: dict[type, bool] = {}
_writing: set[tuple[str, int]] = set()
_lock = threading.Lock()


class PlaceTaken(Exception):
    """Nothing was appended: another call was first at the place that was meant for this one."""


class CheckpointerLedger:
    def __init__(self, saver: Saver, thread_id: str) -> None:
        self._saver = saver
        self.thread_id = thread_id
        self._places: dict[str, str] = {}
        self._labels: dict[str, str] = {}

    def now(self) -> datetime:
        return _clock.now()

    def remembers(self, call: str) -> Flow[bool]:
        """Whether the call was made in this thread, which has not been deleted since."""
        return bool((yield from self.read(call)).version) or call in (yield from self.calls())

    def read(self, call: str) -> Flow[Stream]:
        return _stream((yield from self._writes(self._places.get(call, call))))

    def append(self, call: str, version: int, events: Sequence[Event]) -> Flow[int | None]:
        # No two writers may have the same text. A new request or a claim has a random id already.
        is_unique = any(each["type"] in ("requested", "started") for each in events)
        slot: dict[str, object] = {"nonce": None if is_unique else _clock.new_id()}
        if version == 0 and call in self._labels:
            slot.update(call=call, label=self._labels[call])
        text = dumps({**slot, "events": events})
        winner = yield from self._claim(self._places.get(call, call), version, text)
        if winner == text:
            return version + 1
        if "call" in slot and json.loads(winner).get("call") != call:
            raise PlaceTaken
        return None

    def beat(self, call: str, at: str) -> Flow[None]:
        return self._write(self._places.get(call, call), _HEARTBEAT, at, _OVERWRITING_CHANNEL)

    def calls(self) -> Flow[dict[str, Stream]]:
        found = {}
        for place, writes in (yield from self._list()).items():
            first = _first_slot(writes)
            if "call" in first or "label" not in first:
                call = first.get("call", place)
                self._places[call], found[call] = place, _stream(writes)
        return found

    # Places

    def read_place(self, place: str) -> Flow[tuple[str | None, Stream]]:
        """A place's label, and the events that it holds."""
        writes = yield from self._writes(place)
        return _first_slot(writes).get("label"), _stream(writes)

    def labels(self) -> Flow[list[str]]:
        slots = map(_first_slot, (yield from self._list()).values())
        return [slot["label"] for slot in slots if "label" in slot]

    def unlabelled(self) -> Flow[set[str]]:
        """The calls that are kept under their own id."""
        places = yield from self._list()
        return {place for place, writes in places.items() if "label" not in _first_slot(writes)}

    def keep(self, call: str, place: str) -> None:
        self._places[call] = place
        self._labels.pop(call, None)

    def keep_new(self, call: str, place: str, label: str, *, at_once: bool) -> Flow[Stream]:
        """Give a call an empty place, which it takes at once or with its first append."""
        self._places[call], self._labels[call] = place, label
        if not at_once:
            return Stream()
        if (yield from self.append(call, 0, [])) is None:
            return (yield from self.read(call))
        return Stream(version=1)

    def label(self, place: str, label: str) -> Flow[None]:
        """Take an empty place for a label alone. Raises PlaceTaken."""
        text = dumps({"label": label, "events": []})
        if (yield from self._claim(place, 0, text)) != text:
            raise PlaceTaken

    # The checkpointer

    def _list(self) -> Flow[dict[str, dict[str, str]]]:
        # A shallow saver has no history to skip, and PostgreSQL's fails when asked to.
        kinds = self._saver.checkpointer.__class__.__mro__
        is_shallow = any("Shallow" in kind.__name__ for kind in kinds)
        before: Any = None if is_shallow else {"configurable": {"checkpoint_id": _AFTER_CHECKPOINT}}
        found = yield from self._saver.list(
            {"configurable": {"thread_id": self.thread_id}}, before=before
        )
        return {
            ns.removeprefix(_NS): _by_task(saved)
            for saved in found
            if (ns := saved.config["configurable"]["checkpoint_ns"]).startswith(_NS)
        }

    def _claim(self, place: str, version: int, text: str) -> Flow[str]:
        """Write to a slot, and return what it holds."""
        self._require_autocommit()
        # InMemorySaver checks and writes in two steps, so this process takes turns at a slot.
        while not _reserve(place, version):
            yield from sleep(0.001)
        try:
            slot = f"{_SLOT}{version:012d}"
            if version == 0:
                yield from self._anchor(place)
            keeps_first = yield from self._probe(place)
            if not keeps_first and (taken := (yield from self._writes(place)).get(slot)):
                return taken
            failure = None
            try:
                yield from self._write(place, slot, text)
            except Exception as error:  # MongoDB's saver raises at some of the losers
                failure = error
            if (winner := (yield from self._writes(place)).get(slot)) is None:
                raise failure or LookupError("the checkpointer does not return what was written")
            return winner
        finally:
            _writing.discard((place, version))

    def _anchor(self, place: str) -> Flow[None]:
        checkpoint = {
            "v": 4,
            "id": _CHECKPOINT,
            "ts": _clock.now().isoformat(),
            "channel_values": {},
            "channel_versions": {},
            "versions_seen": {},
            "updated_channels": None,
        }
        metadata = {"source": "update", "step": -1, "parents": {}}
        where = address(self.thread_id, _NS + place)
        try:
            yield from self._saver.call("put", where, checkpoint, metadata, {})
        except Exception:
            # Two first writers can collide on the same upsert.
            if (yield from self._saver.call("get_tuple", where)) is None:
                raise

    def _probe(self, place: str) -> Flow[bool]:
        """Find out, once for each kind of saver, whether a claim holds across processes."""
        kind = self._saver.checkpointer.__class__
        if kind not in _keeps_first_writer:
            slot = _PROBE + _clock.new_id()[:12]
            yield from self._write(place, slot, "first")
            yield from self._write(place, slot, "second")
            kept = (yield from self._writes(place)).get(slot)
            if kept is None:
                raise LookupError("the checkpointer does not return what was written")
            if kept != "first" and kind not in _keeps_first_writer:
                warnings.warn(
                    f"{kind.__name__} lets the last writer win, so two processes that resume one "
                    "thread at the same moment could both run the effect. Attach an inbox if "
                    "more than one process resumes threads.",
                    RuntimeWarning,
                    stacklevel=2,
                )
            _keeps_first_writer[kind] = kept == "first"
        return _keeps_first_writer[kind]

    def _require_autocommit(self) -> None:
        connection = getattr(self._saver.checkpointer, "conn", None)
        if hasattr(connection, "pgconn") and not getattr(connection, "autocommit", True):
            raise ApprovalError(
                "The checkpointer's PostgreSQL connection does not commit, so a crash would lose "
                "the record that an effect ran. Nothing was run. Connect with autocommit=True."
            )

    def _write(self, place: str, task_id: str, text: str, channel: str = _CHANNEL) -> Flow[None]:
        where = address(self.thread_id, _NS + place, _CHECKPOINT)
        return self._saver.call("put_writes", where, [(channel, text)], task_id)

    def _writes(self, place: str) -> Flow[dict[str, str]]:
        where = address(self.thread_id, _NS + place, _CHECKPOINT)
        return _by_task((yield from self._saver.call("get_tuple", where)))


def _reserve(place: str, version: int) -> bool:
    with _lock:
        free = (place, version) not in _writing
        _writing.add((place, version))
        return free


def _by_task(saved: CheckpointTuple | None) -> dict[str, str]:
    writes = (saved.pending_writes if saved else None) or ()
    return {str(task_id): value for task_id, _, value in writes}


def _first_slot(writes: dict[str, str]) -> dict[str, str]:
    """The text fields of a place's first slot."""
    # The events come last, and can be large.
    head, found, _ = writes.get(f"{_SLOT}{0:012d}", "").partition(',"events":')
    fields: dict[str, str] = json.loads(head + "}") if found else {}
    return fields


def _stream(writes: dict[str, str]) -> Stream:
    events: list[Event] = []
    version = 0
    while (text := writes.get(f"{_SLOT}{version:012d}")) is not None:
        events += json.loads(text)["events"]
        version += 1
    return Stream(events, version, writes.get(_HEARTBEAT))

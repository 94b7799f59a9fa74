"""The ledger in the user's checkpointer.

Each call has a namespace of its own with one empty checkpoint, whose id is fixed and low. That
survives `prune`, goes with `delete_thread`, and stays out of `get_state_history`. Each append is
one pending write on it, in a numbered slot. Savers keep a slot's first writer, so whoever reads
back their own text has won.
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
from .._model.state import Event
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


class CheckpointerLedger:
    def __init__(self, saver: Saver, thread_id: str) -> None:
        self._saver = saver
        self._thread_id = thread_id

    def now(self) -> datetime:
        return _clock.now()

    def remembers(self, call: str) -> Flow[bool]:
        """Whether the call was made in this thread, which has not been deleted since."""
        return bool((yield from self.read(call)).events)

    def read(self, call: str) -> Flow[Stream]:
        return _stream((yield from self._writes(call)))

    def append(self, call: str, version: int, events: Sequence[Event]) -> Flow[int | None]:
        self._require_autocommit()
        # InMemorySaver checks and writes in two steps, so this process takes turns at a slot.
        while not _reserve(call, version):
            yield from sleep(0.001)
        try:
            return version + 1 if (yield from self._claim(call, version, events)) else None
        finally:
            _writing.discard((call, version))

    def beat(self, call: str, at: str) -> Flow[None]:
        return self._write(call, _HEARTBEAT, at, _OVERWRITING_CHANNEL)

    def calls(self) -> Flow[dict[str, Stream]]:
        # A shallow saver has no history to skip, and PostgreSQL's fails when asked to.
        kinds = type(self._saver.checkpointer).__mro__
        is_shallow = any("Shallow" in kind.__name__ for kind in kinds)
        before: Any = None if is_shallow else {"configurable": {"checkpoint_id": _AFTER_CHECKPOINT}}
        found = yield from self._saver.list(
            {"configurable": {"thread_id": self._thread_id}}, before=before
        )
        return {
            ns.removeprefix(_NS): _stream(_by_task(saved))
            for saved in found
            if (ns := saved.config["configurable"]["checkpoint_ns"]).startswith(_NS)
        }

    def _claim(self, call: str, version: int, events: Sequence[Event]) -> Flow[bool]:
        slot = f"{_SLOT}{version:012d}"
        if version == 0:
            yield from self._anchor(call)
        if not (yield from self._probe(call)) and slot in (yield from self._writes(call)):
            return False
        # No two writers may have the same text. A new request or a claim has a random id already.
        is_unique = any(each["type"] in ("requested", "started") for each in events)
        text = dumps({"nonce": None if is_unique else _clock.new_id(), "events": events})
        failure = None
        try:
            yield from self._write(call, slot, text)
        except Exception as error:  # MongoDB's saver raises at some of the losers
            failure = error
        winner = (yield from self._writes(call)).get(slot)
        if winner is None:
            raise failure or LookupError("the checkpointer does not return what was written")
        return bool(winner == text)

    def _anchor(self, call: str) -> Flow[None]:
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
        where = address(self._thread_id, _NS + call)
        try:
            yield from self._saver.call("put", where, checkpoint, metadata, {})
        except Exception:
            # Two first writers can collide on the same upsert.
            if (yield from self._saver.call("get_tuple", where)) is None:
                raise

    def _probe(self, call: str) -> Flow[bool]:
        """Find out, once for each kind of saver, whether a claim holds across processes."""
        kind = type(self._saver.checkpointer)
        if kind not in _keeps_first_writer:
            slot = _PROBE + _clock.new_id()[:12]
            yield from self._write(call, slot, "first")
            yield from self._write(call, slot, "second")
            kept = (yield from self._writes(call)).get(slot)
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

    def _write(self, call: str, task_id: str, text: str, channel: str = _CHANNEL) -> Flow[None]:
        where = address(self._thread_id, _NS + call, _CHECKPOINT)
        return self._saver.call("put_writes", where, [(channel, text)], task_id)

    def _writes(self, call: str) -> Flow[dict[str, Any]]:
        where = address(self._thread_id, _NS + call, _CHECKPOINT)
        return _by_task((yield from self._saver.call("get_tuple", where)))


def _reserve(call: str, version: int) -> bool:
    with _lock:
        free = (call, version) not in _writing
        _writing.add((call, version))
        return free


def _by_task(saved: CheckpointTuple | None) -> dict[str, Any]:
    writes = (saved.pending_writes if saved else None) or ()
    return {str(task_id): value for task_id, _, value in writes}


def _stream(writes: dict[str, Any]) -> Stream:
    events: list[Event] = []
    version = 0
    while (text := writes.get(f"{_SLOT}{version:012d}")) is not None:
        events += json.loads(text)["events"]
        version += 1
    return Stream(events, version, writes.get(_HEARTBEAT))

"""Numbered slots that keep their first writer, made of any checkpointer's pending writes.

A slot is one pending write of a place (`places.py`), whose checkpoint has a fixed and low id and
survives `prune`. Most savers keep a write's first writer, so whoever reads back their own text has
won. A probe finds out what a kind of saver lacks, and each lack has a way round or an error.
"""

import threading
import uuid
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeAlias

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from .. import _clock
from .._flow import Flow, either, sleep
from .._langgraph.saver import Saver, address
from .._model.errors import ApprovalError
from . import ballots, places

Writes: TypeAlias = dict[str, str]
"""What a place holds, by task id."""

NS = places.SLOTS
CHECKPOINT = "00000000-0000-6000-8000-000000000000"
AFTER_CHECKPOINT = "00000000-0000-6000-8000-000000000001"
CHANNEL = "approval"
OVERWRITING_CHANNEL = "__resume__"  # savers let the last writer win on LangGraph's own channels
# Task ids, shaped as UUIDs for the savers that insist.
HEARTBEAT = "00000000-0000-0000-0002-000000000000"
_PROBE = "00000000-0000-0000-0003-"
_DIRECTORY = "0" * 32
"""The place that names the others, where `list` does not find them."""

_LISTS_ALL = tuple(f"langgraph.checkpoint.{each}" for each in ("memory", "sqlite", "postgres"))
_READ_BACK_WAITS = (0.01, 0.04, 0.15, 0.3, 0.5, 1.0)


def slot_id(version: int) -> str:
    return f"00000000-0000-0000-0001-{version:012d}"


class Slots(Protocol):
    """The places of one thread."""

    def read(self, place: str) -> Flow[Writes]: ...

    def read_all(self) -> Flow[dict[str, Writes]]: ...

    def claim(self, place: str, version: int, text: str) -> Flow[str]:
        """Write to a slot, and return what it holds."""
        ...

    def beat(self, place: str, at: str) -> Flow[None]: ...


@dataclass(frozen=True, slots=True)
class _Guarantees:
    keeps_first_writer: bool
    lists_places: bool


_probed: dict[type, _Guarantees] = {}
_writing: set[tuple[str, int]] = set()
_lock = threading.Lock()


class SaverSlots:
    def __init__(self, saver: Saver, thread_id: str) -> None:
        self._saver = saver
        self._thread_id = thread_id
        self._kind = saver.checkpointer.__class__

    def read(self, place: str) -> Flow[Writes]:
        where = address(self._thread_id, NS + place, CHECKPOINT)
        return _by_task((yield from self._saver.call("get_tuple", where)))

    def read_all(self) -> Flow[dict[str, Writes]]:
        # A process that has only read has not probed, and goes by what the writers have left.
        known = _probed.get(self._kind)
        if known.lists_places if known else self._kind.__module__.startswith(_LISTS_ALL):
            return (yield from self._list())
        named = (yield from self.read(_DIRECTORY)).values()
        try:
            found = yield from self._list()
        except Exception as error:
            if not (named or known or isinstance(error, NotImplementedError)):
                raise
            found = {}
        for place in named:
            found[place] = found.get(place) or (yield from self.read(place))
        return found

    def beat(self, place: str, at: str) -> Flow[None]:
        return self._write(place, HEARTBEAT, at, OVERWRITING_CHANNEL)

    def claim(self, place: str, version: int, text: str) -> Flow[str]:
        self._require_autocommit()
        # InMemorySaver checks and writes in two steps, so this process takes turns at a slot.
        while not _reserve(place, version):
            yield from sleep(0.001)
        try:
            slot = slot_id(version)
            if version == 0:
                yield from self._anchor(place)
            has = _probed.get(self._kind) or (yield from self._probe(place))
            if version == 0 and not has.lists_places:
                yield from self._anchor(_DIRECTORY)
                yield from self._write(
                    _DIRECTORY, str(uuid.uuid5(uuid.NAMESPACE_OID, place)), place
                )
            if not has.keeps_first_writer:
                if taken := (yield from self.read(place)).get(slot):
                    return taken
                text = yield from ballots.agree(version, text, partial(self._publish, place))
            try:
                yield from self._write(place, slot, text)
            except Exception:  # MongoDB's saver raises at some of the losers
                if (winner := (yield from self.read(place)).get(slot)) is None:
                    raise
                return winner
            if (
                winner := (yield from self._read_until(place, lambda w: slot in w)).get(slot)
            ) is None:
                raise LookupError("the checkpointer does not return what was written")
            return winner
        finally:
            _writing.discard((place, version))

    def register(self, place: str, version: int, text: str) -> Flow[None]:
        """Store a slot whose text has been settled by other means."""
        if version == 0:
            yield from self._anchor(place)
        yield from self._write(place, slot_id(version), text)

    def _probe(self, place: str) -> Flow[_Guarantees]:
        """Find out, once for each kind of saver, which guarantees it gives."""
        once, beat = (_PROBE + _clock.new_id()[-12:] for _ in range(2))
        for task_id, channel in ((once, CHANNEL), (beat, OVERWRITING_CHANNEL)):
            for text in ("first", "second"):
                yield from self._write(place, task_id, text, channel)
        kept = yield from self._read_until(place, lambda w: once in w and w.get(beat) == "second")
        if once not in kept:
            raise self._unfit("does not return all the pending writes that it is given")
        if kept.get(beat) != "second":
            warnings.warn(
                f"{self._kind.__name__} does not let a `{OVERWRITING_CHANNEL}` write replace an "
                "earlier one, so a slow effect can be taken for one that crashed, and a person "
                "asked whether it happened. Attach an inbox, which keeps heartbeats itself.",
                RuntimeWarning,
                stacklevel=2,
            )
        try:
            is_listed = once in (yield from self._list()).get(place, ())
        except Exception:
            is_listed = False
        return _probed.setdefault(self._kind, _Guarantees(kept[once] == "first", is_listed))

    def _publish(self, place: str, task_id: str, text: str) -> Flow[Writes]:
        yield from self._write(place, task_id, text)
        if task_id not in (writes := (yield from self.read(place))):
            raise self._unfit("lets the last writer win, and its reads lag behind its writes")
        return writes

    def _read_until(self, place: str, is_there: Callable[[Writes], bool]) -> Flow[Writes]:
        """Some stores, such as DynamoDB, can answer from before a write for a moment."""
        writes = yield from self.read(place)
        for seconds in _READ_BACK_WAITS:
            if is_there(writes):
                break
            yield from sleep(seconds)
            writes = yield from self.read(place)
        return writes

    def _list(self) -> Flow[dict[str, Writes]]:
        # A shallow saver has no history to skip, and PostgreSQL's fails when asked to.
        is_shallow = any("Shallow" in kind.__name__ for kind in self._kind.__mro__)
        before = None if is_shallow else {"configurable": {"checkpoint_id": AFTER_CHECKPOINT}}
        where = {"thread_id": self._thread_id}
        found = yield from self._saver.list({"configurable": where}, before=before)
        return {
            ns.removeprefix(NS): _by_task(saved)
            for saved in found
            if (ns := saved.config["configurable"]["checkpoint_ns"]).startswith(NS)
            and ns != NS + _DIRECTORY
        }

    def _anchor(self, place: str) -> Flow[None]:
        try:
            yield from places.make(self._saver, self._thread_id, NS + place, CHECKPOINT)
        except Exception:
            # Two first writers can collide on the same upsert.
            where = address(self._thread_id, NS + place)
            if (yield from self._saver.call("get_tuple", where)) is None:
                raise

    def _write(self, place: str, task_id: str, text: str, channel: str = CHANNEL) -> Flow[None]:
        where = address(self._thread_id, NS + place, CHECKPOINT)
        return self._saver.call("put_writes", where, [(channel, text)], task_id)

    def _require_autocommit(self) -> None:
        connection = getattr(self._saver.checkpointer, "conn", None)
        if hasattr(connection, "pgconn") and not getattr(connection, "autocommit", True):
            raise ApprovalError(
                "The checkpointer's PostgreSQL connection does not commit, so a crash would lose "
                "the record that an effect ran. Nothing was run. Connect with autocommit=True."
            )

    def _unfit(self, lack: str) -> ApprovalError:
        return ApprovalError(
            f"{self._kind.__name__} {lack}, so an effect could run twice. The call was stopped. "
            "Use another checkpointer, such as PostgresSaver or SqliteSaver."
        )


def _reserve(place: str, version: int) -> bool:
    with _lock:
        free = (place, version) not in _writing
        _writing.add((place, version))
        return free


def _by_task(saved: CheckpointTuple | None) -> Writes:
    writes = (saved.pending_writes if saved else None) or ()
    return {str(task_id): value for task_id, _, value in writes}


SHORT = 16


def is_ledger_short(checkpointer: BaseCheckpointSaver[str], thread_id: str) -> Flow[bool]:
    """Whether the thread's ledger is short, found out without reading all of it."""
    where: RunnableConfig = {"configurable": {"thread_id": thread_id}}
    before: RunnableConfig | None = {"configurable": {"checkpoint_id": AFTER_CHECKPOINT}}
    if any("Shallow" in kind.__name__ for kind in type(checkpointer).__mro__):
        before = None

    def count() -> int:
        return len([*checkpointer.list(where, before=before, limit=SHORT)])

    async def acount() -> int:
        return len([1 async for _ in checkpointer.alist(where, before=before, limit=SHORT)])

    return (yield from either(count, acount)) < SHORT

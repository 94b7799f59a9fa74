"""The store as the gate sees it."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

from langgraph.checkpoint.base import BaseCheckpointSaver
from sqlalchemy import Executable, bindparam, exists, or_, select, update

from ..._flow import Flow, blocking, running_loop
from ..._gate.tenancy import TenantSource
from ..._gate.turns.closing import REASON
from ..._langgraph.context import RunContext
from ..._langgraph.saver import Saver, address
from ..._ledger.checkpointer import CheckpointerLedger
from ..._ledger.kept_texts import KeptTexts
from ..._ledger.protocol import KeyHeld, Stream, Supplied
from ..._model import voting
from ..._model.event_types import Event, Requested
from . import checkpointers, reading
from .columns import DatabaseNow, fingerprint
from .guards import Outdated
from .reading import StoredCall
from .store import Store
from .tables import IS_OPEN, NO_TENANT, calls
from .writing import Writer

DELETED = "The checkpointer no longer has its thread."

_BEAT = update(calls).where(calls.c.id == bindparam("call")).values(alive_at=DatabaseNow())
_ANY_LIVE = select(exists().where(*reading.OF_THREAD, IS_OPEN, calls.c.live))
_HOLDER = reading.calls_where(
    *reading.OF_THREAD,
    calls.c.held_key == bindparam("key"),
    or_(calls.c.tenant == bindparam("tenant"), calls.c.tenant == NO_TENANT),
)


@dataclass(frozen=True, eq=False, repr=False)
class InboxAttachment:
    """What an attached graph carries in its config.

    Attributes:
        known: Calls that were read just now. The first `read` of each takes it from here.
        tenants: What names a run's tenant, if the graph has tenants.
        supplied: What `attach` gives a worker's run.
        checkpointer: The graph's, unless an Agent Server lends it one.
    """

    store: Store
    graph_name: str
    known: dict[str, StoredCall] = field(default_factory=dict)
    tenants: TenantSource | None = None
    supplied: Supplied = field(default_factory=Supplied)
    checkpointer: BaseCheckpointSaver[str] | None = None

    @property
    def parts(self) -> list[object]:
        return [part.for_gate(self.store, self.graph_name) for part in self.store.parts]

    def knowing(self, calls: dict[str, StoredCall]) -> Self:
        return replace(self, known=calls)

    def identity(self) -> Flow[str]:
        yield from ()
        return self.store.identity

    def ledger(self, thread_id: str) -> "InboxLedger":
        return InboxLedger(self.store, self.graph_name, thread_id, self.known, self.checkpointer)

    def has_open_calls(self, thread_id: str) -> Flow[bool]:
        return blocking(self._has_open_calls, thread_id)

    def _has_open_calls(self, thread_id: str) -> bool:
        thread = {"thread": fingerprint(thread_id), "graph_name": self.graph_name}
        with self.store.database.connect() as connection:
            return bool(connection.scalar(_ANY_LIVE, thread))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<inbox of {self.graph_name}>"


class InboxLedger:
    """One thread's calls. It remembers what it read, so that an append need not read again."""

    def __init__(
        self,
        store: Store,
        graph: str,
        thread_id: str,
        known: dict[str, StoredCall] | None = None,
        checkpointer: BaseCheckpointSaver[str] | None = None,
    ) -> None:
        self._store = store
        self._checkpointer = checkpointer
        self._known = known or {}
        self._graph = graph
        self._thread_id = thread_id
        self._is_async = running_loop() is not None
        self._seen: dict[str, StoredCall] = {}

    def now(self) -> datetime:
        return self._store.now()

    def read(self, call: str) -> Flow[Stream]:
        if known := self._known.pop(call, None):
            self._seen[call] = known
        return (known or (yield from blocking(self._read, call))).stream

    def append(self, call: str, version: int, events: Sequence[Event]) -> Flow[int | None]:
        asked = events[0]
        if version or asked["type"] != "requested" or self._checkpointer is None:
            return (yield from blocking(self._append, call, version, events))
        stamp = checkpointers.stamp_of(self._checkpointer)
        events = [checkpointers.stamped(asked, stamp), *events[1:]]
        try:
            return (yield from blocking(self._append, call, version, events))
        except KeyHeld:
            holder = yield from blocking(self._open_holder, asked, stamp)
            if holder is None or not (yield from self._is_deleted(holder)):
                raise
        yield from blocking(self._cancel_deleted, holder)
        return (yield from blocking(self._append, call, version, events))

    def beat(self, call: str, at: str) -> Flow[None]:
        return blocking(self._beat, call)

    def calls(self, marks: Collection[str] | None = None) -> Flow[dict[str, Stream]]:
        statement = reading.BY_THREAD if marks is None else reading.unfinished_or_marked(marks)
        return blocking(self._calls, statement)

    def _read(self, call: str) -> StoredCall:
        with self._store.database.connect() as connection:
            found = reading.load(connection, reading.BY_ID, id=call).get(call)
        self._seen[call] = found or StoredCall(call, self._graph, is_async=self._is_async)
        return self._seen[call]

    def _append(self, call: str, version: int, events: Sequence[Event]) -> int | None:
        stored = self._seen.get(call)
        if stored is None or stored.state.version != version:
            stored = self._read(call)
        while stored.state.version == version:
            try:
                after = self._write(stored, events)
            except Outdated:  # perhaps only by a comment, which must not stop a run
                known = len(stored.state.events)
                stored = self._read(call)
                if len(stored.state.events) > known:
                    continue
                break
            except KeyHeld:
                # A twin of this very call may be the holder.
                if self._read(call).state.version != version:
                    return None
                raise
            self._seen[call] = after
            self._store.known_graphs.add(self._graph)
            return after.state.version
        return None

    def _write(self, stored: StoredCall, events: Sequence[Event]) -> StoredCall:
        try:
            with self._store.writing() as writer:
                wake = _approves_for_later(stored, events) or _was_taken_for_dead(stored, events)
                return writer.append(stored, events, wake=wake)
        except KeyHeld:
            asked = events[0]
            if stored.state.events or asked["type"] != "requested":
                raise
        with self._store.writing(thread=self._thread_id) as writer:
            writer.lock_ahead(stored, events)
            self._free_own_key(writer, asked)
            return writer.append(stored, events)

    def _free_own_key(self, writer: Writer, asked: Requested) -> None:
        """Cancel an open request with this key that the thread left behind at an earlier step."""
        own = {"thread": fingerprint(self._thread_id), "graph_name": self._graph}
        own["tenant"] = asked.get("tenant") or NO_TENANT
        key = fingerprint(asked.get("key") or "")
        found = reading.load(writer.connection, _HOLDER, key=key, **own)
        for holder in found.values():
            state = holder.state
            if state.effect is None and _is_left_behind(state.current.asked, asked):
                self._cancel(writer, holder, REASON)

    def _open_holder(self, asked: Requested, stamp: str) -> StoredCall | None:
        """The call that has this request's key, if it still waits, and in this checkpointer."""
        with self._store.database.connect() as connection:
            key = asked.get("key") or ""
            tenant = asked.get("tenant")
            holder = reading.key_holder(connection, key, tenant, is_fingerprint=False)
        if holder is None or holder.state.effect or not holder.state.current.is_open:
            return None
        return holder if checkpointers.stamp_on(holder.state) == stamp else None

    def _is_deleted(self, call: StoredCall) -> Flow[bool]:
        """Whether its thread is gone. No worker may have looked since, or be running at all."""
        context = RunContext.of()
        if context is None or self._checkpointer is None:
            return False
        saver = Saver(self._checkpointer, context.root.event_loop)
        first = call.state.requests[0]
        thread_id = first.asked["thread_id"]
        if first.is_background:
            return not (yield from KeptTexts(saver, thread_id).has(call.id))
        if (yield from saver.call("get_tuple", address(thread_id))):
            return False
        # With durability="exit", a thread has no checkpoint until its first run has paused.
        return not (yield from CheckpointerLedger(saver, thread_id).remembers(call.id))

    def _cancel_deleted(self, call: StoredCall) -> None:
        with suppress(Outdated), self._store.writing() as writer:
            self._cancel(writer, call, DELETED)

    def _cancel(self, writer: Writer, call: StoredCall, reason: str) -> None:
        """Of another call, which no gate meets again. So its `on_decision` is left to a worker."""
        request = call.state.current
        is_to_report = bool(request.decided and request.asked.get("on_decision"))
        writer.append(call, voting.cancel(call.state, reason, self.now()), wake=is_to_report)

    def _beat(self, call: str) -> None:
        with self._store.database.connect() as connection:
            connection.execute(_BEAT, {"call": call})

    def _calls(self, statement: Executable) -> dict[str, Stream]:
        thread = fingerprint(self._thread_id)
        with self._store.database.connect() as connection:
            found = reading.load(connection, statement, thread=thread, graph_name=self._graph)
        self._seen.update(found)
        return {call.id: call.stream for call in found.values()}


def _is_left_behind(old: Requested, new: Requested) -> bool:
    """Whether the thread has gone past the old request, going by where the new one is made."""
    message = old.get("message_key")
    if message and message == new.get("message_key") and old.get("position") != new.get("position"):
        return False  # another call of the same message, whose step an update has copied
    then = old.get("checkpoint_id")
    return bool(then and then < (new.get("checkpoint_id") or ""))


def _approves_for_later(stored: StoredCall, events: Sequence[Event]) -> bool:
    """A batch, a thread's grant and `remember` each store an approval before anything starts. If
    the run ends there, a worker has to go on, since no list shows the request any more."""
    last = events[-1]
    if last["type"] != "decided" or last["decision"]["type"] not in ("approve", "edit"):
        return False
    first = stored.state.current.asked if stored.state.events else events[0]
    if first.get("batched"):
        return bool(stored.state.events)
    return "remember" in last["decision"] or bool(last.get("for_thread"))


def _was_taken_for_dead(stored: StoredCall, events: Sequence[Event]) -> bool:
    """Whether an outcome arrives from a run that has been given up. Another run has had the thread
    since, so this one cannot write to it any more, and a worker has to go on."""
    effect = stored.state.effect
    is_outcome = events[-1]["type"] in ("succeeded", "failed", "paused")
    return is_outcome and effect is not None and effect.status == "unknown"

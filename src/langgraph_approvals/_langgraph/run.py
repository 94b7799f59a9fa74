"""The graph run that a call is part of: which answers it brought, and what it found waiting."""

import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langgraph import errors
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Command
from pydantic import ValidationError

from .._flow import Flow, running_loop, sleep
from .._model.interrupts import requests_in
from .context import Loop
from .in_flight import InFlight
from .saver import Saver, address

RESUME = "__resume__"
INTERRUPT = "__interrupt__"
_CONTROL = (INTERRUPT, RESUME, "__error__", "__error_source_node__")
_NULL_TASK = "00000000-0000-0000-0000-000000000000"
_ID = re.compile("[0-9a-f]{32}")
_lock = threading.Lock()

NO_ANSWER = object()

BARE_ANSWERS = "__approvals_bare_answers"
"""In `configurable`, it lets an attached graph take answers without an id: True, or in a run that
has waited for a lease, the ids of the interrupts that were stored before it did."""


def invalid_resume(error: ValidationError) -> ValidationError:
    """Mark an error so that no host hands it to the model, and the interrupt stays open."""
    errors._mark_invalid_resume(error)
    return error


def finished_in(writes: Iterable[Sequence[Any]]) -> set[str]:
    """The ids of the tasks that have a result among a checkpoint's writes."""
    return {task for task, channel, _ in writes if channel not in _CONTROL}


def waiting_in(writes: Iterable[Sequence[Any]]) -> dict[str, object]:
    # A finished task keeps its old interrupts in the store.
    writes = list(writes)
    finished = finished_in(writes)
    return {
        interrupt.id: interrupt.value
        for task, channel, value in writes
        if channel == INTERRUPT and task not in finished
        for interrupt in (value if isinstance(value, list | tuple) else [value])
    }


def requests_shown(saved: CheckpointTuple) -> set[str]:
    """The ids of the requests that wait at a checkpoint."""
    waiting = waiting_in(saved.pending_writes or ()).values()
    return {str(each["request_id"]) for value in waiting for each in requests_in(value)}


def is_bare(input: object) -> bool:
    """Whether a run's input is an answer that names no interrupt."""
    answer = input.resume if isinstance(input, Command) else None
    is_map = isinstance(answer, dict) and all(_ID.fullmatch(str(key)) for key in answer)
    return answer is not None and not is_map


def stored_pause(
    checkpointer: Any, configurable: Mapping[str, Any], is_async: bool
) -> Flow[frozenset[str]]:
    """The ids of the interrupts at which a run with this config would find its thread."""
    where = address(str(configurable["thread_id"]), "", configurable.get("checkpoint_id"))
    saver = Saver(checkpointer, running_loop() if is_async else None)
    saved = yield from saver.call("get_tuple", where)
    return frozenset(waiting_in((saved and saved.pending_writes) or ()))


class Run:
    """One `invoke` or `stream` of the outermost graph."""

    def __init__(self, root: Loop, thread_id: str) -> None:
        assert root.checkpointer is not None
        self._root = root
        self._thread_id = thread_id
        self.event_loop = root.event_loop
        self.saver = Saver(root.checkpointer, self.event_loop)
        resume_map = root.configurable.get("__pregel_resume_map")
        self.answers: Mapping[str, object] = resume_map or {}
        given = root.input.resume if isinstance(root.input, Command) else None
        self._bare = given if resume_map is None else None
        self._bare_spent = False
        self._entered: set[str] = set()
        self.recorded_for_others: set[str] = set()
        """The requests whose answer the gate of another call of this run puts on record."""
        self._waiting = waiting_in(root.writes)
        self._shown_in = {
            request_id: interrupt_id
            for interrupt_id in self._waiting
            for request_id in self.requests_of(interrupt_id)
        }
        self.in_flight = InFlight()
        self.in_flight.expect(
            request_id
            for request_id, interrupt_id in self._shown_in.items()
            if request_id in self.answers or interrupt_id in self.answers or self._bare is not None
        )
        if self.event_loop:  # a sync run joins its threads by itself
            root.on_async_exit(self.in_flight.on_exit)

    @classmethod
    def of(cls, root: Loop, thread_id: str) -> "Run":
        return root.kept(cls, lambda: cls(root, thread_id))

    @property
    def checkpoint_id(self) -> str:
        return self._root.checkpoint_id

    @property
    def entrypoint(self) -> str | None:
        return self._root.entrypoint

    def found_waiting(self, interrupt_id: str) -> bool:
        """Whether the checkpoint that this run loaded showed the interrupt, or the request."""
        return interrupt_id in self._waiting or interrupt_id in self._shown_in

    @property
    def found_a_request(self) -> bool:
        """Whether that checkpoint showed any request."""
        return bool(self._shown_in)

    def shown_in(self, request_id: str) -> str | None:
        """Which of the loaded checkpoint's interrupts showed a request: its own, or a batch's."""
        return self._shown_in.get(request_id)

    def requests_of(self, interrupt_id: str) -> list[str]:
        return [str(each["request_id"]) for each in requests_in(self._waiting[interrupt_id])]

    def stray_answers(self) -> list[str]:
        """The ids of this run's answers that fit no interrupt of the checkpoint."""
        return [each for each in self.answers if not (each in self._waiting or self.shown_in(each))]

    def enters_first(self, call: str) -> bool:
        first = call not in self._entered
        self._entered.add(call)
        return first

    def take_bare(self, interrupt_id: str, scratchpad: Any, *, alone: bool) -> Flow[object]:
        """Spend this run's bare answer, if it is meant for the interrupt.

        LangGraph keeps a bare answer in the store and offers it to later runs too. So the answer
        is read from the run's own input, and an old one can never decide a request. `alone` says
        that nothing else can ask at this checkpoint.
        """
        root = self._root
        if self._bare is None or interrupt_id not in self._waiting:
            return NO_ANSWER
        with _lock:
            if self._bare_spent:
                return NO_ANSWER
            self._bare_spent = True
        scratchpad.get_null_resume(True)
        writes = root.writes
        for write in [write for write in writes if write[:2] == (_NULL_TASK, RESUME)]:
            writes.remove(write)
        if root.durability != "exit" and not alone:
            yield from self._erase_bare()
        return self._bare

    def _erase_bare(self) -> Flow[None]:
        # Or a later run would feed our answer to somebody's own interrupt(). LangGraph stores it
        # in the background, so wait until it is there. With max_concurrency=1 that write is
        # always done before a task starts.
        where = address(self._thread_id, "", self.checkpoint_id)
        for attempt in range(12):
            saved = yield from self.saver.call("get_tuple", where)
            writes = (saved.pending_writes if saved else None) or ()
            if any(tuple(w[:2]) == (_NULL_TASK, RESUME) and w[2] is not None for w in writes):
                break
            yield from sleep(0.0005 * 2**attempt)
        yield from self.saver.call("put_writes", where, [(RESUME, None)], _NULL_TASK)

    @property
    def replays_on_purpose(self) -> bool:
        """Whether the caller named a checkpoint to go on from."""
        return bool(self._root.configurable.get("checkpoint_id"))

    def is_overtaken(self, interrupt_id: str) -> Flow[bool]:
        """Whether another run has stored progress past the interrupt since this one loaded it."""
        saved = yield from self.saver.call("get_tuple", address(self._thread_id))
        if saved is None or saved.checkpoint["id"] < self.checkpoint_id:
            return False
        if saved.checkpoint["id"] > self.checkpoint_id:
            return True
        shown = self.shown_in(interrupt_id) or interrupt_id
        return shown not in waiting_in(saved.pending_writes or ())

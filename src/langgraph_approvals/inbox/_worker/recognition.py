"""Keeping a graph that no longer leads to a waiting call from taking the thread past it.

A renamed tool, or a renamed node of a sub-agent, only shows in a run: LangGraph answers "not a
valid tool", or finds nothing to do, and goes on. So in a worker's run, a task that waited on a
call stores nothing until it has come back to that call.
"""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

from ... import _clock
from ..._flow import Flow, sleep
from ..._langgraph.guarded_saver import Guard, Write, running_task
from ..._langgraph.unknown_nodes import GraphChanged
from ..._ledger import places
from ..._ledger.protocol import Attachment, Ledger, Stream
from ..._model.errors import ApprovalError
from ..._model.event_types import Event, Requested
from .._store.ledger import InboxAttachment
from .._store.reading import StoredCall
from .position import ThreadState, is_in_next_step

_ANY_TASK = ""
_MEMORY = 300
"""Seconds for which a graph is not run again on a thread that it did not recognise."""


class NotRecognised(ApprovalError):
    """This process's graph does not lead to a call that waits in the thread."""


class Recognition:
    """Watches one run, as the guard of its checkpointer.

    Args:
        calls: The thread's open calls.
        due: The ids of those that the run is for.
        replayed: Calls that have ended, and that the run is sure to meet again.

    Attributes:
        ended: The calls whose effect the run has seen through.
    """

    def __init__(
        self,
        state: ThreadState,
        calls: Collection[StoredCall],
        due: Collection[str],
        replayed: Collection[StoredCall] = (),
    ) -> None:
        # An effect that waits on its sub-agent is only entered once there is an answer for it.
        all_are_entered = not any(call.state.current.waiting_inside for call in calls)
        shown = {request.id for request in state.pending}
        self._expected: dict[str, tuple[StoredCall, str]] = {}
        for call in calls:
            request = call.state.current
            if request.id in shown and (all_are_entered or call.id in due):
                self._expected[call.id] = call, state.tasks.get(request.id, _ANY_TASK)
            elif call.id in due and not state.interrupted and is_in_next_step(call.state, state):
                self._expected[call.id] = call, _ANY_TASK
        if all_are_entered:
            for call in replayed:
                self._expected[call.id] = call, state.tasks.get(call.state.current.id, _ANY_TASK)
        self.ended: set[str] = set()
        # All that the gate can do with these begins with an append, which finds any later event.
        self._approved = {call.id: call for call in calls if call.id in due and _is_to_start(call)}
        self._reached: set[str] = set()
        self._held_back: list[Write] = []
        self._lock = threading.Lock()
        self._has_refused = False

    @property
    def missed(self) -> list[StoredCall]:
        return [call for call, _ in self._expected.values() if call.id not in self._reached]

    @contextmanager
    def watching(
        self,
        lease: Guard,
        attachment: InboxAttachment,
        is_step_lost: Callable[[StoredCall], Flow[bool]],
    ) -> Iterator[Attachment]:
        """Around the run. Gives the attachment that it has to use. Raises NotRecognised.

        Args:
            is_step_lost: Whether a subgraph made the call at a checkpoint that was not stored.
                That subgraph has to take the missing steps again before it reaches the call.
        """
        self._lease = lease
        self._is_step_lost = is_step_lost
        try:
            yield cast(Attachment, _WatchedAttachment(attachment.knowing(self._approved), self))
        except Exception as error:
            is_refused = self._has_refused or isinstance(error, GraphChanged)
            if not (is_refused and self.missed):
                raise
        if self.missed:
            raise NotRecognised

    def before_step(self) -> None:
        self._lease.before_step()

    def store(self, write: Write) -> Flow[object]:
        if places.is_place(write.ns) or write.is_note_ahead:  # the gate's own: never held back
            return (yield from self._lease.store(write))
        for call in self.missed:
            if any(map(call.state.find, write.interrupts)):
                self.reach(call.id)
        if write.stored_at and not write.ns and self.missed:
            raise self._refuse()  # the step is over
        if write.stored_at and not (yield from self._is_catching_up(write.task)):
            yield from self._before_going_on(write.task)
        with self._lock:
            waits = self._waits(write)
            free = [each for each in self._held_back if not self._waits(each)]
            self._held_back = [each for each in self._held_back if each not in free]
            self._held_back += [write] * waits
        for each in free:
            yield from self._lease.store(each)
        return write.stored_at if waits else (yield from self._lease.store(write))

    def reach(self, call: str) -> None:
        self._reached.add(call)

    def before_asking(self, asked: Requested) -> Flow[None]:
        """A new call to the same tool stands for the old one. Another may be its new name."""
        task = running_task()
        waited_on = self._of_task(task)
        for call in waited_on:
            if call.state.current.name == asked["name"]:
                self.reach(call.id)
        # A call of the same message is a sibling, which an error had kept from asking.
        messages = {call.state.current.asked.get("message_key") for call in waited_on} - {None}
        if asked.get("message_key") not in messages:
            yield from self._before_going_on(task)

    def _is_catching_up(self, task: str) -> Flow[bool]:
        if not self._has_reached_none(task):
            return False
        return (yield from self._is_step_lost(self._of_task(task)[0]))

    def _before_going_on(self, task: str) -> Flow[None]:
        """Stop a task that does something new before it has reached any call that it waited on."""
        deadline = time.monotonic() + 2 * _clock.HEARTBEAT  # one may be on its way, in parallel
        while self._has_reached_none(task):
            if self._has_refused or time.monotonic() > deadline:
                raise self._refuse()
            yield from sleep(_clock.HEARTBEAT / 50)

    def _has_reached_none(self, task: str) -> bool:
        """Whether the task waited on calls, and has come back to none of them."""
        calls = {call.id for call in self._of_task(task)}
        return bool(calls) and calls.isdisjoint(self._reached)

    def _of_task(self, task: str) -> list[StoredCall]:
        return [call for call, its in self._expected.values() if its in (task, _ANY_TASK)]

    def _waits(self, write: Write) -> bool:
        return any(call.id not in self._reached for call in self._of_task(write.task))

    def _refuse(self) -> NotRecognised:
        self._has_refused = True
        return NotRecognised("This step was stopped: the graph has not reached a call that waits.")


def _is_to_start(call: StoredCall) -> bool:
    request = call.state.current
    waits = request.held or request.asked.get("batched")
    return request.status == "approved" and request.is_open and not waits


class _WatchedAttachment:
    def __init__(self, attachment: Attachment, watch: Recognition) -> None:
        self._attachment = attachment
        self._watch = watch

    def __getattr__(self, name: str) -> object:
        return getattr(self._attachment, name)

    def __deepcopy__(self, memo: object) -> "_WatchedAttachment":
        return self

    def ledger(self, thread_id: str) -> Ledger:
        return cast(Ledger, _WatchedLedger(self._attachment.ledger(thread_id), self._watch))


class _WatchedLedger:
    def __init__(self, ledger: Ledger, watch: Recognition) -> None:
        self._ledger = ledger
        self._watch = watch

    def __getattr__(self, name: str) -> object:
        return getattr(self._ledger, name)

    def read(self, call: str) -> Flow[Stream]:
        self._watch.reach(call)
        return self._ledger.read(call)

    def append(self, call: str, version: int, events: Sequence[Event]) -> Flow[int | None]:
        self._watch.reach(call)
        if not version and events[0]["type"] == "requested":
            yield from self._watch.before_asking(events[0])
        new_version = yield from self._ledger.append(call, version, events)
        if new_version is not None and events[-1]["type"] == "succeeded":
            self._watch.ended.add(call)
        return new_version


class Unrecognised:
    """The threads that one graph did not recognise, as they were then. Looking again is cheap,
    and running again is not: it repeats whatever the nodes do before they reach the call."""

    def __init__(self) -> None:
        self._threads: dict[str, tuple[object, float, set[str]]] = {}

    def note(self, thread_id: str, as_it_was: object, calls: set[str]) -> None:
        self._threads[thread_id] = as_it_was, time.monotonic() + _MEMORY, calls

    def calls(self, thread_id: str, as_it_is: object) -> set[str]:
        """The calls that were missed, unless something has changed."""
        as_it_was, until, calls = self._threads.get(thread_id, (None, 0.0, set()))
        if as_it_was == as_it_is and time.monotonic() < until:
            return calls
        self._threads.pop(thread_id, None)
        return set()

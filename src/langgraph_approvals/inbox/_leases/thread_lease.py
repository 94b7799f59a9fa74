"""The leases that this process holds on threads: waiting for one, renewing it, and losing it.

A *lease* is one run's right to write to a thread. It is a row in the inbox (`_store/leases.py`)
that lapses unless it is renewed, so a process that dies keeps no thread for long.
"""

import asyncio
import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from ... import _clock
from ..._flow import Flow, blocking, either, sleep
from ..._langgraph.guarded_saver import Write
from ..._langgraph.leased_graph import Check
from ..._model.errors import ApprovalError
from ..._renewal import Renewal
from .._errors import InboxUnavailable
from .._store import leases
from .._store.database import Database

_FIRST_WAIT = 0.005
_LONGEST_WAIT = 0.1
_lent: ContextVar[Sequence["ThreadLease"]] = ContextVar("approvals_lease", default=())


class ThreadBusy(ApprovalError):
    """Another run has the thread. Nothing was changed, so it is safe to try again."""


class LeaseLost(ApprovalError):
    """A run was stopped, since it can no longer be sure that it is the only one on its thread."""


class LeaseKeeper:
    """Hands out an inbox's leases, and renews them all in one write. A short run needs none."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._own_process()

    def _own_process(self) -> None:
        self._pid = os.getpid()
        self.lock = threading.RLock()
        self.held: set[ThreadLease] = set()
        self.queues: dict[tuple[str, str], list[ThreadLease]] = {}
        self.pool = ThreadPoolExecutor(8, "approvals-lease")
        self._is_renewing = False
        self._last_round = 0.0

    def lease(
        self, graph: str, thread_id: str, timeout: float = 0, shareable: Sequence[object] = ()
    ) -> "ThreadLease":
        """A lease that is still to be taken, or a share of one that the caller runs under."""
        if self._pid != os.getpid():
            self._own_process()
        for own in (*shareable, *_lent.get()):
            if isinstance(own, ThreadLease) and own.is_on(self, graph, thread_id) and own.share():
                return own
        return ThreadLease(self, graph, thread_id, timeout)

    def keep(self, lease: "ThreadLease") -> None:
        """Renew the lease for as long as it is in use. Do not call this with `lock` held."""
        with self.lock:
            self.held.add(lease)
            if self._is_renewing:
                return
            self._is_renewing = True
            self._last_round = time.monotonic()
        try:
            Renewal(self._renew_held, every=_clock.HEARTBEAT / 2).start()
        except BaseException:
            self._is_renewing = False
            raise

    def renew(self, due: list["ThreadLease"]) -> None:
        asked = time.monotonic()
        threads = {lease.holder: lease.thread_id for lease in due}
        kept = leases.renew(self.database, threads, _clock.LEASE)
        for lease in due:
            if lease.holder in kept:
                lease.renewed_at = asked
            elif lease in self.held:
                lease.is_lost = True

    def close(self) -> None:
        with self.lock:
            self.held.clear()
            pool = self.pool
            self.pool = ThreadPoolExecutor(8, "approvals-lease")
        pool.shutdown()

    def _renew_held(self) -> bool:
        """One round, for the leases that were held at the round before. False if none is left."""
        with self.lock:
            # A lease that is lost or left alone lapses. `confirm` brings it back if it can.
            self.held = {lease for lease in list(self.held) if lease.is_in_use}
            if not self.held:
                self._is_renewing = False
                return False
            due = [lease for lease in list(self.held) if lease.renewed_at <= self._last_round]
        try:
            if due:
                self.renew(due)
        finally:
            self._last_round = time.monotonic()
        return True


class ThreadLease:
    """One holder's right to write to a thread. See `_langgraph.leased_graph.Lease`.

    Attributes:
        may_have_open_calls: False if the thread had none when `take` last returned.
        calls_line: Whether freeing it calls the first job that waits for the thread.
    """

    def __init__(self, keeper: LeaseKeeper, graph: str, thread_id: str, timeout: float) -> None:
        self.keeper = keeper
        self.thread_id = thread_id
        self.key = (graph, thread_id)
        self.holder = _clock.new_id()
        self.deadline = time.monotonic() + timeout
        self.renewed_at = 0.0
        self.is_lost = False
        self.calls_line = True
        self.may_have_open_calls = True
        self._pid = os.getpid()  # a forked child has a copy, and no right to it
        self._timeout = timeout
        self._is_taken = False
        self._users = 1
        self._suspended = 0
        self._suspended_at = 0.0
        self._writing = threading.Lock()  # freeing must not overtake a `take` that was cancelled

    @property
    def is_in_use(self) -> bool:
        is_recent = time.monotonic() - self._suspended_at < _clock.HEARTBEAT
        return not self.is_lost and (self._users > self._suspended or is_recent)

    @property
    def users(self) -> int:
        return self._users

    def is_on(self, keeper: LeaseKeeper, graph: str, thread_id: str) -> bool:
        return (keeper, (graph, thread_id), os.getpid()) == (self.keeper, self.key, self._pid)

    def try_take(self, *, take_over: bool = True, durable: bool = True) -> bool:
        """A caller whose next write to the inbox waits for the disk does not need `durable`."""
        with self._writing:
            if self._users and not self._is_taken:
                self.renewed_at = time.monotonic()
                taken = leases.take(
                    self.keeper.database,
                    *self.key,
                    self.holder,
                    _clock.LEASE,
                    take_over=take_over,
                    durable=durable,
                )
                if taken:
                    self.may_have_open_calls = taken.has_open_calls
                    self._is_taken = True
                    self.keeper.keep(self)
            return self._is_taken

    def adopt(self, holder: str, taken_at: float) -> None:
        """Hold the lease that came with a job."""
        self.holder = holder
        self.renewed_at = taken_at
        self._is_taken = True
        self.keeper.keep(self)

    def hand_back(self) -> str | None:
        """For its only user: end it, and get the holder to free with a write of their own."""
        with self.keeper.lock:
            if self._users != 1 or not self._is_taken:
                return None
            self._is_taken = False
            self.keeper.held.discard(self)
            return self.holder

    def take(self, if_busy: Check | None = None) -> Flow[None]:
        """Wait for the thread. The runs of one process get it in the order in which they came."""
        if self._is_taken:
            self.may_have_open_calls = True  # another of its users may have made a call since
            return
        keeper = self.keeper
        with keeper.lock:
            queue = keeper.queues.setdefault(self.key, [])
            queue.append(self)
        try:
            delay = _FIRST_WAIT
            while not (queue[0] is self and (yield from blocking(self.try_take))):
                if if_busy and delay == _FIRST_WAIT:
                    yield from if_busy()
                yield from self.wait(delay)
                delay = min(delay * 1.5, _LONGEST_WAIT)
        finally:
            with keeper.lock:
                queue.remove(self)
                if not queue:
                    del keeper.queues[self.key]

    def wait(self, seconds: float) -> Flow[None]:
        """Sleep, or raise ThreadBusy once the caller has waited as long as it will."""
        if (left := self.deadline - time.monotonic()) <= 0:
            raise ThreadBusy(
                f"Another run still has thread {self.thread_id!r} of {self.key[0]!r} after "
                f"{self._timeout:g} s. Nothing was changed. Try again when that run has ended, or "
                "give attach() a longer busy_timeout."
            )
        yield from sleep(min(seconds, left))

    def share(self) -> bool:
        """Count one more user, who has to `release` it too. False if it is not held."""
        with self.keeper.lock:
            is_held = self._is_taken and self._users > 0
            self._users += is_held
            return is_held

    @contextmanager
    def lent(self, is_lent: bool = True) -> Iterator[None]:
        """Let the application's code that is called from here run the thread under this lease."""
        loan = [self] if is_lent else []
        token = _lent.set(loan)
        try:
            yield
        finally:
            loan.clear()  # a task that was started meanwhile has a copy of the context
            _lent.reset(token)

    def suspend(self) -> None:
        with self.keeper.lock:
            self._suspended_at = time.monotonic()
            self._suspended += 1

    def wake(self) -> None:
        with self.keeper.lock:
            self._suspended -= 1
        if not self.is_lost:
            self.keeper.keep(self)

    def confirm(self) -> Flow[None]:
        """Raise LeaseLost unless the lease is sure to last for a write. Mostly it asks nobody."""
        give_up = time.monotonic() + _clock.LEASE
        while not self.is_lost and time.monotonic() - self.renewed_at > _clock.LEASE / 2:
            before = self.renewed_at
            try:
                yield from blocking(self.keeper.renew, [self])
            except InboxUnavailable:
                if time.monotonic() < give_up:
                    yield from sleep(_clock.HEARTBEAT / 4)
                    continue
            self.is_lost |= self.renewed_at == before
            break
        self.before_step()

    def before_step(self) -> None:
        if self.is_lost:
            raise LeaseLost(
                f"This run of thread {self.thread_id!r} was stopped, and stores nothing more. Its "
                "stream was left unread, its process stood still, or the inbox was out of reach, "
                "so another run may have had the thread. Read the thread's state, and go on from "
                "there."
            )

    def store(self, write: Write) -> Flow[object]:
        if self._users and self._is_taken:
            yield from self.confirm()
        # A sync effect outlives a cancelled run. So may its sub-agent, which still has to write.
        elif not (write.ns or write.is_note_ahead):
            raise LeaseLost(f"A run of thread {self.thread_id!r} tried to write after its end.")
        return (yield write.perform)

    def release(self, *, patient: bool = True) -> Flow[None]:
        """Stop using it. Unless `patient`, wait only a moment for the database."""
        with self.keeper.lock:
            self._users -= 1
            if self._users or self._pid != os.getpid():
                return
            self.keeper.held.discard(self)

        def briefly() -> None:
            wait([self._free_soon()], _clock.HEARTBEAT)

        async def afree() -> None:
            await asyncio.shield(asyncio.wrap_future(self._free_soon()))

        yield from either(self._free if patient else briefly, afree)

    def _free_soon(self) -> Future[None]:
        with suppress(RuntimeError):  # the interpreter is exiting, and starts no more threads
            return self.keeper.pool.submit(self._free)
        done: Future[None] = Future()
        done.set_result(self._free())  # type: ignore[func-returns-value]
        return done

    def _free(self) -> None:
        with self._writing, suppress(InboxUnavailable):  # then it lapses
            self.keeper.held.discard(self)
            if self._is_taken:
                leases.free(
                    self.keeper.database, *self.key, self.holder, calls_line=self.calls_line
                )

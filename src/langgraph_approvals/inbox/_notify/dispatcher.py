"""Delivery. Each receiver has a thread of its own, so that none waits for another."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from .._errors import InboxUnavailable
from .._store import outbox
from .._store.digests import Gathering
from .._store.store import Store
from .delivery import Delivery
from .receiver import NotYet, Receiver
from .user_functions import GetLoop, blocking_this_loop, worker_loop

PATIENCE = 2.0
"""Seconds that a single pass waits for its deliveries, which then go on in the background."""

_BACKGROUND = 30.0  # after a pass, seconds in which further attempts may start
_POLL = 0.5
_GATHERING_POLL = 0.1


def checked(notify: Iterable[Receiver] | Receiver) -> list[Receiver]:
    given = list(notify) if isinstance(notify, Iterable) else [notify]
    if not all(isinstance(receiver, Receiver) for receiver in given):
        raise TypeError("notify takes a list of Email, Slack, Webhook and Callback objects.")
    names = [receiver.name for receiver in given]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"Two receivers are called {twice[0]!r}. Give each its own name=.")
    return given


class Dispatcher:
    """An inbox's receivers, as this process knows them."""

    def __init__(self, store: Store) -> None:
        self.receivers: list[Receiver] = []
        self._store = store
        self._senders: list[_Sender] = []
        store.on_append.append(outbox.write)

    def add(self, receivers: list[Receiver]) -> None:
        if receivers:
            wanted = {each.name: (each._kinds, each._scope) for each in receivers}
            outbox.register(self._store, wanted)
        self.receivers += receivers
        self._senders += [_Sender(self._store, each) for each in receivers]

    def loops(self, get_loop: GetLoop) -> list[Callable[[threading.Event], None]]:
        """For a long-running worker."""
        return [partial(sender.run, get_loop) for sender in self._senders]

    @contextmanager
    def single_pass(self, get_loop: GetLoop) -> Iterator[None]:
        """Deliver beside a pass, and after it what the pass has added."""
        for sender in self._senders:
            sender.start(get_loop)
        yield
        for sender in self._senders:
            sender.start(get_loop)
        deadline = time.monotonic() + PATIENCE
        for sender in self._senders:
            sender.wait(deadline)

    def close(self) -> None:
        with blocking_this_loop():
            for sender in self._senders:
                sender.join()


class _Sender:
    def __init__(self, store: Store, receiver: Receiver) -> None:
        self._store = store
        self._receiver = receiver
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._until: float | None = None  # set while the thread owes a look at the outbox
        self._sending_since: float | None = None
        self._unreachable = False

    def run(self, get_loop: GetLoop, stopped: threading.Event) -> None:
        worker_loop.set(get_loop)
        while not stopped.is_set():
            if not self._deliver_next():
                stopped.wait(_POLL)

    def start(self, get_loop: GetLoop) -> None:
        with self._lock:
            self._until = time.monotonic() + _BACKGROUND
            if self._thread is None or not self._thread.is_alive():
                # No daemon: a script that ends after its pass still delivers.
                self._thread = threading.Thread(
                    target=self._drain, args=(get_loop,), name="approvals-notify", daemon=False
                )
                self._thread.start()

    def wait(self, deadline: float) -> None:
        """Wait for the thread, but not again for a receiver that has kept a pass waiting."""
        if (since := self._sending_since) is not None:
            deadline = min(deadline, since + PATIENCE)
        if (thread := self._thread) and not self._unreachable:
            thread.join(max(deadline - time.monotonic(), 0))

    def join(self) -> None:
        if thread := self._thread:
            thread.join()

    def _drain(self, get_loop: GetLoop) -> None:
        worker_loop.set(get_loop)
        while True:
            with self._lock:
                until = self._until
                self._until = None
                if until is None:
                    self._thread = None
                    return
            while time.monotonic() < until and self._deliver_next():
                pass

    def _deliver_next(self) -> bool:
        """False if there is no use in going on at once."""
        try:
            claim = self._receiver._claim(self._store)
            if isinstance(claim, Gathering):
                time.sleep(_GATHERING_POLL)
                return True  # so that a single pass sees its mail out
            return claim is not None and self._deliver(Delivery(claim))
        except InboxUnavailable:
            return False  # the worker reports the outage, and a lease lapses by itself

    def _deliver(self, delivery: Delivery) -> bool:
        self._sending_since = time.monotonic()
        try:
            delivery.run(self._receiver)
        except NotYet:
            return True
        finally:
            self._sending_since = None
        self._unreachable = delivery.is_unreachable
        return not delivery.is_unreachable

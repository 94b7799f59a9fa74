"""Delivery. Each receiver has a thread of its own, so that none waits for another."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from .._errors import InboxUnavailable
from .._store import outbox
from .._store.writing import Store
from .receiver import NotYet, Receiver, Undelivered

logger = logging.getLogger("langgraph_approvals")

PATIENCE = 2.0
"""Seconds that a single pass waits for its deliveries, which then go on in the background."""

_BACKGROUND = 30.0  # after a pass, seconds in which further attempts may start
_POLL = 0.5


def checked(notify: Iterable[Receiver] | Receiver) -> list[Receiver]:
    given = list(notify) if isinstance(notify, Iterable) else [notify]
    if not all(isinstance(receiver, Receiver) for receiver in given):
        raise TypeError("notify takes a list of Webhook(...) and Slack(...).")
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
            outbox.register(self._store, {each.name: each._kinds for each in receivers})
        self.receivers += receivers
        self._senders += [_Sender(self._store, each) for each in receivers]

    @property
    def loops(self) -> list[Callable[[threading.Event], None]]:
        """For a long-running worker."""
        return [sender.run for sender in self._senders]

    @contextmanager
    def single_pass(self) -> Iterator[None]:
        """Deliver beside a pass, and after it what the pass has added."""
        for sender in self._senders:
            sender.start()
        yield
        for sender in self._senders:
            sender.start()
        deadline = time.monotonic() + PATIENCE
        for sender in self._senders:
            sender.wait(deadline)

    def close(self) -> None:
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

    def run(self, stopped: threading.Event) -> None:
        while not stopped.is_set():
            if not self._deliver_next():
                stopped.wait(_POLL)

    def start(self) -> None:
        with self._lock:
            self._until = time.monotonic() + _BACKGROUND
            if self._thread is None or not self._thread.is_alive():
                # No daemon: a script that ends after its pass still delivers.
                self._thread = threading.Thread(
                    target=self._drain, name="approvals-notify", daemon=False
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

    def _drain(self) -> None:
        while True:
            with self._lock:
                until, self._until = self._until, None
                if until is None:
                    self._thread = None
                    return
            while time.monotonic() < until and self._deliver_next():
                pass

    def _deliver_next(self) -> bool:
        """False if there is no use in going on at once."""
        try:
            notification = outbox.claim(self._store, self._receiver.name)
            return notification is not None and self._attempt(notification)
        except InboxUnavailable:
            return False  # the worker reports the outage, and a lease lapses by itself

    def _attempt(self, notification: outbox.Notification) -> bool:
        failure = None
        self._sending_since = time.monotonic()
        try:
            self._receiver._deliver(self._store, notification)
        except NotYet as limit:
            self._sending_since = None
            outbox.put_off(self._store, notification, limit.until)
            return True
        except Undelivered as undelivered:
            failure = undelivered
        except Exception as error:  # its message could hold a secret
            failure = Undelivered(f"The attempt ended in {type(error).__name__}.")
        self._sending_since = None
        self._unreachable = failure is not None and failure.unreachable
        if failure is None:
            outbox.delivered(self._store, notification)
            return True
        is_dead = outbox.failed(
            self._store,
            notification,
            str(failure),
            retry_after=failure.retry_after,
            final=failure.final,
            method=failure.method,
            disables=failure.disables,
        )
        logger.log(
            logging.ERROR if is_dead else logging.WARNING,
            "Notification %s for request %s did not reach %s (attempt %d): %s %s",
            notification.id,
            notification.request_id,
            notification.receiver,
            notification.attempts,
            failure,
            "It is now a dead letter: see `approvals notifications list`."
            if is_dead
            else "It will be tried again.",
        )
        if failure.disables:
            logger.error(
                "%s has asked for no more, so it is disabled, and its notifications wait. To "
                "enable it, run `approvals notifications retry --all --receiver %s`.",
                notification.receiver,
                notification.receiver,
            )
        return not failure.unreachable

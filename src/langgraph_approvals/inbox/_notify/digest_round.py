"""One attempt at a digest: keeping its lease, and recording how each notification fared."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from ..._model.text import clipped
from .._errors import InboxUnavailable
from .._store import digests
from .._store.digests import Digest, Failure, Item
from .._store.writing import Store
from .receiver import Receiver, Undelivered, log_failure


class DigestReceiver(Receiver, ABC):
    """Takes all that has gathered for one tenant together."""

    @abstractmethod
    def _deliver_together(self, round: "Round") -> None:
        """Make one attempt. An item counts as delivered unless it is passed to `failed`."""


class Round:
    """A claimed digest.

    Attributes:
        is_held: False once another worker has taken the digest over.
        timeouts: How often it has waited in vain.
    """

    def __init__(self, store: Store, digest: Digest) -> None:
        self.store = store
        self.items = digest.items
        self.is_held = True
        self.timeouts = 0
        self.is_unreachable = False
        self._digest = digest
        self._has_sent = False
        self._failures: dict[str, list[Undelivered]] = {}

    @cached_property
    def standing(self) -> digests.Standing:
        """Read within the attempt, so that what cannot be read is a failure like any other."""
        return digests.read(self.store, self._digest)

    def run(self, receiver: DigestReceiver) -> None:
        try:
            with self._leased():
                receiver._check_tenant(self._digest.tenant)
                receiver._deliver_together(self)
        except Undelivered as failure:
            self.failed(self.items, failure)
        except InboxUnavailable:
            raise
        except Exception as error:  # its message could hold a secret
            self.failed(self.items, Undelivered(f"The attempt ended in {type(error).__name__}."))
        if self.is_held:
            self._finish()

    def reached(self, items: Collection[Item], marks: Collection[str]) -> None:
        if marks:
            self._has_sent = True
            for item in items:
                item.reached.update(marks)
            digests.note_reached(self.store, self._digest, items)

    def failed(self, items: Collection[Item], failure: Undelivered) -> None:
        self.is_unreachable |= failure.unreachable
        for item in items:
            self._failures.setdefault(item.id, []).append(failure)

    def _finish(self) -> None:
        failures = [
            Failure(
                item,
                clipped(" ".join(dict.fromkeys(map(str, its))), 500),
                final=all(each.final for each in its),
                in_doubt=any(each.in_doubt for each in its),
            )
            for item in self.items
            if (its := self._failures.get(item.id))
        ]
        dead = digests.finish(self.store, self._digest, failures, has_sent=self._has_sent)
        alike: dict[tuple[str, bool], list[Item]] = {}
        for failure in failures:
            alike.setdefault((failure.why, failure.item.id in dead), []).append(failure.item)
        for (why, is_dead), (first, *others) in alike.items():
            about = first.request_id + (f" (and {len(others)} more)" if others else "")
            log_failure(first.id, about, self._digest.receiver, first.attempts, why, is_dead)

    @contextmanager
    def _leased(self) -> Iterator[None]:
        done = threading.Event()

        def renew() -> None:
            while self.is_held and not done.wait(digests.LEASE.total_seconds() / 5):
                with suppress(InboxUnavailable):
                    self.is_held = digests.renew(self.store, self._digest)

        thread = threading.Thread(target=renew, name="approvals-digest", daemon=True)
        with suppress(RuntimeError):  # early releases of Python 3.12, at the end of a script
            thread.start()
        try:
            yield
        finally:
            done.set()
            if thread.is_alive():
                thread.join()

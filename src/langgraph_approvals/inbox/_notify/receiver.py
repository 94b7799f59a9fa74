"""What all receivers have in common."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from datetime import datetime
from importlib.util import find_spec

from .._store.outbox import NAME, Notification
from .._store.tenant_scope import TenantScope
from .._store.writing import Store

logger = logging.getLogger("langgraph_approvals")


class Undelivered(Exception):
    """An attempt failed. The message is stored and logged, so it holds no address or secret.

    Attributes:
        unreachable: No answer came, so the next notification would fare no better.
        retry_after: Seconds for which the receiver asked to be left alone.
        final: Another attempt is no use.
        disables: The receiver wants nothing more at all.
        method: The method of its API for which alone `retry_after` holds.
        in_doubt: It was sent whole, and no answer came.
    """

    def __init__(
        self,
        why: str,
        *,
        unreachable: bool = False,
        retry_after: float | None = None,
        final: bool = False,
        disables: bool = False,
        method: str | None = None,
    ) -> None:
        super().__init__(why)
        self.unreachable = unreachable
        self.retry_after = retry_after
        self.final = final or disables
        self.disables = disables
        self.method = method
        self.in_doubt = False


class NotYet(Exception):
    """No attempt was made, since a rate limit still holds."""

    def __init__(self, until: datetime) -> None:
        self.until = until


class Receiver:
    def __init__(self, name: str, kinds: Collection[str], tenants: Collection[str] | None) -> None:
        if not isinstance(name, str) or not NAME.fullmatch(name):
            raise ValueError(
                "A receiver's name is 1 to 64 letters, digits, dots, dashes or underscores, such "
                "as 'tickets'."
            )
        self.name = name
        self._kinds = frozenset(kinds)
        self._scope = TenantScope.of(tenants)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    def _check_tenant(self, tenant: str) -> None:
        """It is tried again, since during a deploy the next worker's settings may differ."""
        if not self._scope.covers(tenant):
            raise Undelivered("The receiver's tenants= no longer cover this request.")


class EventReceiver(Receiver, ABC):
    """Takes one notification at a time, and those of a call in order."""

    @abstractmethod
    def _deliver(self, store: Store, notification: Notification) -> None:
        """Make one attempt. Raises Undelivered or NotYet."""


def checked_events(events: Collection[str], known: Sequence[str]) -> set[str]:
    kinds = {events} if isinstance(events, str) else set(events)
    if not kinds or not kinds.issubset(known):
        raise ValueError(f"events must be some of: {', '.join(known)}.")
    return kinds


def log_failure(id: str, about: str, receiver: str, attempt: int, why: str, is_dead: bool) -> None:
    logger.log(
        logging.ERROR if is_dead else logging.WARNING,
        "Notification %s for request %s did not reach %s (attempt %d): %s %s",
        id,
        about,
        receiver,
        attempt,
        why,
        "It is now a dead letter: see `approvals notifications list`."
        if is_dead
        else "It will be tried again.",
    )


def require(what: str, extra: str, *packages: str) -> None:
    if missing := [name for name in packages if not find_spec(name.replace("-", "_"))]:
        raise ImportError(
            f"{what} needs the `{extra}` extra of langgraph-approvals, which brings "
            f"{' and '.join(packages)}. Install the extra, or those packages (missing here: "
            f"{', '.join(missing)})."
        )

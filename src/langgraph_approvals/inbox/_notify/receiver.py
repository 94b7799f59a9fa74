"""What all receivers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from datetime import datetime
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ..._model.state import RequestState
from .._store.deliveries import Claim, Notification, claim_next
from .._store.digests import Gathering
from .._store.outbox import NAME
from .._store.store import Store
from .._store.tenant_scope import TenantScope

if TYPE_CHECKING:
    from .delivery import Delivery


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


class Receiver(ABC):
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

    @abstractmethod
    def _claim(self, store: Store) -> Claim | Gathering | None:
        """Lease what it is to be sent next."""

    @abstractmethod
    def _attempt(self, delivery: "Delivery") -> None:
        """Send what was claimed, once. It may raise Undelivered or NotYet."""

    def _has_address(self, request: RequestState, now: datetime) -> bool:
        """False if its settings show that it tells nobody of this request. No user's code runs."""
        return True

    def _check_tenant(self, tenant: str) -> None:
        """It is tried again, since during a deploy the next worker's settings may differ."""
        if not self._scope.covers(tenant):
            raise Undelivered("The receiver's tenants= no longer cover this request.")


class EventReceiver(Receiver):
    """Takes one notification at a time, and those of a call in order."""

    def _claim(self, store: Store) -> Claim | None:
        return claim_next(store, self.name)

    def _attempt(self, delivery: "Delivery") -> None:
        [notification] = delivery.claim.notifications
        self._deliver(delivery.claim.store, notification)

    @abstractmethod
    def _deliver(self, store: Store, notification: Notification) -> None:
        """Make one attempt. Raises Undelivered or NotYet."""


def checked_events(events: Collection[str], known: Sequence[str]) -> set[str]:
    kinds = {events} if isinstance(events, str) else set(events)
    if not kinds or not kinds.issubset(known):
        raise ValueError(f"events must be some of: {', '.join(known)}.")
    return kinds


def require(what: str, extra: str, *packages: str) -> None:
    if missing := [name for name in packages if not find_spec(name.replace("-", "_"))]:
        raise ImportError(
            f"{what} needs the `{extra}` extra of langgraph-approvals, which brings "
            f"{' and '.join(packages)}. Install the extra, or those packages (missing here: "
            f"{', '.join(missing)})."
        )

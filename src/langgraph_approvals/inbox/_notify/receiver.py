"""What webhooks and Slack have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from datetime import datetime
from importlib.util import find_spec

from .._store.outbox import NAME, Notification
from .._store.writing import Store


class Undelivered(Exception):
    """An attempt failed. The message is stored and logged, so it holds no address or secret.

    Attributes:
        unreachable: No answer came, so the next notification would fare no better.
        retry_after: Seconds for which the receiver asked to be left alone.
        final: Another attempt is no use.
        disables: The receiver wants nothing more at all.
        method: The method of its API for which alone `retry_after` holds.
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


class NotYet(Exception):
    """No attempt was made, since a rate limit still holds."""

    def __init__(self, until: datetime) -> None:
        self.until = until


class Receiver(ABC):
    def __init__(self, name: str, kinds: Collection[str]) -> None:
        if not isinstance(name, str) or not NAME.fullmatch(name):
            raise ValueError(
                "A receiver's name is 1 to 64 letters, digits, dots, dashes or underscores, such "
                "as 'tickets'."
            )
        self.name = name
        self._kinds = frozenset(kinds)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    @abstractmethod
    def _deliver(self, store: Store, notification: Notification) -> None:
        """Make one attempt. Raises Undelivered or NotYet."""


def require(what: str, extra: str, *packages: str) -> None:
    if missing := [name for name in packages if not find_spec(name.replace("-", "_"))]:
        raise ImportError(
            f"{what} needs the `{extra}` extra of langgraph-approvals, which brings "
            f"{' and '.join(packages)}. Install the extra, or those packages (missing here: "
            f"{', '.join(missing)})."
        )

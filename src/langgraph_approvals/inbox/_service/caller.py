"""Who asks."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeAlias

from ..._model.errors import NotAllowed
from ..._model.limits import MAX_NAME
from ..._model.permissions import person
from ..._model.policy import role_names
from ..._model.validation import invalid
from .._store import reading
from .._store.reading import StoredCall
from .._store.writing import Store


@dataclass(frozen=True)
class Reviewer:
    """A person who has shown who they are.

    Attributes:
        name: What the ledger records. It is compared with `requested_by` and with earlier votes,
            so give each person one name, and no two people the same.
        roles: The roles that a `Policy` may ask for.
        added_at: When `Inbox.add_reviewer` added them, if it did.
    """

    name: str
    roles: Collection[str] = ()
    added_at: datetime | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or len(self.name) > MAX_NAME or not person(self.name):
            raise ValueError(f"A reviewer's name is text of 1 to {MAX_NAME} characters.")
        object.__setattr__(self, "roles", role_names(self.roles))


@dataclass(frozen=True)
class Trusted:
    """Python code or the command line. It can open the database, so its own word counts."""

    name: str | None = None
    roles: Collection[str] = ()


Caller: TypeAlias = Reviewer | Trusted


def checked_name(by: str | None) -> str | None:
    if by is not None and (not isinstance(by, str) or len(by) > MAX_NAME):
        raise invalid([(("by",), f"A reviewer's name is text of at most {MAX_NAME} characters")])
    return by


@dataclass(frozen=True)
class Calls:
    """A group of the service's calls, made for one caller."""

    _store: Store
    _caller: Caller

    def _call_of(self, request_id: str) -> StoredCall:
        with self._store.database.connect() as connection:
            return reading.call_of(connection, request_id)

    @property
    def _by(self) -> str | None:
        """The caller's name, for the record."""
        return checked_name(self._caller.name)

    def _require_trusted(self) -> None:
        if not isinstance(self._caller, Trusted):
            raise NotAllowed(
                "A signed-in reviewer cannot do this, so nothing was changed. Use the `approvals` "
                "command, or the Inbox in Python."
            )

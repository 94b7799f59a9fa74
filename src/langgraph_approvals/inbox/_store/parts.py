"""What a feature can add to the store."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Engine

from ..._model.state import CallState
from .guards import AppendGuard
from .lost_rights import LostRights
from .tenant_scope import TenantScope

if TYPE_CHECKING:
    from .store import Store
    from .writing import Writer

_OPTION = "approvals_store_parts"


class StorePart:
    """A feature's share of one store. A subclass overrides what it needs.

    `inbox/_features.py` lists the subclasses, and each store gets its own instances.

    Attributes:
        guards: They are checked after the store's own.
    """

    guards: Sequence[type[AppendGuard]] = ()

    def for_gate(self, store: "Store", graph: str) -> object:
        """What the feature's code in the gate finds among an attached graph's `parts`."""
        return None

    def after_read(self, connection: Connection, calls: Iterable[CallState]) -> None:
        """Add to calls that were just read what their events cannot say."""

    def calls_forgotten(self, writer: "Writer", calls: Iterable[tuple[str, CallState]]) -> None:
        """Called within the transaction that erases calls, each with its graph and as it was."""

    def grants_that_name(
        self, store: "Store", scope: TenantScope, names: Collection[str], values: Collection[str]
    ) -> list[str]:
        """The ids of the grants whose terms have one of a customer's names or values."""
        return []

    def reviewer_revoked(self, writer: "Writer", name: str, by: str | None) -> None:
        """Called within the transaction that revokes a reviewer, or makes them read-only."""

    def reviewer_narrowed(
        self, writer: "Writer", name: str, lost: LostRights, by: str | None
    ) -> None:
        """Called within the transaction in which `update_reviewer` takes a right away."""

    def reviewer_lost_right(self, writer: "Writer", name: str) -> None:
        """Called within the transaction in which single sign-on takes a right away."""

    def reviewer_renamed(self, writer: "Writer", old: str, new: str) -> None:
        """Called within the transaction that gives a reviewer a new name, after its event."""


def hand_to_connections(engine: Engine, parts: Sequence[StorePart]) -> None:
    """Queries are given only a connection, so the parts travel as its execution option."""
    engine.update_execution_options(**{_OPTION: parts})


def parts_of(connection: Connection) -> Sequence[StorePart]:
    parts: Sequence[StorePart] = connection.get_execution_options()[_OPTION]
    return parts

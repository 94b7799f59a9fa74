"""Who asks."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TypeAlias

from ..._caching import cached_property
from ..._ledger.protocol import KeyHeld
from ..._model.decisions import invalid
from ..._model.errors import ApprovalError, NotAllowed
from ..._model.event_types import Event
from ..._model.limits import MAX_NAME
from ..._model.permissions import only_reads
from ..._model.state import CallState, RequestState
from .._errors import not_found
from .._reviewers import Reviewer
from .._store import credentials, reading, same_person
from .._store.guards import Outdated
from .._store.reading import StoredCall
from .._store.store import Store
from .._store.tenant_scope import ALL_TENANTS, TenantScope

_FOR_WORKERS = ("decided", "settled")


@dataclass(frozen=True)
class Trusted:
    """Python code or the command line. It can open the database, so its own word counts.

    That word may be the name of a read-only reviewer, under which nothing is changed.

    Attributes:
        tenant: The one tenant that it has asked to be kept to, if any.
    """

    name: str | None = None
    roles: Collection[str] = ()
    tenant: str | None = None


Caller: TypeAlias = Reviewer | Trusted


def scope_of(caller: Caller) -> TenantScope:
    if isinstance(caller, Trusted):
        return ALL_TENANTS.narrowed(caller.tenant)
    return TenantScope.of(caller.tenants)


def checked_name(by: str | None) -> str | None:
    if by is not None and (not isinstance(by, str) or len(by) > MAX_NAME):
        raise invalid([(("by",), f"A reviewer's name is text of at most {MAX_NAME} characters")])
    return by


def _is_news(event: Event, before: CallState) -> bool:
    """Whether a worker has to take this to the thread."""
    return event["type"] in _FOR_WORKERS or ("withdrawn" in event and before.current.is_open)


@dataclass(frozen=True)
class Calls:
    """A group of the service's calls, made for one caller."""

    _store: Store
    _caller: Caller

    @property
    def _scope(self) -> TenantScope:
        """The tenants that the caller may see. To them, nothing else exists."""
        return scope_of(self._caller)

    def _call_of(self, request_id: str) -> StoredCall:
        with self._store.database.connect() as connection:
            call = reading.call_of(connection, request_id)
        if not self._scope.covers(call.state.tenant):
            raise not_found(request_id)
        return call

    def _append(
        self, request_id: str, events: Callable[[CallState, RequestState], list[Event]]
    ) -> StoredCall:
        by = self._by
        while True:
            call = self._call_of(request_id)
            # Outside the transaction, so that checking a large edit holds up no other writer.
            if not (new := events(call.state, call.request(request_id))):
                return call
            if call.state.is_forgotten and any(
                each.keys() & {"text", "to", "note"} for each in new
            ):
                raise ApprovalError(
                    f"Request {request_id} was erased by forget(), and takes no comment, assignee "
                    "or note. Nothing was changed."
                )
            if by and isinstance(self._caller, Reviewer):
                same_person.require_distinct(self._store, by, call.state, new)
            try:
                with self._store.writing() as writer:
                    return writer.append(call, new, wake=_is_news(new[0], call.state))
            except Outdated:
                continue
            except KeyHeld:
                raise ApprovalError(
                    f"Another request holds the business key of request {request_id}, so nothing "
                    "was changed. Finish that one first."
                ) from None

    @property
    def _by(self) -> str | None:
        """The name under which a change goes on the record. Raises NotAllowed if read-only.

        Each call that changes something needs it, so this is the one place that keeps a reader out.
        A call that only reads takes `_name`.
        """
        if self._is_read_only:
            raise NotAllowed(only_reads(self._name))
        return self._name

    @property
    def _name(self) -> str | None:
        return checked_name(self._caller.name)

    @cached_property
    def _is_read_only(self) -> bool:
        if isinstance(self._caller, Reviewer):
            return self._caller.read_only
        return self._name is not None and credentials.is_read_only(self._store, self._name)

    def _require_trusted(self) -> None:
        if not isinstance(self._caller, Trusted):
            raise NotAllowed(
                "A signed-in reviewer cannot do this, so nothing was changed. Use the `approvals` "
                "command, or the Inbox in Python."
            )

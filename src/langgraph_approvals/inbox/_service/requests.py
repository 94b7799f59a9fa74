"""Reading requests, one at a time or in lists."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..._model.permissions import permissions
from ..._model.request import ApprovalRequest
from ..._model.statuses import STATUSES
from ..._model.stored_request import StoredRequest
from ..._model.text import clipped, shown
from .._store import filter_choices, queries
from .._store.filters import Filter
from .._store.filters import typed_grant_id as typed_grant_id
from .._store.queries import StoredAttention
from .actions import Action, actions
from .caller import Calls

_TENANTS_TO_CHOOSE_FROM = 1_000


@dataclass(frozen=True)
class Detail:
    """A request, with all that a page about it needs.

    Attributes:
        stuck: Why no worker can take it to its thread, if that is so.
    """

    request: StoredRequest
    stuck: str | None

    @classmethod
    def of_listed(cls, request: StoredRequest) -> "Detail":
        return cls(request, request.state.problem if request.is_stuck else None)


class Requests(Calls):
    """In each list, `after` is the last id of the page before."""

    def get(self, request_id: str) -> StoredRequest:
        with self._store.database.connect() as connection:
            return queries.get(connection, request_id, self._scope)

    def find(self, prefix: str) -> StoredRequest:
        """The one request whose id starts this way."""
        with self._store.database.connect() as connection:
            return queries.get(connection, queries.full_id(connection, prefix, self._scope))

    def among(self, ids: Sequence[str]) -> list[StoredRequest]:
        """Those that exist, in the order given."""
        if not any(ids):
            return []
        with self._store.database.connect() as connection:
            found = queries.by_ids(connection, ids, self._scope)
        return list(map(self._completable, found))

    def detail(self, request_id: str) -> Detail:
        call = self._call_of(request_id)
        with self._store.database.connect() as connection:
            stuck = queries.why_stuck(connection, request_id)
        return Detail(call.stored(request_id), stuck)

    def waiting(
        self,
        only: Filter,
        *,
        roles: Collection[str] | None = None,
        urgent_first: bool = False,
        riskiest_first: bool = False,
        limit: int,
        after: str | None = None,
    ) -> list[StoredRequest]:
        """Those that take a decision now: all, or what a reviewer with `roles` may decide."""
        if roles is not None and self._is_read_only:
            return []
        with self._store.database.connect() as connection:
            found = queries.queue(
                connection,
                only.within(self._scope),
                roles=roles,
                urgent_first=urgent_first,
                riskiest_first=riskiest_first,
                limit=limit,
                after=after,
                now=self._store.now(),
            )
        return list(map(self._completable, found))

    def newest(
        self,
        only: Filter,
        *,
        statuses: Collection[str] | None = None,
        limit: int,
        after: str | None = None,
    ) -> list[StoredRequest]:
        """Those with any of these statuses, newest first."""
        wanted = [statuses] if isinstance(statuses, str) else statuses
        if unknown := [each for each in wanted or () if each not in STATUSES]:
            raise ValueError(
                f"{clipped(shown(str(unknown[0])), 60)} is not a status. Choose from: "
                f"{', '.join(STATUSES)}."
            )
        with self._store.database.connect() as connection:
            found = queries.history(
                connection, only.within(self._scope), statuses=wanted, limit=limit, after=after
            )
        return list(map(self._completable, found))

    def queue(
        self,
        only: Filter,
        *,
        roles: Collection[str] | None = None,
        limit: int,
        after: str | None = None,
    ) -> list[ApprovalRequest]:
        """`waiting`, as the Python API gives it."""
        return [each.public for each in self.waiting(only, roles=roles, limit=limit, after=after)]

    def history(
        self,
        only: Filter,
        *,
        statuses: Collection[str] | None = None,
        limit: int,
        after: str | None = None,
    ) -> list[ApprovalRequest]:
        """`newest`, as the Python API gives it."""
        found = self.newest(only, statuses=statuses, limit=limit, after=after)
        return [each.public for each in found]

    def attention(
        self, only: Filter, *, limit: int, after: str | None = None
    ) -> list[StoredAttention]:
        with self._store.database.connect() as connection:
            found = queries.needs_attention(
                connection, only.within(self._scope), limit=limit, after=after
            )
        return [replace(each, request=self._completable(each.request)) for each in found]

    def _completable(self, listed: StoredRequest) -> StoredRequest:
        if not listed.is_abridged:
            return listed
        request_id = listed.id
        request = replace(listed, read_again=lambda: self.get(request_id).state)
        if self._store.database.in_memory:  # it will be gone once the inbox is closed
            return replace(request, state=request.whole, is_abridged=False)
        return request

    def actions(self, request: StoredRequest) -> list[Action]:
        """What the caller may do with it now."""
        if self._is_read_only:
            return []
        may = permissions(request.state, self._store.now(), self._name, self._caller.roles)
        return actions(may, is_stuck=request.is_stuck)

    def cursor(self) -> int:
        """A number that differs once anything in sight has changed. Read it before the rest."""
        with self._store.database.connect() as connection:
            return queries.cursor(connection, self._scope)

    def names(self, of: Literal["tool", "graph", "tenant"]) -> list[str]:
        """The first tools, graphs or tenants that have a request, by name."""
        if of == "tenant":
            return self.tenants(_TENANTS_TO_CHOOSE_FROM)
        with self._store.database.connect() as connection:
            return filter_choices.names(connection, of, self._scope)

    def tenants(self, limit: int) -> list[str]:
        """The first tenants in sight, by name."""
        with self._store.database.connect() as connection:
            return filter_choices.tenants(connection, self._scope, limit)

    def recent_reviewers(self) -> list[str]:
        with self._store.database.connect() as connection:
            return filter_choices.recent_reviewers(connection, self._scope)

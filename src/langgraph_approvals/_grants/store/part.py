"""How grants plug into an inbox's store, and how the gate reaches them there."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from ..._flow import Flow, blocking
from ..._ledger.protocol import Stream
from ..._model.state import CallState, RequestState
from ...inbox._store.lost_rights import LostRights
from ...inbox._store.parts import StorePart
from ...inbox._store.store import Store
from ...inbox._store.tenant_scope import TenantScope
from ...inbox._store.writing import Writer
from ..gate.protocol import InboxGrants
from ..model.granting import Ask, Given, Use
from . import authors, forgetting, grants, offers, standing, thread_news
from .guard import GrantGuard


class GrantsInStore(StorePart):
    guards = (GrantGuard,)

    def __init__(self) -> None:
        self._indexes: offers.Indexes = {}

    def for_gate(self, store: Store, graph: str) -> InboxGrants:
        return _GrantsOfGraph(store, self._indexes, graph)

    def after_read(self, connection: Connection, calls: Iterable[CallState]) -> None:
        standing.update_sample_words(connection, (call.current for call in calls))

    def calls_forgotten(self, writer: Writer, calls: Iterable[tuple[str, CallState]]) -> None:
        forgetting.drop_samples(writer, calls)

    def grants_that_name(
        self, store: Store, scope: TenantScope, names: Collection[str], values: Collection[str]
    ) -> list[str]:
        return forgetting.that_name(store, scope, names, values)

    def reviewer_revoked(self, writer: Writer, name: str, by: str | None) -> None:
        grants.end_those_of(writer, name, by)

    def reviewer_narrowed(
        self, writer: Writer, name: str, lost: LostRights, by: str | None
    ) -> None:
        authors.narrow_those_of(writer, name, lost, by)

    def reviewer_lost_right(self, writer: Writer, name: str) -> None:
        grants.end_thread_grants(writer, name)

    def reviewer_renamed(self, writer: Writer, old: str, new: str) -> None:
        grants.rename_author(writer, old, new)


@dataclass(frozen=True)
class _GrantsOfGraph(InboxGrants):
    store: Store
    indexes: offers.Indexes
    graph: str

    def offer(self, call: str, request: RequestState) -> Flow[Use | Ask | None]:
        return blocking(offers.offer, self.store, self.indexes, self.graph, call, request)

    def thread_news(
        self, thread_id: str, given: Collection[str], samples: Collection[str]
    ) -> Flow[dict[str, Stream]]:
        return blocking(thread_news.news, self.store, self.graph, thread_id, given, samples)

    def roles_left(self, given: Given, tenant: str | None) -> Flow[Sequence[str] | None]:
        return blocking(authors.roles_left, self.store, self.graph, given, tenant)

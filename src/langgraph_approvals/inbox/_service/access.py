"""The way in: `Access` says who somebody is, and gives the `Service` for that caller."""

from .._reviewers import SignIn
from .._store import queries
from .._store.store import Store
from .caller import Caller
from .decisions import Decisions, Edits, GraphNamed, Withdrawals
from .operations import Operations, Reviewers
from .reports import Reports, ScanCache
from .requests import Requests
from .teamwork import Teamwork


class Service:
    """What one caller sees of an inbox, and can do to it.

    A feature's group of calls is made from it, as in `Grants.of(service)`.
    """

    def __init__(self, store: Store, caller: Caller, cache: ScanCache, graph: GraphNamed) -> None:
        self.store = store
        self.caller = caller
        self.cache = cache
        self.requests = Requests(store, caller)
        self.decisions = Decisions(store, caller)
        self.edits = Edits(store, caller, graph)
        self.teamwork = Teamwork(store, caller)
        self.withdrawals = Withdrawals(store, caller)
        self.operations = Operations(store, caller)
        self.reviewers = Reviewers(store, caller)
        self.reports = Reports(store, caller, cache)


class Access(SignIn):
    """One per inbox.

    Attributes:
        identity: The same in every process that opens this inbox.
        location: Where the database is, without a password or options.
        is_location_partial: Whether its URL has either.
    """

    def __init__(self, store: Store, graph: GraphNamed) -> None:
        super().__init__(store)
        self._graph = graph
        self._cache = ScanCache()
        self.identity = store.identity
        self.location = str(store.database)
        self.is_location_partial = bool(store.database.url.password or store.database.url.query)

    def service(self, caller: Caller) -> Service:
        return Service(self._store, caller, self._cache, self._graph)

    def check_health(self) -> None:
        """Raises InboxUnavailable."""
        with self._store.database.connect() as connection:
            queries.cursor(connection)

"""What an inbox's attached graphs and workers share in one process."""

from collections.abc import Sequence

from .._leases.thread_lease import LeaseKeeper
from .._notify.dispatcher import Dispatcher
from .._store import jobs
from .._store.store import Store
from .event_loops import OwnLoop
from .feature_part import WorkerPart
from .graphs import Attached
from .sweep import Sweep


class WorkerResources:
    def __init__(
        self,
        store: Store,
        dispatcher: Dispatcher,
        parts: Sequence[WorkerPart],
        graphs: dict[str, Attached],
    ) -> None:
        self.store = store
        self.dispatcher = dispatcher
        self.parts = parts
        self.graphs = graphs
        self.keeper = LeaseKeeper(store.database)
        self.own_loop = OwnLoop()
        self.sweep = Sweep(store, self.graphs, parts)

    def close(self) -> None:
        self.keeper.close()
        self.own_loop.close()

    def other_graphs_due(self) -> list[str]:
        """The graphs that have a thread which waits for a worker, and are not attached here."""
        return [name for name in jobs.graphs_due(self.store) if name not in self.graphs]

"""What an inbox's attached graphs and workers share in one process."""

from .._notify.courier import Courier
from .._store.writing import Store
from .event_loops import OwnLoop
from .graphs import Attached
from .sweep import Sweep


class WorkerResources:
    def __init__(self, store: Store, courier: Courier) -> None:
        self.store = store
        self.courier = courier
        self.graphs: dict[str, Attached] = {}
        self.own_loop = OwnLoop()
        self.sweep = Sweep(store, self.graphs)

    def close(self) -> None:
        self.own_loop.close()

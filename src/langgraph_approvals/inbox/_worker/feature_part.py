"""What a feature supplies if its calls have jobs of their own. `inbox/_features.py` lists those."""

from collections.abc import Sequence
from typing import Any, Protocol

from ..._flow import Flow
from .._store.reading import StoredCall
from .._store.store import Store
from .event_loops import GetLoop
from .graphs import Attached
from .visit import Errand, Visit


class WorkerPart(Protocol):
    # For the work loop

    def owns_job(self, name: str) -> bool: ...

    def errand(self, visit: Visit) -> Errand[Any]:
        """The plan and the actions for one of the feature's jobs."""
        ...

    # For the sweep

    def owns_call(self, call: StoredCall) -> bool: ...

    def is_left_behind(self, call: StoredCall, attached: Attached, get_loop: GetLoop) -> bool:
        """Whether one of the feature's calls waits for a thread that is no longer there."""
        ...

    # For `forget`

    def erase_kept(self, call: StoredCall, attached: Attached, get_loop: GetLoop) -> None:
        """Erase what the feature keeps for one of its calls in the thread's checkpointer."""
        ...

    # For the application's own runs

    def check_answers(
        self, store: Store, graph: str, thread_id: str, request_ids: Sequence[str]
    ) -> Flow[None]:
        """Raise if a resume answers a request of the feature, which no task waits on."""
        ...

    def tenants_of(self, store: Store, graph: str, thread_id: str) -> Flow[set[str | None]]:
        """The tenants of the feature's calls that the thread has yet to hear of."""
        ...

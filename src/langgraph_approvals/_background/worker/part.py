"""What the inbox's worker is handed of this feature."""

from collections.abc import Sequence
from contextlib import suppress

from ... import _features
from ..._flow import Flow, blocking
from ..._model.errors import ApprovalError
from ...inbox._leases.until_deleted import ThreadDeleted
from ...inbox._store.job_names import background_call
from ...inbox._store.reading import StoredCall
from ...inbox._store.store import Store
from ...inbox._worker.event_loops import GetLoop
from ...inbox._worker.graphs import Attached
from ...inbox._worker.visit import Visit
from .. import store as background_jobs
from .errand import BackgroundCall
from .thread import BackgroundThread


class BackgroundPart:
    """See `inbox._worker.feature_part.WorkerPart`."""

    def owns_job(self, name: str) -> bool:
        return bool(background_call(name))

    def errand(self, visit: Visit) -> BackgroundCall:
        return BackgroundCall(visit)

    def owns_call(self, call: StoredCall) -> bool:
        return call.state.current.is_background

    def is_left_behind(self, call: StoredCall, attached: Attached, get_loop: GetLoop) -> bool:
        if attached.on_server:
            return False
        thread = BackgroundThread(attached.graph, call, get_loop)
        return not thread.has_call() and attached.has_checkpointer_of(call, thread, get_loop)

    def erase_kept(self, call: StoredCall, attached: Attached, get_loop: GetLoop) -> None:
        thread = BackgroundThread(attached.graph, call, get_loop)
        if kept := thread.kept_call(call.id):
            with suppress(ThreadDeleted):
                thread.free(kept)

    def check_answers(
        self, store: Store, graph: str, thread_id: str, request_ids: Sequence[str]
    ) -> Flow[None]:
        """No task waits on a background request, so LangGraph would drop its answer in silence."""
        if not _features.is_in_use("background"):
            return
        waiting = yield from blocking(
            background_jobs.undecided_among, store, graph, thread_id, request_ids
        )
        if waiting:
            raise ApprovalError(
                f"Request {waiting[0]} waits in the background, so a resume cannot answer it. "
                "Nothing was decided. Decide it with inbox.decide()."
            )

    def tenants_of(self, store: Store, graph: str, thread_id: str) -> Flow[set[str | None]]:
        if not _features.is_in_use("background"):
            return set()
        return (yield from blocking(background_jobs.tenants, store, graph, thread_id))

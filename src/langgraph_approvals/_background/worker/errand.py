"""The errand for a background call: run its effect beside its thread, then tell that thread.

The call has a job and a lease of its own. `plan.py` chooses the action. This module gathers its
facts, and has `effect.py` and `telling.py` carry it out.
"""

from collections.abc import Iterable

from ..._caching import cached_property
from ...inbox._leases.until_deleted import ThreadDeleted
from ...inbox._store.job_names import background_call
from ...inbox._store.reading import StoredCall
from ...inbox._worker import problems
from ...inbox._worker.closing import close_call
from ...inbox._worker.endings import Ending, Wait, WaitInLine, after_work
from ...inbox._worker.visit import Visit
from .. import model as background
from .. import store as background_jobs
from ..gate.kept_calls import KeptCall
from . import plan
from .effect import Effect
from .plan import Action, Facts, Whereabouts
from .telling import Telling
from .thread import BackgroundThread, Unreachable


class BackgroundCall:
    """See `inbox._worker.visit.Errand`."""

    _facts: Facts  # `plan` sets it for `perform`

    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._job = visit.job
        self._call_id = background_call(visit.job.thread_id) or ""

    def has_work(self) -> bool:
        return True  # a call that has ended is not open, and its thread has yet to be told

    def needs_lease(self) -> bool:
        return True

    def read_calls(self) -> dict[str, StoredCall] | None:
        return background_jobs.read_calls(self._job.store, self._call_id) or None

    def plan(self) -> Action | Ending:
        whereabouts = self._whereabouts()
        if whereabouts is Whereabouts.IN_ANOTHER_CHECKPOINTER:
            self._visit.elsewhere[self._call_id] = self._call
        was_begun = self._job.resume is not None
        is_to_run = whereabouts is Whereabouts.HERE and plan.needs_a_run(
            self._call, was_begun=was_begun
        )
        self._facts = Facts(
            call=self._call,
            whereabouts=whereabouts,
            was_begun=was_begun,
            is_freed=is_to_run and self._effect.host_input is None,
            unfinished_before=self._unfinished_before() if is_to_run else (),
            now=self._job.store.now(),
        )
        return plan.next_action(self._facts)

    def perform(self, action: Action) -> Ending:
        if action is Action.WAIT_BEHIND:
            return self._wait_behind()
        self._job.call_line_at_end(self._thread_id)  # a notice may be waiting for this outcome
        if action is Action.REPORT_UNREACHABLE:
            return self._report_unreachable()
        if action is Action.CLOSE:
            self._close()
        elif action in (Action.RUN_EFFECT, Action.TELL_THREAD):
            try:
                if wait := self._run_and_tell(action):
                    return wait
            except Unreachable:
                return self._report_unreachable()
            except ThreadDeleted:
                self._close()
        self._visit.serve(self._call)
        return after_work([self._call])

    # The facts

    @property
    def _call(self) -> StoredCall:
        return self._visit.calls[self._call_id]

    @property
    def _thread_id(self) -> str:
        return self._call.state.current.asked["thread_id"]

    @cached_property
    def _thread(self) -> BackgroundThread:
        return BackgroundThread(self._visit.attached.graph, self._call, self._visit.get_loop)

    @cached_property
    def _kept(self) -> KeptCall | None:
        return self._thread.kept_call(self._call_id)

    @cached_property
    def _effect(self) -> Effect:
        assert self._kept is not None
        return Effect(self._visit, self._visit.calls, self._call_id, self._thread, self._kept)

    def _whereabouts(self) -> Whereabouts:
        if self._visit.attached.on_server:
            return Whereabouts.ON_A_SERVER
        if self._kept is not None:
            return Whereabouts.HERE
        if self._visit.is_elsewhere(self._call, self._thread):
            return Whereabouts.IN_ANOTHER_CHECKPOINTER
        return Whereabouts.DELETED

    def _unfinished_before(self) -> list[StoredCall]:
        """The inbox is only asked where the plan needs to know: for an effect that is to start."""
        if self._call.state.effect:
            return []
        open_ids = background_jobs.open_among(self._job.store, self._effect.kept.get("after", ()))
        nearest = self._first_unfinished(open_ids)
        if nearest is None:
            return []
        return [nearest, self._first_unfinished(reversed(open_ids)) or nearest]

    def _first_unfinished(self, call_ids: Iterable[str]) -> StoredCall | None:
        for call_id in call_ids:
            for call in background_jobs.read_calls(self._job.store, call_id).values():
                if not background.has_outcome(call.state):
                    return call
        return None

    # The actions

    def _wait_behind(self) -> WaitInLine:
        nearest = self._facts.unfinished_before[0].id
        self._job.join_line(nearest, self._call.state.current.moved_at)
        if self._first_unfinished([nearest]) is None:  # it has ended since, and called nobody
            self._job.call_line(nearest)
        self._job.call_line(self._thread_id)  # a notice need not wait for this outcome
        return plan.wait_behind(self._facts)

    def _run_and_tell(self, action: Action) -> WaitInLine | None:
        """Returns the ending, if the thread cannot be told now."""
        if action is Action.RUN_EFFECT:
            self._effect.run()
        if background.has_outcome(self._call.state):
            self._job.call_line(self._call_id)
            self._effect.report_decision()
            return Telling(self._visit, self._effect).run()
        return None

    def _close(self) -> None:
        self._visit.calls = background_jobs.read_calls(self._job.store, self._call_id)
        close_call(self._visit, self._thread, self._call, problems.DELETED)
        self._job.call_line(self._call_id)

    def _report_unreachable(self) -> Wait:
        self._job.resume = None
        return plan.wait_for_another_graph(self._call)

"""Taking a background call through its gate, in a run beside its thread."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ..._caching import cached_property
from ..._gate import on_decision
from ..._gate.recovery.concurrent_runs import InOtherHands
from ..._model import voting
from ...inbox._errors import InboxUnavailable
from ...inbox._leases.until_deleted import ThreadDeleted
from ...inbox._store.reading import StoredCall
from ...inbox._worker.claims import has_died
from ...inbox._worker.visit import Visit
from .. import model as background
from .. import store as background_jobs
from ..gate.kept_calls import KeptCall
from ..gate.side_graph import HostInput
from .thread import BackgroundThread, Result, Unreachable

logger = logging.getLogger("langgraph_approvals")

_ASKED = "It stopped to ask a question, which a call in the background cannot do."
_NOT_FREED = "Could not free the state that was kept for request %s (%s). It goes with its thread."


class Effect:
    """One background call in a worker's hands.

    Attributes:
        kept: What the gate kept of the call with the thread.

    Args:
        calls: Where the call is held as it was last read: the visit's, if the job is the call's.
    """

    def __init__(
        self,
        visit: Visit,
        calls: dict[str, StoredCall],
        call_id: str,
        thread: BackgroundThread,
        kept: KeptCall,
    ) -> None:
        self.thread = thread
        self.kept = kept
        self._visit = visit
        self._calls = calls
        self._call_id = call_id
        self._result = Result()

    @property
    def call(self) -> StoredCall:
        return self._calls[self._call_id]

    @cached_property
    def host_input(self) -> HostInput | None:
        """The copy of the call and of the state. None once the thread has been told."""
        return self.thread.host_input(self.kept)

    def read_again(self) -> None:
        self._calls.update(background_jobs.read_calls(self._visit.job.store, self._call_id))

    def begin_run(self, company: Sequence[str] | None = None) -> None:
        """Without `company`, that of the run on record stays."""
        call = self.call
        job = self._visit.job
        if company is None:
            company = job.resume.company if job.resume else ()
        ids = [call.state.current.id]
        self._visit.begin_run(job.thread_id, "", ids, is_async=call.is_async, company=company)

    def run(self) -> None:
        """Raises Unreachable if the gate was not reached, and ThreadDeleted."""
        job = self._visit.job
        earlier_run = job.resume
        before = self.call
        if not before.state.current.waiting_inside:
            self._visit.attached.require_settings(self.thread, before)
            self.begin_run()
            self._run_beside()
        if "remember" in before.state.current.decision:
            background_jobs.wake_alike(job.store, self.call)
        self._after_run(before)
        # After an outcome that was there before, an earlier visit may have begun the notice.
        job.resume = earlier_run if background.has_outcome(before.state) else None

    def _after_run(self, before: StoredCall) -> None:
        """Cancel an effect that has paused, and leave in `owed` only the news that is spent."""
        call = self.call
        request = call.state.current
        if request.waiting_inside:
            self._visit.append(call, voting.cancel(call.state, _ASKED, self._visit.job.store.now()))
        elif call.state.version == before.state.version:
            if has_died(before) or (request.status == "approved" and not request.held):
                raise Unreachable
            call.owed = before.owed  # a stop may have been lifted since the gate looked
        elif not background.has_outcome(call.state):
            call.owed = None  # whatever it is owed now is news for another visit

    def report_decision(self) -> None:
        """A call that ended without its gate, as by a rejection, goes there for `on_decision`."""
        if on_decision.is_awaited(self.call.state) and self.host_input is not None:
            self._run_beside()

    def result(self, values: object) -> Result:
        """The result or the error as the host passes it on: it may mask or shorten either.

        Args:
            values: The thread's state now.
        """
        request = self.call.state.current
        if request.settled or (request.result is None and request.status != "failed"):
            return Result()
        given = self.host_input
        if given is None:
            return Result()
        # An exception is raised anew from the ledger, which has it without redacted values.
        if self._result.message is None or request.result is None:
            self._result = Result()
            self._run_beside()
        result = self.thread.without_outdated(self._result, given, values)
        if result.message:
            return result
        return replace(result, message=self.thread.stored_message(self.call, given))

    @property
    def has_input_to_free(self) -> bool:
        """An effect that was given up for dead may yet end, and its result needs the input."""
        effect = self.call.state.effect
        return "input" in self.kept and not (effect and effect.status == "unknown")

    def free(self) -> None:
        """For the holder of the thread's lease, once the thread knows the outcome."""
        if not self.has_input_to_free:
            return
        try:
            with suppress(ThreadDeleted):
                self.thread.free(self.kept)
        except Exception as error:  # the reply to the notice must still reach the application
            logger.warning(_NOT_FREED, self.call.state.current.id, type(error).__name__)

    def _run_beside(self) -> None:
        call = self.call
        request = call.state.current
        token = self._visit.job.thread_id
        config, context = self._visit.attached.settings(self.thread, call, request.id, token)
        given = self.host_input
        assert given
        try:
            self._result = self.thread.run_beside(call, self.kept, given, config, context)
        except (InboxUnavailable, InOtherHands):
            raise
        except Exception as error:
            self.read_again()
            if not self.thread.has_call():
                raise ThreadDeleted from None
            if not background.has_outcome(self.call.state):
                raise
            # Its text may hold a redacted value. The ledger has it without.
            logger.info("Request %s ended with a %s.", request.id, type(error).__name__)
        else:
            self.read_again()

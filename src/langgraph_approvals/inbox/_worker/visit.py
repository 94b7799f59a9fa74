"""What a worker does with one job, whatever the job is about.

A *visit* is one look at a job, and the work that follows from it. Its *errand* is the part that
depends on the kind of job: a paused thread (`paused_thread.py`), or what a feature supplies.

    1. Take the job's lease, read its calls and apply their timers.         Visit
    2. Stop if workers keep dying of the job, or another run is at work.    Visit
    3. Gather the facts, and choose an action by a pure plan.               the errand
    4. Carry that action out.                                               the errand
    5. Record the ending on the job: done, wait or fail.                    Visit

A call is *owed* a visit while it has news, such as a decision, that no run has acted on. The visit
marks the news that it has spent as *served*, and step 5 records that too.
"""

import logging
import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol, Self, TypeVar, assert_never

from ... import _clock
from ..._flow import drive
from ..._gate.recovery.concurrent_runs import InOtherHands
from ..._gate.rules.requester import WrongUser
from ..._gate.run_settings import SettingsMissing
from ..._model import events
from ..._model.event_types import Event
from ..._model.permissions import is_overdue
from ..._model.plans import may_go_on
from ..._model.request import ApprovalRequest
from ..._model.text import clipped, visible
from .._errors import InboxUnavailable
from .._leases.thread_lease import LeaseKeeper, LeaseLost, ThreadLease
from .._store.guards import Outdated
from .._store.jobs import Job, Resume
from .._store.reading import StoredCall
from . import problems
from .claims import close_steps, has_died, is_in_effect
from .endings import (
    Done,
    Ending,
    Fail,
    LeaveToAnotherWorker,
    Wait,
    WaitForOtherRun,
    WaitInLine,
    rest_after,
)
from .event_loops import GetLoop
from .graphs import Attached, Resumed, Thread, call_user
from .position import ThreadState
from .problems import NotMyTurn

logger = logging.getLogger("langgraph_approvals")

ATTEMPTS = 8

Action = TypeVar("Action")


@dataclass(frozen=True)
class StartOver:
    """An action has let go of the lease, so all that the visit has read may be out of date."""


class Errand(Protocol[Action]):
    """The plan and the actions for one kind of job."""

    def has_work(self) -> bool:
        """False if the claim alone shows that there is nothing to do."""
        ...

    def needs_lease(self) -> bool: ...

    def read_calls(self) -> dict[str, StoredCall] | None:
        """The job's calls by id. None if what the job was about is gone."""
        ...

    def plan(self) -> Action | Ending:
        """Gather the facts, and choose what to do. This stores nothing."""
        ...

    def perform(self, action: Action) -> Ending | StartOver: ...


class Visit:
    """Runs one errand, and offers it the steps that all errands share.

    Attributes:
        calls: The job's calls by id, as they were last read or written.
        elsewhere: The calls that were made in another checkpointer than this worker's.
        due_by: In a single pass, its start. That pass takes no job which is due later.
        holding: Releases the visit's leases. It is closed once the ending is on record.
        resumed: Whether the graph ran to an end or a pause.
        waiting: The ending, if the job is worth another look soon.
        setback: What kept the visit from its work, if a later try may do better.
    """

    def __init__(
        self,
        job: Job,
        attached: Attached,
        keeper: LeaseKeeper,
        get_loop: GetLoop,
        *,
        attempts: int = ATTEMPTS,
        take_over: bool = True,
        due_by: datetime | None = None,
    ) -> None:
        self.job = job
        self.attached = attached
        self.keeper = keeper
        self.get_loop = get_loop
        self.take_over = take_over
        self.due_by = due_by
        self.calls: dict[str, StoredCall] = {}
        self.elsewhere: dict[str, StoredCall] = {}
        self.holding = ExitStack()
        self.resumed = False
        self.waiting: Wait | None = None
        self.setback: BaseException | None = None
        self._attempts = attempts
        self._served: dict[str, int] = {}
        self._lease: ThreadLease | None = None

    def run(self, errand_for: Callable[["Visit"], Errand[Any]]) -> Self:
        """Raises InboxUnavailable, after which the claim lapses and the job is taken again."""
        errand = errand_for(self)
        try:
            with self.holding:
                self._carry_out(errand)
        except (InboxUnavailable, KeyboardInterrupt):
            raise
        except (Outdated, NotMyTurn, LeaseLost) as error:
            self.setback = error
            self._end(Wait(0))
        except InOtherHands as error:
            self.setback = error
            self._end(Wait(_clock.HEARTBEAT))
        except (WrongUser, SettingsMissing) as error:
            self._end(Fail(str(error), is_final=True))
        except BaseException as error:  # also an effect's SystemExit, or its being cancelled
            self._end(Fail(problems.failed(error), error))
        return self

    def _carry_out(self, errand: Errand[Action]) -> None:
        while errand.has_work():
            chosen: Action | Ending = self._prepare(errand) or errand.plan()
            outcome = chosen if isinstance(chosen, Ending) else errand.perform(chosen)
            if not isinstance(outcome, StartOver):
                self._end(outcome)
                return
        lease = self.job.lease
        self.job.done({}, holder=lease.holder if lease else None)

    # Before the plan

    def _prepare(self, errand: Errand[Action]) -> Ending | None:
        """Take the lease, read the calls and apply their timers. An ending if that is all."""
        is_mine = not errand.needs_lease() or self._take_lease()
        calls = errand.read_calls()
        if calls is None:
            return Done()
        self.calls = calls
        for call in calls.values():
            self._apply_timers(call)
            if call.state.current.live_steps and not may_go_on(call.state.current):
                # A person has ended the plan, and no run goes on.
                close_steps(self.job.store, call, self.attached.graph, None)
        if self.job.resume and self.job.resume.unreported >= self._attempts:
            return Fail(problems.DEADLY, is_final=True)
        if not is_mine or any(map(is_in_effect, calls.values())):
            return WaitForOtherRun()
        return None

    def _take_lease(self) -> bool:
        job = self.job
        lease = self._lease = self.keeper.lease(job.graph, job.thread_id)
        self.holding.callback(self._release_lease, lease)
        self.holding.enter_context(lease.lent())
        if job.lease:
            lease.adopt(job.lease.holder, job.lease.taken_at)
            job.lease = None
        return lease.try_take(take_over=self.take_over, durable=False)

    def _release_lease(self, lease: ThreadLease) -> None:
        self._lease = None
        drive(lease.release())

    def _apply_timers(self, call: StoredCall) -> None:
        request = call.state.current
        now = self.job.store.now()
        due = request.escalates_at
        if is_overdue(request, now):
            self.append(call, [events.expired(request.id, now)], wake=True)
        elif request.status == "pending" and not request.escalated and due and now >= due:
            self.append(call, [events.escalated(request.id, now)])

    # The steps that errands share

    @property
    def lease(self) -> ThreadLease | None:
        return self._lease

    def owed(self) -> list[StoredCall]:
        """The calls with news that this visit has not served."""
        return [call for call in self.calls.values() if call.owed and call.id not in self._served]

    def serve(self, call: StoredCall) -> None:
        """Count the call's news as spent. News that came after `call` was read stays owed."""
        if call.owed:
            self._served[call.id] = call.owed

    def append(self, call: StoredCall, new: Sequence[Event], *, wake: bool = False) -> None:
        if new:
            with self.job.store.writing() as writer:
                after = writer.append(call, new, wake=wake)
            self.calls[call.id] = after

    def is_elsewhere(self, call: StoredCall, thread: Thread) -> bool:
        """Whether the call is for a worker with another checkpointer.

        To this worker its thread only seems to be deleted, or is another with the same id.
        """
        request = call.state.current
        is_given_up = not request.is_open and (self.job.forced or request.withdrawn)
        # Whether an effect happened is worth asking, with or without its thread.
        if is_given_up or has_died(call):
            return False
        return not self.attached.has_checkpointer_of(call, thread, self.get_loop)

    def begin_run(
        self,
        token: str,
        checkpoint_id: str,
        request_ids: list[str],
        *,
        is_async: bool,
        company: Sequence[str] = (),
    ) -> None:
        """Put on record that a run begins, so that a run that kills its workers is given up."""
        earlier = self.job.resume
        tries = earlier.unreported + 1 if earlier else 1
        self.record_run(Resume(token, checkpoint_id, request_ids, is_async, tries, company))

    def record_run(self, resume: Resume) -> None:
        """Raises NotMyTurn if another worker has taken the job over, and so does the rest."""
        self.job.resume = resume
        if not self.job.renew():
            raise NotMyTurn

    def call_on_resumed(
        self, thread: Thread, thread_id: str, requests: list[ApprovalRequest], end: ThreadState
    ) -> None:
        assert self.attached.on_resumed
        resumed = Resumed(
            graph=self.job.graph,
            thread_id=thread_id,
            requests=requests,
            values=end.values,
            pending=end.pending,
        )
        call_user(self.attached.on_resumed, thread, resumed)

    # The ending

    def _end(self, ending: Ending) -> None:
        match ending:
            case Done():
                self._finish(ending.flags)
            case Wait():
                self._wait(ending)
            case WaitInLine():
                self.job.wait_in_line(ending.seconds, ending.flags, is_paused=ending.is_paused)
            case WaitForOtherRun():
                self._wait_for_other_run()
            case LeaveToAnotherWorker():
                if self.job.resume:
                    self._leave(list(self.elsewhere.values()), {})
                else:
                    self._finish({})
            case Fail():
                self._fail(ending)
            case _:
                assert_never(ending)

    def _finish(self, flags: Mapping[str, str]) -> None:
        if owed_elsewhere := [call for call in self.elsewhere.values() if call.owed]:
            self.job.resume = None
            self._leave(owed_elsewhere, flags)
        else:
            holder = self._lease.hand_back() if self._lease else None
            self.job.done(self._served, flags, holder)

    def _leave(self, calls: list[StoredCall], flags: Mapping[str, str]) -> None:
        """Keep the job due, for a worker that has the checkpointer of these calls."""
        flags = dict(flags)
        for call in calls:
            flags[call.state.current.id] = problems.other_checkpointer(call)
            if call.id not in self.attached.warned_of:
                self.attached.warned_of.add(call.id)
                logger.warning(problems.OTHER_CHECKPOINTER_LOG, call.state.current.id)
        # With a fixed rest, this worker would be the first to come back every time.
        self.job.wait(self._served, problems.ROLLBACK_WATCH * random.uniform(0.5, 1), flags)

    def _wait(self, wait: Wait) -> None:
        self.job.wait(self._served, wait.seconds, wait.flags)
        self.waiting = wait

    def _wait_for_other_run(self) -> None:
        now = self.job.store.now()
        requests = [call.state.current for call in self.owed()]
        ages = {request.id: (now - request.moved_at).total_seconds() for request in requests}
        flags = {id: problems.STILL_RUNNING for id, age in ages.items() if age > problems.PATIENCE}
        rest = _clock.HEARTBEAT
        if ages:
            rest = rest_after(min(ages.values()), longest=_clock.HEARTBEAT)
        self._wait(Wait(rest, flags))

    def _fail(self, failure: Fail) -> None:
        job = self.job
        if failure.is_final:
            job.failures = max(job.failures, self._attempts - 1)
        ids = {call.state.current.id for call in self.owed()}
        ids.update(call.state.current.id for call in self.calls.values() if has_died(call))
        if job.resume:
            ids.update(job.resume.requests)
        why = visible(clipped(failure.why, 1_000))
        is_stuck = job.failed(self._served, ids, why, self._attempts)
        if not is_stuck:
            self.setback = failure.error
        logger.log(
            logging.ERROR if is_stuck else logging.WARNING,
            "Could not resume thread %r of %r (attempt %d). %s",
            job.thread_id,
            job.graph,
            job.failures + 1,
            "It is stuck until somebody retries it." if is_stuck else "It will be tried again.",
            exc_info=failure.error,
        )

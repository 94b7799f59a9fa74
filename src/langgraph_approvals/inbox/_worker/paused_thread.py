"""The errand for a thread: drop what it has left behind, resume it, and tell the application.

The visit holds the thread's lease meanwhile, so no run is in flight, and what is stored is all
there is. `thread_plan.py` chooses the action. This module gathers its facts, and carries it out.
"""

import logging
from dataclasses import replace
from typing import assert_never

from ... import _clock
from .._errors import InboxUnavailable
from .._leases.until_deleted import ThreadDeleted
from .._store import jobs
from .._store.jobs import Resume
from .._store.reading import StoredCall
from . import problems, thread_plan
from .claims import has_died
from .closing import close_call, report_decisions
from .endings import Done, Ending, Fail, after_work
from .graphs import Thread
from .position import Position, ThreadState, position
from .problems import NotMyTurn
from .recognition import NotRecognised, Recognition
from .thread_plan import Action, Closing, Facts, ReportEarlierRun, RunThread, Tidy
from .visit import StartOver, Visit

logger = logging.getLogger("langgraph_approvals")


class PausedThread:
    """See `visit.Errand`."""

    # `plan` sets these for `perform`.
    _thread: Thread
    _facts: Facts
    _is_async: bool

    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._job = visit.job
        self._attached = visit.attached

    def has_work(self) -> bool:
        return self._job.has_calls or self._job.resume is not None

    def needs_lease(self) -> bool:
        return self._attached.on_server is None  # a server lets in one run at a time

    def read_calls(self) -> dict[str, StoredCall]:
        return self._job.open_calls()

    def plan(self) -> Action | Ending:
        self._facts = self._gather_facts()
        return thread_plan.next_action(self._facts)

    def perform(self, action: Action) -> Ending | StartOver:
        match action:
            case RunThread():
                self._close(action.closings)
                return self._run(action.due)
            case Tidy():
                self._close(action.closings)
                self._report_run(self._facts.state)
                return after_work(self._visit.calls.values())
            case ReportEarlierRun():
                self._report_earlier_run(action.resume)
                return StartOver()
            case _:
                assert_never(action)

    # The facts

    def _gather_facts(self) -> Facts:
        visit = self._visit
        thread = self._open_thread()
        if thread is None:
            return Facts()
        self._thread = thread
        state = thread.look([call.state.current.id for call in visit.calls.values()])
        if state.busy:
            return Facts(state=state)
        for call in self._calls_concerned():
            if visit.is_elsewhere(call, thread):
                visit.elsewhere[call.id] = call
                visit.calls.pop(call.id, None)
        calls = list(visit.calls.values())
        return Facts(
            state=state,
            calls=calls,
            has_calls_elsewhere=bool(visit.elsewhere),
            resume=self._job.resume,
            ended=self._ended_in_unstored_step(state),
            unrecognised=self._missed_before(state),
            forgotten={call.id for call in calls if self._is_forgotten(call, state)},
        )

    def _open_thread(self) -> Thread | None:
        """None on a server, if there is no call as whose user the server could be asked."""
        visit = self._visit
        resume = self._job.resume
        self._is_async = any(call.is_async for call in visit.calls.values())
        if resume and resume.is_async:
            self._is_async = True
        on_server = self._attached.on_server
        if on_server is None:
            thread_id = self._job.thread_id
            return self._attached.open(thread_id, self._is_async, visit.get_loop, visit.lease)
        calls = self._calls_concerned()
        if not calls:
            return None
        latest = max(calls, key=lambda call: call.state.requests[0].asked["at"])
        return on_server(latest, visit.get_loop)

    def _calls_concerned(self) -> list[StoredCall]:
        """The open calls. If there is none, the calls of the run that is on record."""
        if self._job.resume and not self._visit.calls:
            return self._calls_of(self._job.resume)
        return list(self._visit.calls.values())

    def _calls_of(self, resume: Resume) -> list[StoredCall]:
        by_request = jobs.calls_of(self._job.store, resume.requests)
        by_id = {call.id: call for call in by_request.values()}
        return list(by_id.values())

    def _ended_in_unstored_step(self, state: ThreadState) -> list[StoredCall]:
        resume = self._job.resume
        if resume is None or resume.checkpoint_id != state.checkpoint_id:
            return []
        return [call for call in self._calls_of(resume) if call.id not in self._visit.calls]

    def _missed_before(self, state: ThreadState) -> set[str]:
        if self._job.forced:
            return set()
        return self._attached.unrecognised.calls(self._job.thread_id, self._situation(state))

    def _situation(self, state: ThreadState) -> object:
        """What has to change before a graph that did not recognise the thread is run again."""
        return state.checkpoint_id, [call.owed for call in self._visit.owed()]

    def _is_forgotten(self, call: StoredCall, state: ThreadState) -> bool:
        """The checkpointer is only asked where the plan needs to know."""
        if has_died(call) or position(call.state, state) is not Position.NOT_STORED:
            return False
        return not self._thread.remembers(call.id)

    # The actions

    def _close(self, closings: list[Closing]) -> None:
        for closing in closings:
            close_call(self._visit, self._thread, closing.call, closing.reason)

    def _run(self, due: list[StoredCall]) -> Ending:
        visit = self._visit
        for call in due:
            self._attached.require_settings(self._thread, call)
        token, request_ids = self._begin_run(due)
        # A request that was stored before the graph had tenants has none to hand on to the run.
        due = sorted(due, key=lambda call: call.state.tenant is None)
        call, request_id = self._whose_settings(due, request_ids)
        calls = visit.calls.values()
        watch = thread_plan.watch_for(self._facts, calls, due, is_forced=self._job.forced)
        try:
            config, context = self._attached.settings(self._thread, call, request_id, token)
            self._thread.run(call, config, context, watch)
        except ThreadDeleted:
            self._read_calls_again()
            self._close([Closing(each, problems.DELETED) for each in visit.calls.values()])
            return Done()
        except NotRecognised:
            return self._note_not_recognised(watch)
        visit.resumed = True
        return self._after_run(due, watch)

    def _begin_run(self, due: list[StoredCall]) -> tuple[str, list[str]]:
        """Returns the run's token and its requests. A run that was cut short hands on its own."""
        request_ids = [call.state.current.id for call in due]
        if earlier := self._facts.resume:
            token = earlier.token
            request_ids = list(dict.fromkeys([*earlier.requests, *request_ids]))
        else:
            token = _clock.new_id()
        checkpoint_id = self._facts.state.checkpoint_id
        self._visit.begin_run(token, checkpoint_id, request_ids, is_async=self._is_async)
        return token, request_ids

    def _whose_settings(
        self, due: list[StoredCall], request_ids: list[str]
    ) -> tuple[StoredCall, str]:
        """The call and the request from which the run takes its config, user and tenant."""
        if due:
            return due[0], due[0].state.current.id
        request_id = request_ids[0]
        return jobs.calls_of(self._job.store, [request_id])[request_id], request_id

    def _read_calls_again(self) -> None:
        visit = self._visit
        calls = self._job.open_calls()
        visit.calls = {id: call for id, call in calls.items() if id not in visit.elsewhere}

    def _note_not_recognised(self, watch: Recognition) -> Ending:
        job = self._job
        job.resume = self._facts.resume  # the run stored nothing, so there is nothing to report
        self._read_calls_again()
        missed = {call.id for call in watch.missed}
        self._attached.unrecognised.note(job.thread_id, self._situation(self._facts.state), missed)
        logger.error(problems.NOT_RECOGNISED_LOG, job.thread_id, job.graph)
        calls = self._visit.calls.values()
        return thread_plan.not_recognised(watch.missed, calls, job.resume, is_node=False)

    def _after_run(self, due: list[StoredCall], watch: Recognition) -> Ending:
        passed_over = []
        if not watch.ended.issuperset(self._visit.calls):
            passed_over = self._serve_those_reached(due)
        state = self._facts.state
        if passed_over or self._attached.on_resumed:
            state = self._thread.look()
        leftovers = thread_plan.leftovers(passed_over, state)
        for call in leftovers.batched:
            self._visit.serve(call)
        self._close(leftovers.closings)
        self._report_run(state)
        if leftovers.hidden:
            return Fail(problems.HIDDEN)
        return Done()

    def _serve_those_reached(self, due: list[StoredCall]) -> list[StoredCall]:
        """Returns the others that are still open: the calls that the run has passed over."""
        self._read_calls_again()
        passed_over = []
        for before in due:
            after = self._visit.calls.get(before.id)
            if after is None:
                continue
            if thread_plan.was_passed_over(before, after):
                passed_over.append(before)
            else:
                report_decisions(self._visit, self._thread, after)
                self._visit.serve(before)
        return passed_over

    def _report_run(self, state: ThreadState) -> None:
        """Call `on_resumed` for the run that is on record, and take that run off the record."""
        visit = self._visit
        job = self._job
        resume = job.resume
        if resume and self._attached.on_resumed:
            visit.holding.close()  # the hook may run the thread, or wait for somebody who does
            if not visit.resumed:
                resume = replace(resume, unreported=resume.unreported + 1)
            visit.record_run(resume)
            if end := self._end_of(resume, state):
                calls = jobs.calls_of(job.store, resume.requests)
                requests = [call.public(request_id) for request_id, call in calls.items()]
                visit.call_on_resumed(self._thread, job.thread_id, requests, end)
        job.resume = None

    def _end_of(self, resume: Resume, state: ThreadState) -> ThreadState | None:
        """Once another run has written to the thread, the latest reply is not this resume's."""
        was_read_under_lease = self._visit.resumed and self.needs_lease()
        if was_read_under_lease or thread_plan.is_from(resume, state):
            return state
        return self._thread.end_of(resume.token)

    def _report_earlier_run(self, resume: Resume) -> None:
        """Hand over the reply of an earlier turn, which must not hold up a newer decision."""
        self._visit.holding.close()
        try:
            self._report_run(self._facts.state)
        except (InboxUnavailable, NotMyTurn):
            raise
        except Exception:
            if all(call.state.current.id in resume.requests for call in self._visit.owed()):
                raise
            logger.exception(problems.REPLY_GIVEN_UP, self._job.thread_id, self._job.graph)
            self._job.resume = None

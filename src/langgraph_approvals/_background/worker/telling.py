"""Telling a thread how its background call ended.

The *notice* is a message that begins a turn of the thread, as a user's message would. Only that
turn takes the thread's lease. A *correction* is a further notice, for an outcome that a person has
since turned into its opposite. Outcomes that are ready together share a notice (`company.py`).
"""

from collections.abc import Mapping
from contextlib import ExitStack
from datetime import timedelta
from itertools import pairwise

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from ..._flow import drive
from ..._gate.exchanges import last_exchange
from ..._model import told
from ...inbox._leases.thread_lease import ThreadLease
from ...inbox._store import jobs
from ...inbox._store.guards import Outdated
from ...inbox._store.job_names import background_call
from ...inbox._worker.claims import is_in_effect
from ...inbox._worker.endings import WaitInLine
from ...inbox._worker.position import Position, ThreadState, position
from ...inbox._worker.problems import PATIENCE
from ...inbox._worker.visit import Visit
from .. import model as background
from .. import store as background_jobs
from ..gate import notices
from . import plan
from .company import Company
from .effect import Effect
from .thread import Result

_CORRECTION = "#"


class Telling:
    """Takes the call's present outcome to its thread, and then to the application."""

    def __init__(self, visit: Visit, effect: Effect) -> None:
        self._visit = visit
        self._job = visit.job
        self._effect = effect
        self._thread = effect.thread
        self._thread_id = effect.call.state.current.asked["thread_id"]
        self._company = Company(visit, effect)
        self._corrections = told.corrections(effect.call.state)
        # What the checkpoints of this notice's turn are known by. A correction has its own.
        self._mark = self._job.thread_id
        if self._corrections:
            self._mark += f"{_CORRECTION}{self._corrections}"

    def run(self) -> WaitInLine | None:
        """Returns the ending, if the thread cannot take the notice now."""
        end = None
        with ExitStack() as holding:
            if not told.knows_outcome(self._effect.call.state.current):
                turn = self._deliver(holding)
                if isinstance(turn, WaitInLine):
                    self._visit.holding.push(holding.pop_all())  # until the wait is on record
                    return turn
                if turn:
                    self._record_told()
                self._effect.free()
                if turn and self._is_own(turn):
                    end = turn
            elif self._effect.has_input_to_free:  # told with others, or by its own withdrawal
                self._join_line()
                if self._take_lease(holding) is None:
                    return self._put_off(is_paused=False)
                self._effect.free()
        if self._job.resume and self._visit.attached.on_resumed:
            self._report(end)
        return None

    # The turn

    def _deliver(self, holding: ExitStack) -> ThreadState | WaitInLine | None:
        """Returns the thread's state once it has the notice. None if another job has told it."""
        self._join_line()
        # Looking needs no lease, and a thread may be paused for days.
        if not self._job.resume and self._is_paused(self._thread.look()):
            return self._put_off(is_paused=True)
        if not self._job.resume and self._has_more_coming():
            return self._put_off(is_paused=False)
        lease = self._take_lease(holding)
        if lease is None:
            return self._put_off(is_paused=False)
        # In this order, since a teller records its company as told before it lets go of them.
        if not self._corrections and self._effect.call.id in self._company.spoken_for():
            return self._put_off(is_paused=True)
        self._read_same_outcome()
        if told.knows_outcome(self._effect.call.state.current):
            return None

        state = self._thread.look()
        if self._is_own(state):
            if state.source == "loop" and (not state.unfinished or self._is_paused(state)):
                return state
            self._effect.begin_run()
            return self._take_turn(lease, None, Result())  # an earlier visit began this turn
        if self._has_notice(state):
            return state
        is_paused = self._is_paused(state)
        if is_paused or self._is_taken_on(state):
            self._job.resume = None
            return self._put_off(is_paused=is_paused)

        own = self._effect.result(state.values)
        self._read_same_outcome()
        outcomes, result = self._company.gather(state, own)
        self._thread.note_returned({id: outcome.call for id, outcome in outcomes.items()})
        self._effect.begin_run(company=list(outcomes)[1:])
        return self._take_turn(lease, notices.notice(list(outcomes.values())), result)

    def _has_more_coming(self) -> bool:
        """Whether to wait for other outcomes. The last of them to come tells them all."""
        job = self._job
        now = job.store.now()
        if plan.age(self._effect.call, now) > plan.GATHERING:
            return False
        return background_jobs.has_more_coming(
            job.store,
            job.graph,
            self._thread_id,
            due_by=self._visit.due_by or now,
            started_since=now - timedelta(seconds=plan.SLOW_EFFECT),
        )

    def _join_line(self) -> None:
        self._job.join_line(self._thread_id, self._effect.call.state.current.moved_at)

    def _take_lease(self, holding: ExitStack) -> ThreadLease | None:
        """None if another run has the thread."""
        lease = self._visit.keeper.lease(self._job.graph, self._thread_id)
        lease.calls_line = False  # the job calls the next when it leaves the line
        holding.callback(lambda: drive(lease.release()))
        return lease if lease.try_take(take_over=self._visit.take_over) else None

    def _take_turn(
        self, lease: ThreadLease, notice: HumanMessage | None, result: Result
    ) -> ThreadState:
        call = self._effect.call
        with lease.lent():
            config, context = self._visit.attached.settings(
                self._thread, call, call.state.current.id, self._mark
            )
        with lease.lent(False):
            self._thread.take_turn(notice, result, self._effect.kept, lease, config, context)
        self._visit.resumed = True
        return self._thread.look()

    def _put_off(self, *, is_paused: bool) -> WaitInLine:
        call = self._effect.call
        now = self._job.store.now()
        if is_paused:
            return plan.wait_for_pause(call, now)
        return plan.wait_for_run(call, now, was_begun=self._job.resume is not None)

    def _read_same_outcome(self) -> None:
        """Raises Outdated if somebody has corrected the outcome since this notice was begun."""
        self._effect.read_again()
        if told.corrections(self._effect.call.state) != self._corrections:
            raise Outdated

    def _record_told(self) -> None:
        self._company.record_told()  # first, so that none is left out once the teller is told
        self._read_same_outcome()
        call = self._effect.call
        self._visit.append(call, [background.told(call.state.current.id, self._job.store.now())])

    # Where the thread stands

    def _is_own(self, state: ThreadState) -> bool:
        """Whether this notice's turn wrote the checkpoint."""
        return state.mark == self._mark and state.source in ("input", "loop")

    def _has_notice(self, state: ThreadState) -> bool:
        is_its_notice = notices.tells(self._effect.call.state)
        for messages in state.message_lists():
            if any(map(is_its_notice, messages)):
                return True
        # A later turn may have trimmed the notice away.
        return bool(self._job.resume) and self._thread.has_taken_input_of(self._mark)

    def _is_paused(self, state: ThreadState) -> bool:
        """Whether it waits for an answer: to an interrupt, or to a call that its client runs."""
        if state.unfinished:
            return state.interrupted or state.at_breakpoint
        last = last_exchange(_messages(state, self._effect.kept["messages_key"]))
        if not last or not last.calls or last.following:
            return False
        # Some graphs end every turn on a call that nobody answers.
        return plan.age(self._effect.call, self._job.store.now()) < PATIENCE

    def _is_taken_on(self, state: ThreadState) -> bool:
        """Whether somebody is going to finish a turn that a notice would close."""
        if not state.unfinished:
            return False
        job = self._job
        for call in jobs.open_calls(job.store, job.graph, self._thread_id).values():
            if is_in_effect(call) or position(call.state, state) is Position.HERE:
                return True
        names = [self._thread_id]
        if state.mark and background_call(state.mark):
            names.append(state.mark.partition(_CORRECTION)[0])
        return background_jobs.is_being_resumed(job.store, job.graph, names)

    # The application

    def _report(self, end: ThreadState | None) -> None:
        """Call `on_resumed`. `end` is where the notice's turn ended, if this visit saw that."""
        if not self._visit.resumed:
            self._effect.begin_run()
        if end := end or self._end_of_turn():
            calls = [self._effect.call, *self._company.calls()]
            calls.sort(key=lambda call: call.state.current.moved_at)
            requests = [call.public(call.state.current.id) for call in calls]
            self._visit.call_on_resumed(self._thread, self._thread_id, requests, end)

    def _end_of_turn(self) -> ThreadState | None:
        state = self._thread.look()
        if self._is_own(state):
            return state
        if end := self._thread.end_of(self._mark):
            return end
        notice_id = notices.notice_id(self._effect.call.state)
        return _up_to_reply(state, self._effect.kept["messages_key"], notice_id)


def _messages(state: ThreadState, key: str) -> list[BaseMessage]:
    messages = state.values.get(key) if isinstance(state.values, Mapping) else state.values
    return messages if isinstance(messages, list) else []


def _up_to_reply(state: ThreadState, key: str, notice_id: str) -> ThreadState | None:
    """For a turn that had stored the model's reply, but not its end, when a new message came."""
    messages = _messages(state, key)
    turns = [at for at, each in enumerate(messages) if isinstance(each, HumanMessage)]
    for start, end in pairwise([*turns, len(messages)]):
        last = messages[end - 1]
        if messages[start].id == notice_id and isinstance(last, AIMessage) and not last.tool_calls:
            if isinstance(state.values, Mapping):
                return ThreadState(values={**state.values, key: messages[:end]})
            return ThreadState(values=messages[:end])
    return None

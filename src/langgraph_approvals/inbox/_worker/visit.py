"""One look at one thread: apply its timers, drop what it has left behind, and resume it."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from sqlalchemy import or_, select

from ... import _clock
from ..._gate.closing import REASON
from ..._gate.concurrent_runs import InOtherHands
from ..._model import voting
from ..._model.errors import ApprovalError
from ..._model.request import ApprovalRequest
from ..._model.state import Event, event
from ..._model.text import clipped, visible
from .._errors import InboxUnavailable
from .._store import reading
from .._store.reading import StoredCall
from .._store.tables import calls, requests
from .._store.writing import Outdated
from .claims import ask_what_happened, has_died, is_in_effect
from .errors import NotMyTurn
from .event_loops import GetLoop
from .graphs import Attached, Resumed, Thread, call_user
from .jobs import Job, Resume
from .standing import Standing, View, standing

logger = logging.getLogger("langgraph_approvals")

PATIENCE = 600
"""Seconds after which a decision that waits for the agent's own run is shown as stuck."""

_OF_INTEREST = reading.calls_where(*reading.OF_THREAD, or_(calls.c.live, calls.c.owed.is_not(None)))
_ENDS = ("succeeded", "failed", "refused", "rejected", "responded")
_DELETED = "The checkpointer no longer has its thread."
_NEVER_PAUSED = "The run that asked never stored its pause."
_STILL_RUNNING = (
    "A run of this thread has not stored its pause. If it is still running, wait. If its process "
    "died, retry this request."
)
_DEADLY = (
    "Again and again, a worker died or lost the database while it resumed this thread. See the "
    "workers' logs, then retry this request."
)
_HIDDEN = (
    "The thread stops at another interrupt before it reaches this call. Answer that interrupt, "
    "and the call goes ahead."
)


class Visit:
    """What a worker does with one job.

    Attributes:
        resumed: Whether the graph ran to an end or a pause.
        again_in: Seconds after which the thread is worth another look, if that is soon.
    """

    def __init__(self, job: Job, attached: Attached, get_loop: GetLoop, attempts: int) -> None:
        self.job = job
        self.resumed = False
        self.again_in: float | None = None
        self._attached = attached
        self._get_loop = get_loop
        self._attempts = attempts
        self._calls: dict[str, StoredCall] = {}
        self._served: dict[str, int] = {}

    def run(self) -> "Visit":
        """Raises InboxUnavailable, after which the lease lapses and the thread is taken again."""
        try:
            self._visit()
        except (Outdated, NotMyTurn):
            self._wait(0)
        except InboxUnavailable:
            raise
        except InOtherHands:
            self._wait(_clock.HEARTBEAT)
        except BaseException as error:  # also an effect's SystemExit, or its being cancelled
            self._fail(f"{type(error).__name__}: {error}", error)
        return self

    def _visit(self) -> None:
        job = self.job
        self._load()
        if not self._calls and not job.resume:
            return job.done({})
        for call in self._calls.values():
            self._apply_timers(call)
        if job.resume and job.resume.unreported >= self._attempts:
            job.failures = max(job.failures, self._attempts - 1)
            return self._fail(_DEADLY)
        if any(is_in_effect(call) for call in self._calls.values()):
            return self._wait(_clock.HEARTBEAT / 4 if self._owed() else _clock.HEARTBEAT)
        is_async = any(call.is_async for call in self._calls.values())
        is_async |= bool(job.resume and job.resume.is_async)
        thread = self._attached.open(job.thread_id, is_async, self._get_loop)
        view = thread.look()
        if view.busy:
            return self._wait(_clock.HEARTBEAT / 4)
        if job.resume and not _is_from(job.resume, view):
            self._tell_late(thread, view, job.resume)
        here, early = self._sort_out(thread, view)
        if early or (here and not self._is_at_rest(view, here)):
            return self._wait_for_own_run([*early, *here])
        if here or (job.resume and not _has_ended(job.resume, view)):
            return self._resume(thread, view, here, is_async)
        self._tell_application(thread, view)
        return job.done(self._served)

    # Before the run

    def _load(self) -> None:
        job = self.job
        with job.store.database.connect() as connection:
            self._calls = reading.load(
                connection, _OF_INTEREST, thread=job.thread_key, graph_name=job.graph
            )

    def _append(self, call: StoredCall, events: list[Event], *, wake: bool = False) -> None:
        if events:
            with self.job.store.writing() as writer:
                after = writer.append(call, events, wake=wake)
            self._calls[call.id] = after

    def _owed(self) -> list[StoredCall]:
        return [c for c in self._calls.values() if c.owed and c.id not in self._served]

    def _apply_timers(self, call: StoredCall) -> None:
        request, now = call.state.current, _clock.now()
        due = request.escalates_at
        if voting.is_overdue(request, now):
            self._append(call, [event("expired", request.id, now)], wake=True)
        elif request.status == "pending" and not request.escalated and due and now >= due:
            self._append(call, [event("escalated", request.id, now)])

    def _sort_out(self, thread: Thread, view: View) -> tuple[list[StoredCall], list[StoredCall]]:
        """Close what the thread has left behind. Of the calls with news, return those that a run
        would reach, and those whose checkpoint is still to come."""
        here, early = [], []
        for call in list(self._calls.values()):
            where, is_dead = standing(call.state, view), has_died(call)
            if where is Standing.HERE:
                if call.owed or is_dead:
                    here.append(call)
            elif is_dead or where is Standing.GONE:
                self._close(call, REASON if view.checkpoint_id else _DELETED)
            elif not thread.remembers(call.id):
                self._close(call, _DELETED)
            elif call.owed and (self._is_forced(call) or view.busy is False):
                self._close(call, _NEVER_PAUSED)
            elif call.owed:
                early.append(call)
        return here, early

    def _close(self, call: StoredCall, reason: str) -> None:
        # Whether an effect happened is worth knowing, with or without its thread.
        if has_died(call):
            self._append(call, ask_what_happened(call.state))
        elif call.state.current.mode != "outcome":
            self._append(call, voting.cancel(call.state, reason, _clock.now()))
            if reason == _DELETED and call.state.current.status == "approved":
                logger.warning(
                    "Cancelled the approved request %s: this worker's checkpointer does not have "
                    "its thread. Unless the thread was deleted, give the agent and its workers "
                    "the same durable checkpointer.",
                    call.state.current.id,
                )
        if call.owed:
            self._served[call.id] = call.owed

    def _is_at_rest(self, view: View, here: list[StoredCall]) -> bool:
        """Whether no run is in flight. A second one would fork the thread."""
        if view.busy is False or view.failed or (view.source == "update" and not view.interrupted):
            return True
        if self.job.resume or any(has_died(call) or self._is_forced(call) for call in here):
            return True
        if view.accounted_for:
            return not self._shows_an_old_pause(view)
        written_at = view.written_at
        return bool(view.source == "fork" and written_at and _age(written_at) > _clock.LEASE)

    def _is_forced(self, call: StoredCall) -> bool:
        """Whether a person, told that the run seems to be in flight, has said to go on."""
        return self.job.forced and _waited(call) > PATIENCE

    def _shows_an_old_pause(self, view: View) -> bool:
        """Whether a run has ended a request that the checkpoint still shows, and is not done."""
        known = {request.id for call in self._calls.values() for request in call.state.requests}
        if not (others := [shown.id for shown in view.pending if shown.id not in known]):
            return False
        ended = select(requests.c.id).where(requests.c.id.in_(others), requests.c.status.in_(_ENDS))
        with self.job.store.database.connect() as connection:
            return bool(connection.execute(ended).all())

    def _wait_for_own_run(self, waiting: list[StoredCall]) -> None:
        ages = {call.state.current.id: _waited(call) for call in waiting}
        stuck = {request_id: _STILL_RUNNING for request_id, age in ages.items() if age > PATIENCE}
        self._wait(min(max(min(ages.values()) / 4, 0.02), 10), stuck)

    # The run

    def _resume(self, thread: Thread, view: View, here: list[StoredCall], is_async: bool) -> None:
        job, before = self.job, self.job.resume
        ids = [*(before.requests if before else ()), *(call.state.current.id for call in here)]
        token = before.token if before else _clock.new_id()
        tries = before.unreported + 1 if before else 1
        job.resume = Resume(token, view.checkpoint_id, list(dict.fromkeys(ids)), is_async, tries)
        if not job.renew():
            return
        first = here[0].public(here[0].state.current.id) if here else self._requests(ids)[0]
        self._attached.resume(thread, first, token)
        self.resumed = True

        missed = self._missed(here)
        if missed or self._attached.on_resumed:
            view = thread.look()
        for call in missed:
            if standing(call.state, view) is not Standing.HERE:
                self._close(call, REASON)
        self._tell_application(thread, view)
        if any(standing(call.state, view) is Standing.HERE for call in missed):
            return self._fail(_HIDDEN)
        return job.done(self._served)

    def _missed(self, here: list[StoredCall]) -> list[StoredCall]:
        """The calls on which the gate had to act, and that the run did not reach."""
        self._load()
        missed = []
        for old in here:
            new = self._calls.get(old.id)
            unchanged = new is not None and len(new.state.events) == len(old.state.events)
            request = old.state.current
            if unchanged and ((request.is_open and not request.held) or has_died(old)):
                missed.append(old)
            elif old.owed:
                self._served[old.id] = old.owed
        return missed

    def _requests(self, ids: Iterable[str]) -> list[ApprovalRequest]:
        with self.job.store.database.connect() as connection:
            return [reading.call_of(connection, each).public(each) for each in ids]

    def _tell_application(self, thread: Thread, view: View) -> None:
        job, hook = self.job, self._attached.on_resumed
        if job.resume and hook:
            if not self.resumed:
                job.resume = replace(job.resume, unreported=job.resume.unreported + 1)
            if not job.renew():
                raise NotMyTurn  # the worker that has taken over tells it
            # Once another run has written to the thread, the latest reply is not this resume's.
            if end := view if _is_from(job.resume, view) else thread.end_of(job.resume.token):
                resumed = Resumed(
                    graph=job.graph,
                    thread_id=job.thread_id,
                    requests=self._requests(job.resume.requests),
                    values=end.values,
                    pending=end.pending,
                )
                call_user(hook, thread, resumed)
        job.resume = None

    def _tell_late(self, thread: Thread, view: View, resume: Resume) -> None:
        """Hand over the reply of an earlier turn, which must not hold up a newer decision."""
        try:
            self._tell_application(thread, view)
        except (InboxUnavailable, NotMyTurn):
            raise
        except Exception:
            if all(call.state.current.id in resume.requests for call in self._owed()):
                raise
            logger.exception(
                "`on_resumed` failed again for thread %r of %r. A newer request of the thread "
                "has been decided, so that reply is given up.",
                self.job.thread_id,
                self.job.graph,
            )
            self.job.resume = None

    # Not now

    def _wait(self, seconds: float, stuck: dict[str, str] | None = None) -> None:
        self.job.wait(self._served, seconds, stuck or {})
        self.again_in = seconds

    def _fail(self, why: str, error: BaseException | None = None) -> None:
        job = self.job
        ids = {call.state.current.id for call in self._owed()}
        ids.update(call.state.current.id for call in self._calls.values() if has_died(call))
        ids.update(job.resume.requests if job.resume else ())
        # An error's own text may hold a redacted value, which only the gate knows how to mask.
        if error is not None:
            told = why if isinstance(error, ApprovalError) else f"{type(error).__name__}."
            why = f"Resuming its thread failed: {told} See the worker's log, then retry it."
        stuck = job.failed(self._served, ids, visible(clipped(why, 1_000)), self._attempts)
        logger.log(
            logging.ERROR if stuck else logging.WARNING,
            "Could not resume thread %r of %r (attempt %d). %s",
            job.thread_id,
            job.graph,
            job.failures + 1,
            "It is stuck until somebody retries it." if stuck else "It will be tried again.",
            exc_info=error,
        )


def _age(at: datetime) -> float:
    return (_clock.now() - at).total_seconds()


def _waited(call: StoredCall) -> float:
    return _age(datetime.fromisoformat(call.state.events[-1]["at"]))


def _is_from(resume: Resume, view: View) -> bool:
    """Whether nobody else has written to the thread since a worker began this resume."""
    own = view.mark == resume.token and view.source == "loop"
    return own or view.checkpoint_id == resume.checkpoint_id


def _has_ended(resume: Resume, view: View) -> bool:
    if view.checkpoint_id == resume.checkpoint_id or view.failed:
        return False
    return not view.unfinished or view.at_breakpoint or (view.accounted_for and view.interrupted)

"""One call's way through the gate: check, ask, decide, check again, claim, run, record.

The flow starts from the top on every resume. It reads the call's status from the ledger, takes
the step that belongs to that status, and goes on until the call has ended or has to wait:

    no request yet     _check_and_ask        stages `requested`
    pending            _decide               stages `decided`, or waits
    approved           _check_again_and_run  commits `checked` and `started`, and runs the effect
    running            _meet_claim           stops, or finds the claim dead
    failed, unknown    _recover              tries again, or asks "Did this happen?"
    anything else      _end

Features take part as deciders (`deciders.py`) and as ways of waiting (`waiting.py`).
"""

import logging
from copy import deepcopy
from typing import assert_never

from pydantic import ValidationError

from .. import _clock
from .._flow import Flow, shielded, user_code
from .._langgraph.run import invalid_resume
from .._langgraph.scope import Scope
from .._ledger import heartbeat
from .._ledger.protocol import INBOX_KEY, ApprovalLapsed, KeyHeld, Stopped
from .._ledger.record import LostRace
from .._model import events, voting
from .._model.errors import Refused
from .._model.event_types import EditedArguments, Requested, RequestFields
from .._model.misfits import NOT_VALID, plain_words
from .._model.outcome_question import outcome_request
from .._model.permissions import is_overdue, same_requesters
from .._model.request import public_request
from .._model.state import RequestState
from .._model.statuses import Mode
from .._model.text import clipped, visible
from .._tools.arguments import Arguments, Changed
from .._tools.signature import BadArguments
from . import on_decision, replies, run_settings, tenancy
from .answers import Answers, parsed_data
from .deciders import Deciders
from .effect import Attempt, new_claim
from .exclusion import Exclusion
from .recovery import concurrent_runs, failures, outcomes
from .revising import Revising
from .rules.questions import require_inbox
from .rules.requester import require_same_user
from .steps import CallContext, Ended, GoOn, LastStep, Returns, StepResult, Waits
from .waiting import WayOfWaiting, pause

logger = logging.getLogger("langgraph_approvals")

_MAX_REFUSAL = 4_000
KEY_HELD = "another request for the same thing is waiting or has been carried out"
STOPPED = "An emergency stop holds this effect back. It goes ahead after `approvals unpause`."


class CallFlow:
    """Takes one call as far as it can go in this run."""

    def __init__(self, context: CallContext, way: WayOfWaiting) -> None:
        self.context = context
        self.answers = Answers(context.gate, context.task, context.record)
        self._way = way
        self._refusal = context.too_big
        """Why the call is refused, whatever its rules say."""
        self._gate = context.gate
        self._call = context.call
        self._task = context.task
        self._record = context.record
        self._questions = context.questions
        self._deciders = Deciders(context)
        self._revising = Revising(context)
        self._exclusion = Exclusion(context.gate, context.task, context.record)

    def advance(self) -> Flow[object]:
        """The tool's result, or what the caller gets in its place. A pause is raised."""
        try:
            yield from self._arrive()
            last = yield from self._exclusion.until_end_of(self._take_steps())
        except failures.FromEffect:
            yield from on_decision.report(self.context)
            raise
        finally:
            self._way.close()
            for decider in self._deciders.taking_part():
                decider.close()
        yield from on_decision.report(self.context)
        match last:
            case Returns(value):
                return value
            case Waits():
                return (yield from self._way.wait(last))
            case Ended(request):
                for decider in self._deciders.taking_part():
                    yield from decider.after_end()
                if request.is_returned and self._way.is_in_its_thread:
                    yield from self._revising.note_returned(request)
                return self._way.result(request)
        assert_never(last)

    def _arrive(self) -> Flow[None]:
        """Make sure that this run may take the call on, and bring its record up to date."""
        record = self._record
        task = self._task
        task.run.in_flight.arrived(request.id for request in record.state.requests)
        is_attached = task.context.configurable.get(INBOX_KEY) is not None
        if is_attached and not record.in_inbox and record.state.current.is_open:
            require_inbox(self._gate, self._call.name, asked_before=True)
        yield from require_same_user(record, task, self._call.config)
        self._questions.tenant = yield from tenancy.of_call(record, task)
        yield from concurrent_runs.stop_if_duplicate(record, task.run)
        yield from failures.record_caught(record)
        yield from outcomes.record_kept(record)
        for decider in self._deciders.taking_part():
            yield from decider.on_arrival()
        if self._way.is_in_its_thread:
            yield from self._revising.note_try()
        self._follow_message()

    def _follow_message(self) -> None:
        """Record it if a rerun of the turn has made this call in another message."""
        record = self._record
        if not (record.exists and self._call.effect and self._way.is_in_its_thread):
            return
        request = record.state.current
        made_in = (self._call.tool_call_id, self._task.message_key)
        if made_in != (request.asked.get("tool_call_id"), request.asked.get("message_key")):
            record.stage(events.replayed, request, **self._questions.whereabouts())

    def _take_steps(self) -> Flow[LastStep]:
        step: StepResult = GoOn()
        while isinstance(step, GoOn):
            try:
                step = yield from self._step(step.checked)
            except failures.FromEffect:
                failures.note_raised(self._record)
                raise
            except (LostRace, KeyHeld, ApprovalLapsed) as conflict:
                step = yield from self._start_over(conflict)
        return step

    def _start_over(self, conflict: LostRace | KeyHeld | ApprovalLapsed) -> Flow[GoOn]:
        """The ledger did not take the staged events."""
        record = self._record
        if isinstance(conflict, LostRace):
            concurrent_runs.stop_if_taken_over(record, self._task.run)
            self._questions.tenant = yield from tenancy.of_call(record, self._task)
        elif isinstance(conflict, ApprovalLapsed):
            self._deciders.take_back(conflict)
        elif self._refusal:
            raise conflict  # a refused call takes no key, so trying again would not help
        else:
            self._refusal = KEY_HELD
            record.unstage()
        yield from self._exclusion.leave()
        self.answers.start_over()
        self._follow_message()
        return GoOn()

    def _step(self, checked: Arguments | None) -> Flow[StepResult]:
        if instead := (yield from self._way.in_place_of_step()):
            return instead
        if not self._record.exists:
            return (yield from self._check_and_ask())
        request = self._record.state.current
        if self.context.reconciler.is_due:
            return (yield from self._reconcile(request))
        if request.status == "failed":
            failures.raise_if_caught_before(self._record, self._task.saver)
        if request.status == "pending":
            return (yield from self._decide(request, checked))
        if request.is_open:
            return (yield from self._check_again_and_run(request, checked))
        if request.status == "running":
            return (yield from self._meet_claim(request))
        if request.status in ("failed", "unknown") and not request.settled:
            return (yield from self._recover(request))
        return (yield from self._end(request))

    # Check and ask

    def _check_and_ask(self) -> Flow[StepResult]:
        record = self._record
        doubt = self.context.identity.doubt
        mode = self._gate.mode
        try:
            if self._refusal:
                raise Refused(self._refusal)
            arguments = self.context.binder.fresh()
            rejected = yield from self._remembered_rejection(arguments)
            another_try = yield from self._revising.find(arguments, rejected)
            if rejected and not another_try:
                return self._reject_again(rejected)
            yield from self._questions.validate(arguments)
            if doubt:
                mode = "review"
            elif not another_try and not (yield from self._questions.needs_review(arguments)):
                mode = "automatic"
            asked = yield from self._new_request(mode, arguments, (doubt or {}) | another_try)
            if mode == "review":
                yield from self._way.mark(asked, arguments)
        except (Refused, BadArguments) as refusal:
            self._refuse_unasked(mode, refusal)
            return GoOn()
        record.state.extend([asked])
        yield from self._revising.note_try()
        yield from run_settings.keep(self._gate, self._call, self._task, record)
        if mode in ("automatic", "once"):
            record.stage(events.approved_automatically, record.state.current)
        return GoOn(checked=arguments)

    def _remembered_rejection(self, arguments: Arguments) -> Flow[RequestState | None]:
        rejected = self.context.identity.rejected
        if rejected and (yield from self._questions.is_the_same_question(rejected, arguments)):
            return rejected
        return None

    def _reject_again(self, rejected: RequestState) -> Returns:
        """A model that repeats a rejected call gets the same answer, and nobody is asked."""
        call = self._call
        assert call.tool_call_id is not None
        return Returns(replies.message(rejected, call.tool_call_id, for_customer=call.for_customer))

    def _new_request(
        self, mode: Mode, arguments: Arguments, fields: RequestFields
    ) -> Flow[Requested]:
        deciders = self._deciders.taking_part() if mode in ("review", "node") else []
        for decider in deciders:
            fields = fields | (yield from decider.request_fields(arguments))
        asked = yield from self._questions.request(mode, arguments, **fields)
        for decider in deciders:
            yield from decider.complete(asked)
        return asked

    def _refuse_unasked(self, mode: Mode, refusal: Exception) -> None:
        record = self._record
        shown = self._questions.refused_arguments()
        record.state.extend([self._questions.bare_request(mode, {"args": shown})])
        why = self._why(refusal)
        record.stage(events.refused, record.state.current, stage="before", message=why)

    def _why(self, refusal: Exception) -> str:
        text = str(refusal) or "a business rule does not allow it"
        if isinstance(refusal, BadArguments):
            text = f"{NOT_VALID} ({text})"
            handler = self._call.on_bad_arguments
            if handler and refusal.__cause__:
                text = handler if isinstance(handler, str) else handler(refusal.__cause__)
        return clipped(self._questions.scrub(text), _MAX_REFUSAL)

    # Decide

    def _decide(self, request: RequestState, checked: Arguments | None) -> Flow[StepResult]:
        record = self._record
        if is_overdue(request, record.now()):
            yield from self._task.take_bare(request.id)
            record.stage(events.expired, request)
            return GoOn()
        yield from self._hear(request)
        if request.status != "pending":
            return GoOn()
        asks_deciders = record.is_new(request) or self._way.asks_deciders_again
        if asks_deciders and (yield from self._deciders.approve(request)):
            return GoOn(checked)
        return (yield from self._ask_a_person(request))

    def _hear(self, request: RequestState) -> Flow[None]:
        """Stage the answer that this run brings, if it brings one."""
        try:
            yield from self.answers.hear(request)
        except ValidationError as error:
            pause(self.context, request)  # so that the thread goes on showing the request
            raise invalid_resume(error) from None

    def _ask_a_person(self, request: RequestState) -> Flow[Waits]:
        record = self._record
        is_new = record.is_new(request)
        for decider in self._deciders.taking_part():
            decider.before_asking(request)
        yield from self._exclusion.leave()
        if is_new and not self._way.can_wait():
            return Waits(request)
        if is_new:
            yield from run_settings.before_asking(self._gate, self._call, self._task, record)
        else:
            for decider in self._deciders.taking_part():
                yield from decider.before_showing_again(request)
        yield from record.commit()
        on_request = self._gate.on_request
        if on_request and (is_new or self._deciders.is_handed_on(request)):
            try:
                yield from user_code(on_request, deepcopy(public_request(request)))
            except Exception:
                logger.exception("`on_request` of %s raised. The request stands.", request.name)
        return Waits(request, was_asked_before=not is_new)

    # Check again

    def _check_again_and_run(
        self, request: RequestState, checked: Arguments | None
    ) -> Flow[StepResult]:
        record = self._record
        yield from self._hear(request)  # an answer that contradicts the decision stops the run
        if request.started:  # a plan that was held or halted between two steps
            return (yield from self._take_plan_on(request))
        for decider in self._deciders.taking_part():
            yield from decider.after_approval(request)
        try:
            data = self._data(request)
        except ValidationError as error:
            problems = BadArguments((each["loc"], each["msg"]) for each in error.errors())
            return self._reopen(request, f"The data is not valid: {problems}")

        if (yield from self._wait_for_other_calls(request)):
            checked = None
            if record.is_new(request):  # then `when` and the deciders are asked anew too
                record.unstage()
                return GoOn()

        is_edit = request.decision["type"] == "edit"
        edited: EditedArguments = {}
        try:
            arguments = checked or (yield from self._check_again(request))
            if isinstance(arguments, GoOn):
                return arguments
            if is_edit:
                edited = yield from self._questions.edited(arguments)
        except (Refused, BadArguments) as refusal:
            if is_edit:
                return self._reopen(request, f"The edit was refused: {self._why(refusal)}")
            record.stage(events.refused, request, stage="after", message=self._why(refusal))
            return GoOn()
        record.stage(events.checked, request, **edited)

        if self._call.effect is None:  # `request_approval`: its node goes on by itself
            record.stage(events.released, request)
            return (yield from self._commit_unless_stopped(request, arguments)) or GoOn()
        return (yield from self._run(request, arguments, data))

    def _data(self, request: RequestState) -> object:
        if request.mode not in ("review", "node", "step"):
            return None
        return parsed_data(self._gate, request.decision.get("data"))

    def _reopen(self, request: RequestState, problem: str) -> GoOn:
        self._record.stage(events.reopened, request, problem=visible(plain_words(problem)))
        return GoOn()

    def _wait_for_other_calls(self, request: RequestState) -> Flow[bool]:
        """True if another call's effect may have come after this one's first check."""
        if self._call.effect is None or not self._way.starts_effects:
            return False
        return (yield from self._exclusion.enter(request))

    def _check_again(self, request: RequestState) -> Flow[Arguments | GoOn]:
        """The arguments to run with. If the question has changed, a new request replaces it."""
        if self._refusal:
            raise Refused(self._refusal)
        problem = None
        try:
            arguments = self._approved_arguments(request)
        except Changed as changed:
            arguments = changed.now
            problem = changed.problem
        yield from self._questions.validate(arguments)
        problem = yield from self._questions.why_ask_again(request, arguments, problem)
        for decider in self._deciders.taking_part():
            problem = problem or (yield from decider.objection(request, arguments))
        if not problem and request.decision["type"] == "edit":
            policy = yield from self._questions.policy(arguments)
            if not voting.edit_stands(request, policy):
                editor = request.decided.get("by") if request.decided else None
                who = f" by {visible(editor)}" if editor else ""
                problem = f"The arguments were edited{who}, so earlier approvals do not count."
        if problem and request.mode == "step":  # its plan has begun, and nobody is asked again
            raise Refused(problem)
        if problem:
            return (yield from self._replace(request, arguments, problem))
        return arguments

    def _approved_arguments(self, request: RequestState) -> Arguments:
        decision = request.decision
        if decision["type"] == "edit":
            return self.context.binder.after_edit(request.asked, decision["edited_action"]["args"])
        return self._recorded_arguments(request)

    def _recorded_arguments(self, request: RequestState) -> Arguments:
        return self.context.binder.as_recorded(request.final, edited=replies.was_edited(request))

    def _replace(self, request: RequestState, arguments: Arguments, problem: str) -> Flow[GoOn]:
        asked = request.asked
        is_edit = request.decision["type"] == "edit"
        fields: RequestFields = {
            "replaces": request.id,
            "problem": problem,
            "edit_of": request.id if is_edit else asked.get("edit_of"),
            "original_args": request.original_args,
            "revises": asked.get("revises"),
            "feedback": asked.get("feedback"),
            # The new request waits in the same way, and has the same requesters.
            "batched": asked.get("batched"),
            "background": asked.get("background"),
            **same_requesters(asked),
        }
        mode = "review" if request.mode in ("automatic", "once") else request.mode
        new = yield from self._new_request(mode, arguments, fields)
        self._record.stage(events.cancelled, request, reason=problem, replaced_by=new["request_id"])
        self._record.state.extend([new])
        return GoOn()

    # Claim and run

    def _run(
        self, request: RequestState, arguments: Arguments, data: object, scope: Scope | None = None
    ) -> Flow[StepResult]:
        record = self._record
        if instead := (yield from self._way.before_effect(request, arguments)):
            return instead
        if self._task.run.in_flight.closed:  # an async ToolNode has left this call behind
            yield from record.commit()
            return Waits(request)
        yield from self._questions.learn_secrets(arguments)
        if not request.waiting_inside:
            for decider in self._deciders.taking_part():
                yield from decider.require_standing(request)
        scope = scope or self._scope(request)

        # Only one run can append `started`. That append is the claim.
        claim = new_claim(record, request, self.context.reconciler.fingerprint)
        if held := (yield from self._commit_unless_stopped(request, arguments)):
            return held

        own = (decider.carry_out(request, claim) for decider in self._deciders.taking_part())
        attempt = Attempt(self.context, request, scope, claim)
        effect = self._exclusion.during(next(filter(None, own), attempt.run(arguments, data)))
        if self._call.in_thread:
            effect = shielded(effect)
        return (yield from effect)

    def _scope(self, request: RequestState) -> Scope:
        return Scope(self._task, self._record.call, request.paused, request.events)

    def _commit_unless_stopped(
        self, request: RequestState, arguments: Arguments
    ) -> Flow[Waits | None]:
        record = self._record
        try:
            yield from record.commit()
        except Stopped:
            if record.is_new(request):
                yield from self._way.mark(request.asked, arguments)
            description = request.checked.get("description") if request.checked else None
            record.unstage("checked", "started", "released")
            held = record.state.find(request.id)
            assert held
            if not held.held:
                record.stage(events.held, held, description=description)
            yield from record.commit()
            return Waits(held, STOPPED)
        return None

    # An effect that has started before

    def _meet_claim(self, request: RequestState) -> Flow[StepResult]:
        assert request.started
        if request.waiting_inside:
            scope = self._scope(request)
            if not (yield from scope.collect_answers()):
                raise self._task.show(scope.interrupts)
            yield from self._wait_for_other_calls(request)
            arguments = self._recorded_arguments(request)
            return (yield from self._run(request, arguments, self._data(request), scope))
        if not (yield from heartbeat.is_dead(self._record, request.started)):
            raise concurrent_runs.in_other_hands(request)
        self._record.stage(events.unknown, request, claim=request.started["claim"])
        return GoOn()

    def _reconcile(self, request: RequestState) -> Flow[GoOn]:
        if request.status == "pending":  # a person's answer to "Did this happen?" comes first
            yield from self._hear(request)
        yield from self.context.reconciler.settle()
        return GoOn()

    def _recover(self, request: RequestState) -> Flow[StepResult]:
        record = self._record
        if request.is_plan and request.status == "unknown":
            return (yield from self._take_plan_on(request))
        if arguments := (yield from self._arguments_to_try_again(request)):
            record.stage(events.checked, request, **_kept_edit(request))
            return (yield from self._run(request, arguments, self._data(request)))
        if request.status == "failed":
            return (yield from self._end(request))
        checkpoint = self._task.run.checkpoint_id
        record.state.extend([outcome_request(request, _clock.new_id(), record.now(), checkpoint)])
        return GoOn()

    def _take_plan_on(self, request: RequestState) -> Flow[StepResult]:
        """Its steps have their own records and checks. Its own rules were for before the first."""
        yield from self._wait_for_other_calls(request)
        try:
            arguments = self._recorded_arguments(request)
        except (BadArguments, Changed):
            arguments = Arguments({}, {}, {"args": request.asked["args"]}, {})
        self._record.stage(events.checked, request)
        return (yield from self._run(request, arguments, None))

    def _arguments_to_try_again(self, request: RequestState) -> Flow[Arguments | None]:
        """None unless the effect is idempotent, and all that was approved still holds."""
        if not self._gate.idempotent or self._deciders.has_lapsed:
            return None
        yield from self._wait_for_other_calls(request)
        try:
            arguments = self._recorded_arguments(request)
            yield from self._questions.validate(arguments)
            changed = yield from self._questions.changed_pins(request, arguments)
        except (Refused, BadArguments, Changed):
            return None  # perhaps because the first attempt did take effect
        return None if changed else arguments

    # The end

    def _end(self, request: RequestState) -> Flow[Ended]:
        yield from self._record.commit()
        return Ended(request)


def _kept_edit(request: RequestState) -> EditedArguments:
    final = request.final
    if final is request.asked:
        return {}
    return {
        "args": final["args"],
        "parsed_args": final.get("parsed_args"),
        "defaulted": final.get("defaulted"),
        "key": final.get("key"),
        "description": request.final_description,
        "details": final.get("details"),
        "preview": final.get("preview"),
        "pins": final.get("pins"),
    }

"""Grants as a decider. The thread's own are asked first, and then the inbox's."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

from pydantic import ValidationError

from ..._caching import cached_property
from ..._flow import Flow
from ..._gate.answers import Answers
from ..._gate.deciders import Approves, Decider, Refers
from ..._gate.rules.options import Options
from ..._gate.rules.questions import since_asked
from ..._gate.rules.requester import user_of
from ..._gate.steps import CallContext
from ..._ledger.protocol import INBOX_KEY, ApprovalLapsed
from ..._ledger.record import LostRace
from ..._model.decimals import DETAILS
from ..._model.decisions import remembers
from ..._model.errors import ApprovalError
from ..._model.event_types import RequestFields
from ..._model.state import RequestState
from ..._tools.arguments import Arguments
from ..model.call_values import values_of
from ..model.conditions import fits
from ..model.granting import Ask, Use, granted_by, sample_words
from ..model.risk import as_waiting
from .links import look_for_links
from .namesakes import namesake_mark
from .one_at_a_time import OneAtATime
from .protocol import inbox_grants
from .thread_grants import ThreadGrants, has_objection


@dataclass(slots=True)
class _Shared:
    """What the calls of one tool, by one user, share in one step of a graph.

    Attributes:
        caught_up_at: The version of the thread's grants after a call had read all records.
    """

    brings_grant: bool
    taking: OneAtATime = field(default_factory=OneAtATime)
    reading: OneAtATime = field(default_factory=OneAtATime)
    caught_up_at: int | None = None


class GrantDecider(Decider):
    """One call's dealings with grants."""

    def __init__(self, context: CallContext) -> None:
        super().__init__(context)
        self._task = context.task
        self._record = context.record
        self._taken_from: str | None = None
        """The thread's grant from whose budget this call has taken."""

    @classmethod
    def setting(cls, given: object, options: Options) -> bool | list[str]:
        """True, or the roles whose holders may give a grant."""
        roles = [given] if isinstance(given, str) else given
        if given is not True and not _is_list_of_roles(roles):
            raise TypeError(
                f"`grants` of {options.name} must be True, or the roles that may give one, such as "
                f"['head'], not {given!r}. A Grant goes to Approve(remember=) or inbox.grant()."
            )
        if (options.data_schema or {}).get("required"):
            return False  # a grant has no data to give
        return sorted({*roles}) if isinstance(roles, Collection) else True

    @cached_property
    def _thread(self) -> ThreadGrants:
        task = self._task
        attachment = task.context.configurable.get(INBOX_KEY)
        return ThreadGrants(task.run.saver, task.thread_id, attachment)

    @cached_property
    def _shared(self) -> _Shared:
        task = self._task
        answers = task.run.answers.values()
        brings_grant = task.root.kept(remembers, lambda: any(map(remembers, answers)))
        key = (_Shared, self.context.gate, user_of(task))
        return task.context.loop.kept_for_step(key, lambda: _Shared(brings_grant))

    # Asking

    def request_fields(self, arguments: Arguments) -> Flow[RequestFields]:
        takes = cast(bool | list[str] | None, self.context.gate.settings.get("grants"))
        # Only an inbox knows roles, so without one nobody has a role that the option names.
        if not takes or (takes is not True and not self._record.in_inbox):
            return {}
        if self._record.exists:  # a call stays with its tool, also where a worker runs it
            namesake = self._record.state.requests[0].asked.get("namesake")
        else:
            namesake = yield from namesake_mark(self.context.gate, self._task)
        return {"grants": takes, "namesake": namesake}

    def before_showing_again(self, request: RequestState) -> Flow[None]:
        """Have a sample say so if the thread's grant that drew it has ended meanwhile."""
        asked = request.asked
        if not asked.get("sampled_for_thread") or request.problem != asked.get("problem"):
            return
        yield from self._thread.load()
        if self._thread.open_samples(self._task.tool):
            yield from self._shared.reading.run(self._read_all_records_once())
        if state := self._thread.by_id.get(asked.get("sampled_by") or ""):
            has_expired = state.given.is_expired(self._record.now())
            ended = state.ended or ("expired" if has_expired else None)
            request.problem = sample_words(state.given, ended)

    # Deciding

    def decide(self, request: RequestState) -> Flow[Approves | Refers | None]:
        takes_grants = "grants" in self.context.gate.settings and request.asked.get("grants")
        if not takes_grants or "sampled_by" in request.asked:
            return None
        is_new = self._record.is_new(request)
        said = yield from self._ask(request if is_new else as_waiting(request), is_new=is_new)
        if not isinstance(said, Use):
            return _referral(said) if said else None
        if said.given.for_thread:
            self._taken_from = said.given.id
        # Whoever revokes a thread's grant must find the calls that it has approved.
        approval = said.event(request.id, self._record.now())
        return Approves(approval, must_be_stored=said.given.for_thread)

    def _ask(self, request: RequestState, *, is_new: bool) -> Flow[Use | Ask | None]:
        record = self._record
        thread = self._thread
        said = yield from self._shared.taking.run(self._load_and_take(request))
        if is_new and record.in_inbox and not _is_final(said):
            inbox = inbox_grants(self._task.context.configurable[INBOX_KEY])
            said = (yield from inbox.offer(record.call, request)) or said
        may_lag = record.in_inbox or not is_new or self._shared.brings_grant
        if may_lag and not _is_final(said):
            known = len(thread.by_id)
            yield from self._catch_up()
            if len(thread.by_id) > known:
                said = (yield from self._shared.taking.run(self._load_and_take(request))) or said
        return said

    def _load_and_take(self, request: RequestState) -> Flow[Use | Ask | None]:
        yield from self._load()
        return (yield from self._thread.take(self._record.call, request))

    def _load(self) -> Flow[None]:
        yield from self._thread.load()
        if self._thread.open_samples(self._task.tool):
            yield from self._catch_up()

    def _catch_up(self) -> Flow[None]:
        """An inbox takes decisions at any time, so each call asks it.

        Any other decision comes with a run, whose gate enters it. One reading in a step finds
        those that a crash has kept out, and those that this run has yet to come to.
        """
        task = self._task
        record = self._record
        has_seen_all = yield from self._thread.catch_up_with_inbox(task.tool, but_for=record.call)
        if not (has_seen_all and record.in_inbox) or task.run.answers:
            yield from self._shared.reading.run(self._read_all_records_once())

    def _read_all_records_once(self) -> Flow[None]:
        shared = self._shared
        if shared.caught_up_at is None:
            yield from self._read_all_records()
            shared.caught_up_at = self._thread.version
        elif self._thread.version < shared.caught_up_at:
            yield from self._thread.load()

    def _read_all_records(self) -> Flow[None]:
        """Also with the answers that this run brings for other calls, whose gates may be later."""
        task = self._task
        others = [r for r in (yield from self._thread.records()) if r.call != self._record.call]
        for other in others:
            request = other.state.current
            # No gate will take the answer to a request that waits on another branch.
            is_here = request.id in task.run.answers and task.run.found_waiting(request.id)
            is_answered = request.status == "pending" and is_here
            may_answer = other.state.requests[0].asked.get("runs_as") == user_of(task)
            if is_answered and may_answer and request.name == task.tool:
                with suppress(ValidationError, ApprovalError):  # its own gate reports that
                    Answers(self.context.gate, task, other).apply(
                        request, task.run.answers[request.id]
                    )
                if request.decided and "remember" in request.decision:
                    task.run.recorded_for_others.add(request.id)
                    with suppress(LostRace):  # an approval that is not on record gives no grant
                        yield from other.commit()
        yield from self._thread.catch_up(others)

    def after_approval(self, request: RequestState) -> Flow[None]:
        """Give the thread the grant that came with the approval, if one did."""
        yield from self._enter_objection()
        if not (request.decided and "remember" in request.decision):
            return
        yield from self._record.commit()  # an approval that loses a race gives none
        yield from self._thread.load()
        yield from self._thread.give(request, request.decided)

    def _enter_objection(self) -> Flow[None]:
        """If a person has objected to this call, suspend any grant that drew it as a sample."""
        if has_objection(self._record.state):
            yield from self._thread.load()
            yield from self._thread.close_samples(self._record)

    # Before the effect

    def objection(self, request: RequestState, arguments: Arguments) -> Flow[str | None]:
        """A person knows that details age while a call waits. A grant has only its conditions."""
        conditions = request.decided.get("relies_on") if request.decided else None
        if not conditions:
            return None
        questions = self.context.questions
        details, _ = yield from questions.facts(arguments)
        decimals = frozenset(questions.decimals(arguments))
        now = replace(values_of(request.asked), details=details, decimals=decimals)
        unfit = [path for path, each in conditions.items() if not fits(path, each, now)]
        labels = [path.removeprefix(DETAILS) for path in unfit]
        labels += [f"where {path} leads" for path in (yield from look_for_links(conditions, now))]
        changed = since_asked(labels)
        return changed and f"{changed} The grant's approval does not cover that."

    def require_standing(self, request: RequestState) -> Flow[None]:
        """For a thread's grant. An inbox checks its own, as it appends the claim."""
        id = granted_by(request)
        if not (id and request.decided and request.decided.get("for_thread")):
            return
        yield from self._load()
        if (state := self._thread.by_id.get(id)) is None:
            raise ApprovalLapsed("The grant that approved this call was deleted with its thread.")
        yield from self._thread.check_author(state)
        if state.ended:
            raise ApprovalLapsed(state.why_ended)
        if not set(request.decided.get("roles", ())) <= set(state.given.roles):
            raise ApprovalLapsed(f"The author of grant {state.given.label} has lost a role.")
        if state.given.is_expired(self._record.now()):
            raise ApprovalLapsed(f"Grant {state.given.label} expired before the effect started.")

    def after_end(self) -> Flow[None]:
        """Give back what the call took from a budget, if that approval has lost a race."""
        yield from self._enter_objection()
        id = self._taken_from
        self._taken_from = None
        if id and not any(each.get("grant") == id for each in self._record.state.events):
            yield from self._thread.give_back(id, self._record.call)


def _is_list_of_roles(given: object) -> bool:
    if not isinstance(given, Collection) or isinstance(given, Mapping):
        return False
    return bool(given) and all(isinstance(each, str) and each.strip() for each in given)


def _referral(said: Ask) -> Refers:
    if not said.is_sample:
        return Refers(said.why, {"over_budget": said.given.id})
    fields: RequestFields = {"sampled_by": said.given.id}
    if said.given.for_thread:
        fields["sampled_for_thread"] = True
    return Refers(said.why, fields)


def _is_final(said: Use | Ask | None) -> bool:
    return isinstance(said, Use) or (said is not None and said.is_sample)

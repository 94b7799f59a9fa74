"""The seam for deciders. A decider approves a request in a person's place, as a grant does.

It is asked before a person is, and asked again just before the effect starts.
"""

import logging
from dataclasses import dataclass, field

from .. import _features
from .._flow import Flow, at_once
from .._ledger.protocol import ApprovalLapsed
from .._model import events
from .._model.event_types import Decided, Requested, RequestFields, moves
from .._model.permissions import could_approve_alone, is_plain_question
from .._model.state import RequestState
from .._tools.arguments import Arguments
from .rules.options import GatePart
from .steps import CallContext, StepResult

logger = logging.getLogger("langgraph_approvals")

_MAX_LAPSES = 20
"""How often a call may lose its approval in a race, as for a budget, before a person is asked."""


@dataclass(frozen=True, slots=True)
class Approves:
    """The decider approves.

    Attributes:
        event: The approval, as from `events.approved_automatically`.
        must_be_stored: Whether to commit it now. Otherwise it is stored with the claim.
    """

    event: Decided
    must_be_stored: bool = False


@dataclass(frozen=True, slots=True)
class Refers:
    """The decider passes the request to a person, with a reason.

    No other decider is asked. A new request stays with people from then on.

    Attributes:
        why: A sentence for the reviewer.
        fields: What a new request records of that.
    """

    why: str
    fields: RequestFields = field(default_factory=RequestFields)


class Decider(GatePart):
    """One is made for each call that comes to the gate. Override `decide`, and what else you need.

    It takes part while the tool has its option. If it must also see its approvals after a deploy
    has taken that option away, give `RequestFields` a field of the option's name, and set that in
    `request_fields`.
    """

    approves_calls = True

    def __init__(self, context: CallContext) -> None:
        self.context = context

    def on_arrival(self) -> Flow[None]:
        """The call has come to the gate, and nothing has been read or checked yet."""
        return at_once(None)

    def request_fields(self, arguments: Arguments) -> Flow[RequestFields]:
        """What to add to a new request that needs a decision. It may raise Refused."""
        return at_once(RequestFields())

    def complete(self, asked: Requested) -> Flow[None]:
        """That request has been put together, and is not stored yet. It can be changed."""
        return at_once(None)

    def decide(self, request: RequestState) -> Flow[Approves | Refers | None]:
        """The decider's word on a request that no person has begun to answer, if it has one."""
        return at_once(None)

    def before_asking(self, request: RequestState) -> None:
        """The request, new or not, goes to a person."""

    def before_showing_again(self, request: RequestState) -> Flow[None]:
        """A request still waits for a person. Its `problem` may be brought up to date."""
        return at_once(None)

    def after_approval(self, request: RequestState) -> Flow[None]:
        """Anybody has approved the request, and its second check comes next."""
        return at_once(None)

    def objection(self, request: RequestState, arguments: Arguments) -> Flow[str | None]:
        """How the call has changed while it waited. A new request then asks a person.

        This is part of the second check, which a call that was approved at once does not get. To
        be asked before every effect, override `require_standing`.
        """
        return at_once(None)

    def require_standing(self, request: RequestState) -> Flow[None]:
        """Just before the claim. Raise ApprovalLapsed to take back an approval of your own.

        The deciders are then asked again, and a person if none of them approves.
        """
        return at_once(None)

    def carry_out(self, request: RequestState, claim: str) -> Flow[StepResult] | None:
        """What runs under the claim in place of the tool's body, and records the outcome."""
        return None

    def after_end(self) -> Flow[None]:
        """The call has ended on record, and not by an effect of this run."""
        return at_once(None)

    def close(self) -> None:
        """The call has gone as far as it can in this run, for whatever reason."""


class Deciders:
    """All that take part in one call.

    Attributes:
        has_lapsed: Whether an approval that is on record has turned out not to stand.
    """

    def __init__(self, context: CallContext) -> None:
        self.has_lapsed = False
        self._context = context
        self._made: dict[str, Decider] = {}
        self._lapses = 0
        self._has_handed_on = False

    def taking_part(self) -> list[Decider]:
        """Those that the tool's options name, or the call's requests."""
        context = self._context
        named = set(context.gate.settings)
        for request in context.record.state.requests:
            named.update(filter(request.asked.get, _features.FEATURES))
        for option in _features.FEATURES:
            if option in named and option not in self._made:
                part = _features.gate_part(option)
                if issubclass(part, Decider):
                    self._made[option] = part(context)
        return list(self._made.values())

    def approve(self, request: RequestState) -> Flow[bool]:
        """Have one of them approve a request that waits. False if a person has to."""
        deciders = self.taking_part()
        if not deciders or self._lapses >= _MAX_LAPSES or not _is_untouched(request):
            return False
        for decider in deciders:
            word = yield from decider.decide(request)
            if isinstance(word, Refers):
                self._refer(request, word)
                return False
            if word and self._is_allowed(request, word.event):
                yield from self._stage(request, word)
                return True
        return False

    def _refer(self, request: RequestState, word: Refers) -> None:
        request.problem = word.why
        if self._context.record.is_new(request):
            request.asked.update(word.fields)  # type: ignore[typeddict-item]
            request.asked["problem"] = word.why

    def _is_allowed(self, request: RequestState, approval: Decided) -> bool:
        """A decider is no way round the request's policy."""
        now = self._context.record.now()
        if could_approve_alone(request, approval.get("by"), approval.get("roles", ()), now):
            return True
        logger.info("The policy of %s takes no approval from this decider.", request.name)
        return False

    def _stage(self, request: RequestState, word: Approves) -> Flow[None]:
        record = self._context.record
        if record.is_new(request):
            self._context.questions.note_unseen(request)
        record.state.extend([word.event])
        if word.must_be_stored:
            yield from record.commit()

    def take_back(self, lapse: ApprovalLapsed) -> None:
        """Drop what rested on the approval. A request that is on record waits again."""
        record = self._context.record
        record.unstage()
        self._lapses += 1
        if not record.exists:
            return
        self.has_lapsed = True
        request = record.state.current
        if request.status == "approved":
            record.stage(events.reopened, request, problem=str(lapse))

    def is_handed_on(self, request: RequestState) -> bool:
        """Whether a decider had approved it, and this run is the first to put it to a person."""
        if self._has_handed_on:
            return False
        self._has_handed_on = True
        if self.has_lapsed:
            return True
        last_two = [each for each in request.events if moves(each)][-2:]
        was_taken_back = "automatic" in last_two[0] and last_two[-1]["type"] == "reopened"
        return was_taken_back and not self._context.task.run.found_waiting(request.id)


def _is_untouched(request: RequestState) -> bool:
    """Whether it is a plain question that no person has begun to answer."""
    automatic = sum(each["type"] == "decided" and "automatic" in each for each in request.events)
    reopened = sum(each["type"] == "reopened" for each in request.events)
    return is_plain_question(request.asked) and not request.votes and reopened <= automatic

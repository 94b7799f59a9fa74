"""A rehearsal: a call's way through its wrappers and the gate, as far as the claim.

It checks, asks, hears and checks again, while the rest of the message is undecided. The call's own
turn then does the rest.
"""

from contextlib import suppress
from enum import Enum, auto
from typing import NoReturn, Self, TypeAlias

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt, is_invalid_resume
from pydantic import ValidationError

from .._flow import Flow, at_once
from .._gate.call_flow import CallFlow
from .._gate.entrance import OWN_ENTRANCE, as_stop, identify_and_advance
from .._gate.recovery.failures import FromEffect
from .._gate.resuming.meeting import meet_gate
from .._gate.rules.options import Gate
from .._gate.steps import CallContext, Returns, Waits
from .._gate.waiting import WayOfWaiting, way_of
from .._langgraph.stops import in_a_gate
from .._langgraph.task import Task
from .._model.event_types import Requested
from .._model.interrupts import request_value
from .._model.json_types import JsonObject
from .._model.state import RequestState
from .._tools.arguments import Arguments
from .._tools.call import Call


class Rehearsed(GraphInterrupt):
    """Ends a call's rehearsal. Middleware passes it on, as it does a pause."""


class NoReview(Enum):
    """Why a call that was rehearsed is no part of the batch's question."""

    UNGATED = auto()
    """It came to a tool that has no gate."""
    WAITS_OTHERWISE = auto()
    """It has a way of waiting of its own, and is sent when its turn comes."""


Finding: TypeAlias = "CallReview | NoReview | Exception"


class Rehearsal:
    """One call's. It goes into the call's `configurable`, as its `OwnEntrance`.

    Args:
        scratchpad: The real task's, in which a bare answer is spent.

    Attributes:
        finding: What the call has met first. None if a wrapper has answered it by itself.
    """

    def __init__(self, scratchpad: object) -> None:
        self._scratchpad = scratchpad
        self.finding: Finding | None = None

    @classmethod
    def of(cls, config: RunnableConfig) -> Self | None:
        found = config.get("configurable", {}).get(OWN_ENTRANCE)
        return found if isinstance(found, cls) else None

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def enter(self, gate: Gate, call: Call) -> Flow[NoReturn]:
        """Nothing, not even an error, is the wrappers' to handle."""
        try:
            task = Task(call.name, call.config, call.host)
            task.context.scratchpad = self._scratchpad
            meet_gate(task.context)
            with in_a_gate():
                yield from identify_and_advance(gate, call, task, self._review)
        except Exception as error:
            self.note(as_stop(call, error))
        raise Rehearsed

    def note(self, finding: Finding) -> None:
        if self.finding is None:
            self.finding = finding

    def _review(self, context: CallContext) -> Flow[None]:
        if way_of(context) is not WayOfWaiting:
            self.note(NoReview.WAITS_OTHERWISE)
            return
        review = CallReview(context)
        yield from review.advance()
        self.note(review)


class CallReview(WayOfWaiting):
    """A call that waits as a part of its batch's question.

    Attributes:
        is_new: Whether this run has made its request.
        bad_answer: The error of an answer that came for it by its own id.
    """

    starts_effects = False
    asks_deciders_again = False  # until the batch has read its list, which may hold a rejection

    def __init__(self, context: CallContext) -> None:
        super().__init__(context)
        self._flow = CallFlow(context, self)
        self.record = context.record
        self.answers = self._flow.answers
        self.is_new = False
        self.bad_answer: Exception | None = None

    # For the batch

    def advance(self) -> Flow[None]:
        try:
            with suppress(GraphInterrupt, FromEffect):
                yield from self._flow.advance()
        except ValidationError as error:
            if not is_invalid_resume(error):
                raise
            self.bad_answer = error

    @property
    def waiting(self) -> RequestState | None:
        """The request that needs a person."""
        if self.record.exists and self.record.state.current.status == "pending":
            return self.record.state.current
        return None

    def value(self, problem: str | None = None) -> JsonObject:
        request = self.record.state.current
        problem = problem and " ".join(filter(None, [request.problem, problem]))
        return request_value(request, self.context.gate.decision_schema(request.asked), problem)

    # For the flow

    def in_place_of_step(self) -> Flow[Returns | None]:
        if not self.record.exists:
            return at_once(None)
        request = self.record.state.current
        is_automatic = request.mode in ("automatic", "once") and request.status == "approved"
        if is_automatic and self.record.is_new(request):
            self.record.unstage()  # it needs nobody, and `when` is asked again when its turn comes
            return at_once(Returns(None))
        if request.status == "running" and request.waiting_inside:
            return at_once(Returns(None))
        return at_once(None)

    def mark(self, asked: Requested, arguments: Arguments) -> Flow[None]:
        asked["batched"] = True
        return at_once(None)

    def wait(self, waits: Waits) -> Flow[None]:
        self.is_new = not waits.was_asked_before
        return at_once(None)

    def before_effect(self, request: RequestState, arguments: Arguments) -> Flow[Returns]:
        self.record.unstage("checked")
        yield from self.record.commit()
        return Returns(None)

    def result(self, request: RequestState) -> None:
        """The call's own turn gives it."""

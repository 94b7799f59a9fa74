"""The seam for ways of waiting: what a call does where it needs a person.

The kernel's way is to pause the thread. A background call gives the model a receipt instead, and a
batch rehearses its calls, to ask one question about them all.
"""

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from .. import _features
from .._flow import Flow, at_once
from .._langgraph.task import Task
from .._ledger.protocol import INBOX_KEY
from .._ledger.record import thread_records
from .._model.event_types import Requested
from .._model.interrupts import request_value
from .._model.state import CallState, RequestState
from .._tools.arguments import Arguments
from .own_pause import cannot_wait
from .recorded_result import recorded_result
from .rules.options import GatePart
from .steps import CallContext, LastStep, Waits


class WayOfWaiting(GatePart):
    """One is made for each call that comes to the gate. This base class pauses the thread.

    Attributes:
        starts_effects: If not, the call need not wait for the thread's other calls of its tool.
        is_in_its_thread: If not, the call cannot have come from a rerun of its turn.
        asks_deciders_again: Whether they are asked about a request that an earlier run has made.
    """

    starts_effects = True
    is_in_its_thread = True
    asks_deciders_again = True

    def __init__(self, context: CallContext) -> None:
        self.context = context

    @classmethod
    def takes(cls, context: CallContext) -> bool:
        """Whether a new call of a tool that has this way's option can wait in this way."""
        return True

    @classmethod
    def answer_at_close(cls, call: CallState, tool_call_id: str) -> ToolMessage | None:
        """What a closed turn tells the model of the call, if not how it has ended."""
        return None

    def in_place_of_step(self) -> Flow[LastStep | None]:
        """Before each step. With a result, the call's way through the gate ends here."""
        return at_once(None)

    def mark(self, asked: Requested, arguments: Arguments) -> Flow[None]:
        """A call's first request may have to wait, and is about to be stored. It can be changed."""
        return at_once(None)

    def can_wait(self) -> bool:
        """If not, a new request is not stored, and `wait` has to fail the code that called."""
        return not cannot_wait(self.context.task)

    def wait(self, waits: Waits) -> Flow[object]:
        """Raise, or return what the caller gets in place of a result."""
        problem = waits.problem
        if waits.was_asked_before:
            problem = yield from _stray_answer(self.context.task, waits.request)
        raise pause(self.context, waits.request, problem)

    def before_effect(self, request: RequestState, arguments: Arguments) -> Flow[LastStep | None]:
        """The call has passed its last check. With a result, the effect does not start."""
        return at_once(None)

    def result(self, request: RequestState) -> object:
        """What the caller gets for a call whose end is on record."""
        return recorded_result(self.context, request)

    def close(self) -> None:
        """The call is leaving the gate, for whatever reason."""


def way_of(context: CallContext) -> type[WayOfWaiting]:
    """A call keeps the way of its first request, whatever a deploy has done to the options."""
    if context.record.exists:
        return way_on_record(context.record.state)
    for option in context.gate.settings:
        part = _features.gate_part(option)
        if issubclass(part, WayOfWaiting) and part.takes(context):
            return part  # type: ignore[no-any-return]
    return WayOfWaiting


def way_on_record(call: CallState) -> type[WayOfWaiting]:
    for option in _features.FEATURES:
        if call.requests[0].asked.get(option):
            part = _features.gate_part(option)
            if issubclass(part, WayOfWaiting):
                return part  # type: ignore[no-any-return]
    return WayOfWaiting


def pause(
    context: CallContext, request: RequestState, problem: str | None = None
) -> GraphInterrupt:
    """Add the request to what the task shows when it stops, and give the exception for that."""
    schema = context.gate.decision_schema(request.asked)
    value = request_value(request, schema, problem)
    return context.task.show([Interrupt(value, request.id, response_schema=schema)])


def unknown_answer_id(task: Task) -> Flow[str | None]:
    """An id under which this run has brought an answer, and which the thread has never had."""
    ids = set(task.run.stray_answers())
    if not ids:
        return None
    attachment = task.context.configurable.get(INBOX_KEY)
    for record in (yield from thread_records(task.saver, task.thread_id, attachment)):
        ids.difference_update(each.id for each in record.state.requests)
    return min(ids, default=None)


def _stray_answer(task: Task, request: RequestState) -> Flow[str | None]:
    if request.id in task.run.answers:
        return None
    unknown = yield from unknown_answer_id(task)
    if unknown is None:
        return None
    words = (
        f"An answer came for {unknown}, which is no request of this thread, and decided nothing. "
        f"This request's id is {request.id}."
    )
    return " ".join(filter(None, [request.problem, words]))

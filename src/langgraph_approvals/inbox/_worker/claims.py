"""Effects that have started, as a worker sees them from outside their run."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime

from ... import _clock
from ..._flow import adrive
from ..._gate.recovery.reconcile import can_be_asked, verdict_on
from ..._model import events
from ..._model.event_types import Event
from ..._model.outcome_question import outcome_request
from ..._model.plans import step_request_id
from ..._model.state import CallState, fold
from .._store import reading
from .._store.projections import is_abandoned, is_claimed
from .._store.reading import StoredCall
from .._store.store import Store

WaitFor = Callable[[Awaitable[list[Event]]], list[Event]]

_PLAN_LEFT = "Its run stopped half way, and its thread has gone on without it."


def is_in_effect(call: StoredCall) -> bool:
    """Whether some run is in the call's effect, and shows signs of life."""
    return is_claimed(call.state.current) and call.silence < _clock.LEASE


def has_died(call: StoredCall) -> bool:
    """Whether the effect was cut off, and no run is going to ask what became of it."""
    request = call.state.current
    return (is_claimed(request) or is_abandoned(request)) and call.silence >= _clock.LEASE


def ask_what_happened(call: CallState, now: datetime) -> list[Event]:
    """What the gate would add for a dead claim, where no run will enter the call again."""
    effect = call.current
    assert effect.started
    new: list[Event] = []
    if effect.status != "unknown":
        new.append(events.unknown(effect.id, now, claim=effect.started["claim"]))
    if effect.is_plan:  # each of its steps says for itself what happened
        new.append(events.cancelled(effect.id, now, reason=_PLAN_LEFT))
    elif not effect.plan_id:
        new.append(outcome_request(effect, _clock.new_id(), now, None))
    return new


def reconciled(
    call: StoredCall,
    closing: Sequence[Event],
    graph: object,
    wait_for: WaitFor,
    now: Callable[[], datetime],
) -> list[Event]:
    """The events that close a call, with the word of its `reconcile` in place of a question."""
    if call.state.effect is None or call.pruned:
        return list(closing)
    facts = [each for each in closing if each["type"] != "requested"]
    closed = fold([*call.state.events, *facts])
    verdict = (
        wait_for(adrive(verdict_on(closed, call.id, graph, now))) if can_be_asked(closed) else []
    )
    return [*facts, *verdict] if verdict else list(closing)


def close_steps(store: Store, call: StoredCall, graph: object, wait_for: WaitFor | None) -> None:
    """A step that died with its plan's run has an unknown outcome.

    With `wait_for`, the plan is being closed, and the step's `reconcile` is asked.
    """
    plan = call.state.current
    for index, outcome in plan.live_steps.items():
        if outcome["status"] not in ("running", "unknown"):
            continue
        with store.database.connect() as connection:
            step = reading.call_of(connection, step_request_id(plan.id, index))
        if not (has_died(step) or (wait_for and is_in_effect(step))):
            continue
        new = ask_what_happened(step.state, store.now())
        if wait_for:
            new = reconciled(step, new, graph, wait_for, store.now)
        if new:
            with store.writing() as writer:
                writer.append(step, new)

"""The way into the gate, and how a pause or an error gets out to the host."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, GraphInterrupt, is_invalid_resume

from .._flow import Flow
from .._identity.finder import Finder, by_name
from .._identity.name import name_call
from .._langgraph.step_notes import GatedCall
from .._langgraph.stops import halt, in_a_gate
from .._langgraph.task import Task
from .._langgraph.toolnode import Postponed
from .._langgraph.versions import require_working_langgraph
from .._ledger.checkpointer import PlaceTaken
from .._ledger.protocol import INBOX_KEY
from .._ledger.record import Record
from .._model.errors import ApprovalError, NotApproved
from .._model.json_types import JsonObject
from .._model.statuses import Mode
from .._model.values import OftenHashed, jsonable, over_limit
from .._tools.arguments import Binder
from .._tools.call import Call, Entrance
from .._tools.signature import signature_of
from .._tools.wrapper import gated_copy
from .call_flow import CallFlow
from .effect import FROM_GATE
from .gate_search import register
from .own_pause import note_inner_call
from .recovery.failures import FromEffect
from .resuming.meeting import meet_gate, paused_in_code, stop_of_node
from .resuming.stopped_step import StoppedStep, note_gated
from .resuming.task_calls import TaskCalls, running
from .rules.options import ApprovalOptions, Gate
from .rules.questions import require_inbox
from .steps import CallContext
from .stored_result import load_unmasked
from .waiting import way_of

_ABOUT_A_REQUEST = "_approvals_about_a_request"
"""On an error that the gate has met at a call that a reviewer was asked about."""

OWN_ENTRANCE = "__approvals_own_entrance"
KNOWN_CALL = "__approvals_known_call"


class OwnEntrance(Protocol):
    """In `configurable`, from a node that tries its calls out: it stands in for the gate."""

    def enter(self, gate: Gate, call: Call) -> Flow[object]: ...


class KnownCall(Protocol):
    """In `configurable`, from a worker that runs one call on record, which needs no finding."""

    def advance(self, gate: Gate, call: Call, task: Task, binder: Binder) -> Flow[object]: ...


def entrance(tool: BaseTool, options: ApprovalOptions, mode: Mode = "review") -> Entrance:
    gate = Gate(tool.name, signature_of(tool), options, mode)
    register(gate)
    return Entrance(gate.signature, partial(through_gate, gate), gate.hidden)


def _plainly_gated(tool: BaseTool) -> BaseTool:
    return gated_copy(tool, partial(entrance, options={}))


def through_gate(gate: Gate, call: Call) -> Flow[Any]:
    """The tool's result, a message in its place, or for `request_approval` the ended request."""
    yield from require_working_langgraph(_plainly_gated)
    own_entrance: OwnEntrance | None = call.config.get("configurable", {}).get(OWN_ENTRANCE)
    if own_entrance:
        return (yield from own_entrance.enter(gate, call))
    task = Task(call.name, call.config, call.host)
    host = call.host
    in_flight = task.run.in_flight
    ends_the_task = False
    meet_gate(task.context)
    try:
        with in_flight.passing(task.enclosing_call), in_a_gate():
            result = yield from identify_and_advance(gate, call, task)
    except FromEffect as wrapped:
        stop = wrapped.error
        postpone = bool(host and host.passes_on(stop))
        task.expect_retry()
    except Exception as error:
        stop = as_stop(call, error)
        # Retry middleware would hand a bad answer's error to the model, and use the request up.
        postpone = bool(host and (host.can_postpone or is_invalid_resume(stop)))
        # A handler that went on from here would leave the request behind, with its decision.
        ends_the_task = _ABOUT_A_REQUEST in vars(error) and FROM_GATE in vars(stop)
    else:
        TaskCalls.of(task.context).results.append(result)
        return result
    if not _is_ours(stop) and not (postpone and task.has_no_rival_task):
        yield from in_flight.settle(task.enclosing_call)
    task.stop_reasons.gate_errors.append(stop)
    if postpone:
        task.stop_reasons.postpone(stop)
        assert host
        return Postponed(partial(stop_of_node, host, task.context))
    if isinstance(stop, GraphInterrupt):
        if host is None and task.context.loop.event_loop and not running.get():
            # A `TaskGroup` would cancel the calls beside this one.
            yield from TaskCalls.of(task.context).let_finish(task.context)
        raise paused_in_code(stop, task.context)
    if ends_the_task:
        raise halt(stop, task.context)
    raise stop


def _advance(context: CallContext) -> Flow[object]:
    return CallFlow(context, way_of(context)(context)).advance()


def identify_and_advance(
    gate: Gate, call: Call, task: Task, advance: Callable[[CallContext], Flow[object]] = _advance
) -> Flow[object]:
    """Find the call's record, or a place for a new one, and take the call on from there."""
    configurable = task.context.configurable
    attachment = configurable.get(INBOX_KEY)
    if attachment is None:
        require_inbox(gate, call.name)
    binder, plain, too_big = _read_arguments(gate, call)
    known_call: KnownCall | None = configurable.get(KNOWN_CALL)
    if known_call:
        return (yield from known_call.advance(gate, call, task, binder))

    try:
        name = yield from name_call(task, call.tool_call_id, plain, follows_forks=bool(call.effect))
        if call.effect is not None:
            needs_args = call.tool_call_id is None and gate.knows_its_secrets
            shown = binder.masked(plain) if needs_args else None
            yield from note_gated(task, GatedCall(call.name, call.tool_call_id, shown))
    except Exception as error:  # both can use the checkpointer
        _mark_if_about_a_request(error, call, task, None)
        raise
    if call.effect is None:
        identity = yield from by_name(task, attachment, name)
        note_inner_call(task, identity.record)
        return (yield from _advance(CallContext(gate, call, task, identity, binder, too_big)))

    finder = Finder(task, attachment, name, plain, binder, may_run_unasked=gate.may_run_unasked)
    find = finder.find
    record = None
    while True:
        try:
            identity = yield from find()
            note_inner_call(task, identity.record)
            yield from load_unmasked(identity.record, task.run.saver)
            record = identity.record
            return (yield from advance(CallContext(gate, call, task, identity, binder, too_big)))
        except PlaceTaken:
            find = finder.find_again
        except Exception as error:
            _mark_if_about_a_request(error, call, task, record)
            raise


class _Arguments(NamedTuple):
    binder: Binder
    plain: JsonObject
    """The model's own, as JSON."""
    too_big: str | None
    """The limit that they break. They are then left out, and the call is refused."""


def _read_arguments(gate: Gate, call: Call) -> _Arguments:
    names = gate.signature.injected
    given = {key: value for key, value in call.args.items() if key not in names}
    injected = {key: value for key, value in call.args.items() if key in names}
    if too_big := over_limit(given):
        return _Arguments(Binder(gate, {}, injected, call.tool_call_id), {too_big: None}, too_big)
    try:
        plain = OftenHashed(jsonable(given))
    except ValueError as error:
        raise ApprovalError(
            f"{call.name} did not run: an argument has no JSON form, so a reviewer cannot be "
            "shown it. Pass an id instead, or mark the argument with InjectedToolArg."
        ) from error
    return _Arguments(Binder(gate, given, injected, call.tool_call_id), plain, None)


def _mark_if_about_a_request(
    error: Exception, call: Call, task: Task, record: Record | None
) -> None:
    if call.host is None and _may_have_been_asked(record, task):
        vars(error)[_ABOUT_A_REQUEST] = True


def _may_have_been_asked(record: Record | None, task: Task) -> bool:
    """Without a record, the ledger could not be read, and only the checkpoint can tell."""
    if record is None:
        return StoppedStep.of(task.root).earlier.has_request
    is_stored = record.version > 0
    return is_stored and any(each.mode in ("review", "outcome") for each in record.state.requests)


def as_stop(call: Call, error: Exception) -> Exception:
    """What the host gets for an error that the gate has met."""
    stop = error if _is_ours(error) else _closed(call, error)
    if isinstance(stop, ApprovalError) and not isinstance(stop, NotApproved):
        vars(stop)[FROM_GATE] = True
    return stop


def _is_ours(error: Exception) -> bool:
    return isinstance(error, GraphBubbleUp) or is_invalid_resume(error)


def _closed(call: Call, error: Exception) -> ApprovalError:
    closed = ApprovalError(
        f"{call.name} did not run, because the gate met a {type(error).__name__}. If the "
        "checkpointer or the inbox is down, resume the thread when it is back, with the same "
        "decision if there was one."
    )
    closed.__cause__ = error
    return closed

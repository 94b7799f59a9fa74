"""What a worker does in a gate's place, for a call that no run will enter again."""

import logging
from collections.abc import Sequence

from ..._flow import adrive
from ..._gate import on_decision
from ..._model import events, voting
from ..._model.event_types import Event
from ..._model.state import RequestState, fold
from .._store.reading import StoredCall
from .claims import ask_what_happened, close_steps, has_died, reconciled
from .graphs import Attached, Thread
from .visit import Visit

logger = logging.getLogger("langgraph_approvals")


def close_call(visit: Visit, thread: Thread, call: StoredCall, reason: str) -> None:
    """Cancel the call. If its claim is dead, ask what happened."""
    new: Sequence[Event] = ()
    store, graph = visit.job.store, visit.attached.graph
    # Whether an effect happened is worth knowing, with or without its thread.
    if has_died(call):
        new = ask_what_happened(call.state, store.now())
    elif call.state.current.mode != "outcome":
        new = voting.cancel(call.state, reason, store.now())
    if new:
        close_steps(store, call, graph, thread.wait_for)
    new = reconciled(call, new, graph, thread.wait_for, store.now)
    report_decisions(visit, thread, call, new)
    visit.serve(call)


def report_decisions(
    visit: Visit, thread: Thread, call: StoredCall, closing: Sequence[Event] = ()
) -> None:
    """Append `closing`, and call `on_decision` in place of a gate that the call never met."""
    closed = fold([*call.state.events, *closing]) if closing else call.state
    hook = on_decision.is_awaited(closed) and on_decision.hook_in(visit.attached.graph, closed)
    if not hook:
        visit.append(call, closing)
        return
    due = on_decision.unreported(closed)
    run = _outside_run(visit.attached, thread, call, due[0])
    now = visit.job.store.now()
    visit.append(call, [*closing, *(events.reported(each.id, now) for each in due)])
    for each in due:
        request = visit.calls[call.id].public(each.id)
        thread.wait_for(adrive(on_decision.tell(hook, request, run)))


def _outside_run(
    attached: Attached, thread: Thread, call: StoredCall, request: RequestState
) -> on_decision.OutsideRun:
    try:
        config, context = attached.settings(thread, call, request.id, "")
    except Exception:  # what `attach` looks up may have gone with the thread
        logger.exception("`on_decision` gets no context for request %s.", request.id)
        config, context = {"configurable": {"thread_id": request.asked["thread_id"]}}, None
    state = thread.look().values
    tool_call_id = request.asked.get("tool_call_id")
    return on_decision.OutsideRun(config, tool_call_id, state, context, attached.graph.store)

"""What follows for a run, and for the graphs and tasks around a call, once it meets a gate."""

from collections.abc import Iterable, Iterator
from functools import partial

from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand, is_invalid_resume
from langgraph.pregel import Pregel
from langgraph.types import Interrupt, PregelExecutableTask

from ..._langgraph.context import Loop, RunContext, Write, outside_the_boundary
from ..._langgraph.stops import StopReasons, halt, pause_from_code
from ..._langgraph.toolnode import Host
from ..._langgraph.turn import request_of
from ..._model.errors import ApprovalError
from ..._model.interrupts import requests_in
from ..._wraps import install
from .. import handoff
from ..exchanges import results_in
from .stopped_step import StoppedStep, StoppedTask
from .task_calls import running


def meet_gate(context: RunContext) -> None:
    """Raises ApprovalError if the run has not come through the run boundary."""
    install()
    root = context.root
    if root.use is None:
        raise outside_the_boundary()
    root.kept(meet_gate, root.use.meet_gate)
    StoppedStep.of(root).meet_gate()
    for each in context.upwards():
        for task in tasks_around(each):
            # A cached result would pass one thread's approval on to the next.
            object.__setattr__(task, "cache_key", None)
    _watch_exits_around(context)


def halt_without_gate(error: Exception, context: RunContext) -> BaseException:
    """As `halt`, for a call that meets no gate. No hand-off beside it may hide the error."""
    _watch_exits_around(context)
    return halt(error, context)


def _watch_exits_around(context: RunContext) -> None:
    for each in context.upwards():
        if each.loop.is_nested:
            watch_exit(each.loop)


def watch_exit(subgraph: Loop) -> None:
    """Look at how the subgraph ends: a hand-off must not drop what its other calls came to."""
    subgraph.kept(_on_exit, partial(subgraph.on_exit, partial(_on_exit, subgraph)))


def has_gated_result(writes: Iterable[Write]) -> bool:
    """Whether a task has stored the gate's answer to a call."""
    values = (value if isinstance(value, list) else [value] for _, _, value in writes)
    return any(request_of(result) for each in values for result in results_in(each))


def tasks_around(context: RunContext) -> Iterator[PregelExecutableTask]:
    """The task, and if that is a `@task`, the tasks that have started it."""
    task: PregelExecutableTask | None = context.task
    while task:
        yield task
        task = context.loop.task_above(task)


def _on_exit(loop: Loop, kind: object, error: BaseException | None, traceback: object) -> None:
    """A subgraph ends. A request that waits in it must reach the outermost graph."""
    assert loop.caller
    if isinstance(error, ParentCommand):
        tasks = list(StoppedStep.of(loop.caller.root).tasks.values())
        stopped = [task for task in tasks if task.context.loop is loop and task.is_current]
        if failed := next((task for task in stopped if _has_failed(task)), None):
            raise failed.error  # the hand-off would hide it, and leave its call without a result
        if not (waiting := _requests_of(stopped)):
            error.args = (handoff.with_results(error.args[0], _results(loop, stopped)),)
            return
        # LangGraph lets a hand-off win over a pause. It is made again on the resume.
        raise _on_its_way(GraphInterrupt(waiting), loop.caller)
    if isinstance(error, Exception) and is_invalid_resume(error):
        # A retry or a handler would tell the model of the bad answer, and use the request up.
        raise halt(error, loop.caller)
    is_pause = isinstance(error, GraphInterrupt)
    if error and is_pause and any(requests_in(each.value) for each in error.args[0]):
        assert isinstance(error, GraphInterrupt)
        if (raised := _on_its_way(error, loop.caller)) is not error:
            raise raised


def _on_its_way(pause: GraphInterrupt, caller: RunContext) -> BaseException:
    if isinstance(caller.loop.nodes.get(caller.task.name), Pregel):
        return pause  # the subgraph is the node, so no code stands in between
    return paused_in_code(pause, caller)


def paused_in_code(pause: GraphInterrupt, context: RunContext) -> BaseException:
    """What to raise at other people's code. A tool that swallows it has not finished."""
    if call := running.get():
        call.has_paused = True
    return pause_from_code(pause, context)


def stop_of_node(host: Host, context: RunContext) -> BaseException:
    """What a ToolNode raises, once all of its calls have returned."""
    is_the_task = host.is_all_of(context)
    error = StopReasons.of(context).for_tool_node(context if is_the_task else None)
    if isinstance(error, GraphInterrupt) and not is_the_task:
        return paused_in_code(error, context)
    return error


def _requests_of(stopped: list[StoppedTask]) -> list[Interrupt]:
    pauses = (task.error for task in stopped if isinstance(task.error, GraphInterrupt))
    interrupts = [each for pause in pauses for each in pause.args[0]]
    return interrupts if any(requests_in(each.value) for each in interrupts) else []


def _has_failed(task: StoppedTask) -> bool:
    writes = list(task.context.task.writes)
    has_recovered = any(not channel.startswith("__") for channel, _ in writes)  # on a retry
    is_control = isinstance(task.error, GraphBubbleUp) and not isinstance(task.error, ApprovalError)
    return not is_control and not has_recovered


def _results(loop: Loop, stopped: list[StoppedTask]) -> list[object]:
    """What the calls of the subgraph's last step have given."""
    results = [value for task in list(loop.tasks.values()) for _, value in list(task.writes)]
    for task in stopped:
        results += [*task.calls.results, *(call.result for call in task.calls.ungated)]
    return results

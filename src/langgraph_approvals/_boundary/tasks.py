"""A task's edge, where a `Stop` becomes the exception that LangGraph knows."""

import threading
from collections.abc import AsyncIterator, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt

from .._flow import adrive
from .._gate.resuming.meeting import tasks_around
from .._gate.resuming.stopped_step import FINISHED_IN, StoppedStep, StoppedTask
from .._gate.resuming.task_calls import TaskCalls
from .._langgraph.context import RunContext, memory_of
from .._langgraph.plain_runs import is_in_plain_run
from .._langgraph.run import RESUME
from .._langgraph.stops import Stop, StopReasons, current_edge, unwrapped
from .._model.interrupts import requests_in
from .._wraps import Method

_NO_TASK: Mapping[str, Any] = {}
_PAUSED_BELOW = object()
"""In a task's memory: the interrupts of the `@task`s that it has started."""
_FOR_A_FUTURE = "_approvals_for_a_future"
"""On a `@task`'s pause, which the task that started it gets from a future."""


def invoke(inner: Method) -> Method:
    def invoke(
        task: object, /, input: object, config: RunnableConfig | None = None, **options: Any
    ) -> object:
        where = config.get("configurable", _NO_TASK) if config else _NO_TASK
        token = current_edge.set((where.get("__pregel_task_id"), threading.get_ident()))
        try:
            return inner(task, input, config, **options)
        except BaseException as raised:
            if (error := _ended(where, raised)) is raised:
                raise
            raise error from error.__cause__
        finally:
            current_edge.reset(token)

    return invoke


def ainvoke(inner: Method) -> Method:
    async def ainvoke(
        task: object, /, input: object, config: RunnableConfig | None = None, **options: Any
    ) -> object:
        where = config.get("configurable", _NO_TASK) if config else _NO_TASK
        before = current_edge.get()
        current_edge.set((where.get("__pregel_task_id"), threading.get_ident()))
        try:
            return await inner(task, input, config, **options)
        except BaseException as raised:
            if (error := await _aended(where, raised)) is raised:
                raise
            raise error from error.__cause__
        finally:
            current_edge.set(before)

    return ainvoke


def astream(inner: Method) -> Method:
    async def astream(
        task: object, /, input: object, config: RunnableConfig | None = None, **options: Any
    ) -> AsyncIterator[object]:
        where = config.get("configurable", _NO_TASK) if config else _NO_TASK
        before = current_edge.get()
        current_edge.set((where.get("__pregel_task_id"), threading.get_ident()))
        try:
            async for chunk in inner(task, input, config, **options):
                yield chunk
        except BaseException as raised:
            if (error := await _aended(where, raised)) is raised:
                raise
            raise error from error.__cause__
        finally:
            current_edge.set(before)

    return astream


def do_write(inner: Method) -> Method:
    def do_write(config: RunnableConfig, *args: object, **options: object) -> None:
        where = config.get("configurable", _NO_TASK)
        if memory := _memory_at(where):
            if not is_in_plain_run(where):
                reasons = StopReasons.of(RunContext(where))
                reasons.show(memory.get(_PAUSED_BELOW, ()))
                reasons.raise_if_swallowed()
            memory[FINISHED_IN] = where
        inner(config, *args, **options)

    return do_write


def convert_future_exc(inner: Method) -> Method:
    def convert(error: BaseException) -> object:
        if isinstance(error, GraphInterrupt) and getattr(error, _FOR_A_FUTURE, False):
            return Stop(error)
        return inner(error)

    return convert


def on_error(inner: Method) -> Method:
    def on_error(manager: object, /, error: BaseException, **options: Any) -> object:
        return inner(manager, _as_callbacks_know_it(error), **options)

    return on_error


def aon_error(inner: Method) -> Method:
    async def on_error(manager: object, /, error: BaseException, **options: Any) -> object:
        return await inner(manager, _as_callbacks_know_it(error), **options)

    return on_error


def _as_callbacks_know_it(error: BaseException) -> BaseException:
    return error.error if isinstance(error, Stop) else error


def _memory_at(where: Mapping[str, Any]) -> dict[object, Any] | None:
    """What we keep with the task. It is empty unless the task has made a call."""
    try:
        return memory_of(where["__pregel_scratchpad"])
    except (KeyError, AttributeError):  # no task, or one of a LangGraph that no gate trusts
        return None


def _if_watched(where: Mapping[str, Any]) -> RunContext | None:
    """The task, if it has made a call."""
    return RunContext(where) if _memory_at(where) else None


def _ended(where: Mapping[str, Any], raised: BaseException) -> BaseException:
    """The exception with which the task ends."""
    error = unwrapped(raised)
    if (context := _if_watched(where)) is None or isinstance(error, GeneratorExit):
        return error
    if isinstance(error, Exception):
        error = StopReasons.of(context).final_error(error)
    if isinstance(error, GraphInterrupt) and any(requests_in(each.value) for each in error.args[0]):
        _pause(context, error)
    stopped = StoppedTask(context, context.loop.checkpoint_id, TaskCalls.of(context), error)
    StoppedStep.of(context.root).tasks[context.ns] = stopped
    return error


async def _aended(where: Mapping[str, Any], raised: BaseException) -> BaseException:
    """`gather` leaves the other calls running at a pause."""
    context = _if_watched(where)
    is_pause = isinstance(unwrapped(raised), GraphInterrupt)
    if context and is_pause and StopReasons.of(context).interrupts:
        await adrive(TaskCalls.of(context).let_finish(context))
    return _ended(where, raised)


def _pause(context: RunContext, pause: GraphInterrupt) -> None:
    TaskCalls.of(context).pause = pause
    task, *above = tasks_around(context)
    answers = [write for write in list(task.writes) if write[0] == RESUME]
    task.writes.clear()  # or the run's last values would show what a swallowed pause led to
    task.writes.extend(answers)
    setattr(pause, _FOR_A_FUTURE, bool(above))
    for parent in above[:1]:
        memory = memory_of(parent.config["configurable"]["__pregel_scratchpad"])
        memory.setdefault(_PAUSED_BELOW, []).extend(pause.args[0])

"""Around every call of a tool that has no gate of its own."""

from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool

from .._gate.gate_search import wraps_a_gate
from .._gate.resuming.meeting import halt_without_gate
from .._gate.resuming.stopped_step import StoppedStep, gate_is_gone
from .._gate.resuming.task_calls import TaskCalls, UngatedCall, running
from .._gate.stored_result import as_it_is_now
from .._langgraph.context import RunContext
from .._langgraph.plain_runs import is_in_plain_run
from .._langgraph.stops import IN_A_GATE, Stop, current_edge
from .._model.errors import ApprovalError
from .._tools.by_name import may_be_named, stand_in
from .._tools.wrapper import Gated
from .._wraps import Method


def run(inner: Method) -> Method:
    def run(tool: BaseTool, /, tool_input: Any, *args: Any, **options: Any) -> object:
        call = _in_plain_run(tool, tool_input, options) or _met(tool, tool_input, options)
        if call is None:
            return inner(tool, tool_input, *args, **options)
        if type(call) is not UngatedCall:
            return cast(BaseTool, call).run(tool_input, *args, **options)
        if call.has_ended:
            return as_it_is_now(call.result)
        before = running.get()
        running.set(call)
        try:
            result = inner(tool, tool_input, *args, **options)
            call.result = as_it_is_now(result)
        except BaseException as error:
            call.error = error
            raise
        finally:
            running.set(before)
            call.calls.end(call)
        return result

    return run


def arun(inner: Method) -> Method:
    async def arun(tool: BaseTool, /, tool_input: Any, *args: Any, **options: Any) -> object:
        call = _in_plain_run(tool, tool_input, options) or _met(tool, tool_input, options)
        if call is None:
            return await inner(tool, tool_input, *args, **options)
        if type(call) is not UngatedCall:
            return await cast(BaseTool, call).arun(tool_input, *args, **options)
        if call.has_ended:
            return as_it_is_now(call.result)
        before = running.get()
        running.set(call)
        try:
            result = await inner(tool, tool_input, *args, **options)
            call.result = as_it_is_now(result)
        except BaseException as error:
            call.error = error
            raise
        finally:
            running.set(before)
            call.calls.end(call)
        return result

    return arun


def _in_plain_run(tool: BaseTool, input: object, options: dict[str, Any]) -> UngatedCall | None:
    """The quick way for a model's call in a plain run. It is only noted, in case a gate follows."""
    tool_call_id = options.get("tool_call_id")
    if tool_call_id is None or isinstance(tool, Gated) or running.get() is not None:
        return None
    where = (options.get("config") or {}).get("configurable", {})
    if not is_in_plain_run(where):
        return None
    try:
        scratchpad = where["__pregel_scratchpad"]
        attempt = where["__pregel_runtime"].execution_info.node_attempt
        writes = where["__pregel_send"].__self__
    except (KeyError, AttributeError):
        return None
    calls = TaskCalls.kept_with(scratchpad, attempt)
    call = UngatedCall(calls, tool.name, tool_call_id, input)
    calls.add(call, scratchpad, writes)
    return call


def _met(tool: BaseTool, input: object, options: dict[str, Any]) -> UngatedCall | BaseTool | None:
    """The gated copy that runs in the tool's place, or else the call if it is to be noted."""
    if (context := _task_of(tool, options.get("config"))) is None:
        return None
    if may_be_named(tool.name) and (gated := stand_in(tool, context)):
        return gated
    return _begin(tool, input, options.get("tool_call_id"), context)


def _task_of(tool: BaseTool, config: RunnableConfig | None) -> RunContext | None:
    """None for a gated tool, and outside a graph."""
    if isinstance(tool, Gated):
        return None
    try:
        return RunContext.of(config or {}) or RunContext.of(var_child_runnable_config.get() or {})
    except ApprovalError:  # a LangGraph that we do not know, which matters only to a gate
        if may_be_named(tool.name):
            raise
        return None


def _begin(
    tool: BaseTool, input: object, tool_call_id: str | None, context: RunContext
) -> UngatedCall | None:
    """The call, unless it cannot be one of the model's. It raises what it raised before."""
    if context.loop.checkpointer is None:
        return None
    step, call = context.root.find(StoppedStep), None
    calls, outer = TaskCalls.of(context), running.get()
    is_in_a_tool = outer is not None and outer.calls is calls
    if not is_in_a_tool and (tool_call_id is not None or current_edge.get() is not IN_A_GATE):
        call = calls.begin(context, tool.name, tool_call_id, input)
    if call and calls.pause and calls.fitting(call, context):
        # `gather` has left its coroutine running. The resume makes this call.
        call.has_ended = call.has_paused = True
        raise Stop(calls.pause)
    if step is None or not step.earlier.has_request:
        return call
    if call and step.recall(call, context):
        calls.end(call)
        if call.error:
            raise call.error
        return call
    if step.was_gated(tool.name, tool_call_id, input, context) and not wraps_a_gate(tool):
        if call:
            call.has_ended = call.has_paused = True
        raise halt_without_gate(gate_is_gone(tool.name), context)
    return call

"""A `ToolRuntime` for a call whose tool does not ask for one."""

from collections.abc import Callable
from typing import cast

from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt import ToolNode, ToolRuntime

from .context import RunContext


def tool_runtime(config: RunnableConfig, tool_call_id: str | None) -> object:
    """What ToolNode would inject. In any other node, `state` is that node's input."""
    context = RunContext(config["configurable"])
    runtime, task = context.configurable["__pregel_runtime"], context.task
    state, tools = task.input, []
    if isinstance(node := context.loop.nodes.get(task.name), ToolNode):
        state, tools = node._extract_state(state, config), list(node.tools_by_name.values())
    return cast(Callable[..., object], ToolRuntime)(
        state=state,
        context=runtime.context,
        config=config,
        stream_writer=runtime.stream_writer,
        tool_call_id=tool_call_id,
        store=runtime.store,
        tools=tools,
        execution_info=runtime.execution_info,
        server_info=runtime.server_info,
    )

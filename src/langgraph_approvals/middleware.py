"""The gate by tool name, for tools that you never hold. Needs the package `langchain`."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from langchain_core.messages import RemoveMessage, ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from ._flow import Flow, adrive, drive, running_loop
from ._gate import closing
from ._gate.hooks import nearest
from ._gate.options import ApprovalOptions, check_option_names
from ._ledger.protocol import INBOX_KEY
from ._ledger.record import thread_records
from ._rules.errors import ApprovalError
from ._runtime.run import loop_of
from ._runtime.saver import Saver
from ._runtime.toolnode import tool_names
from ._runtime.turn import latest_turn
from ._tool import requires_approval

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
except ImportError as error:
    raise ImportError(
        "ApprovalMiddleware needs the package langchain, which brings create_agent. Install "
        "that, or wrap your tools with requires_approval."
    ) from error

__all__ = ["ApprovalMiddleware"]


class ApprovalMiddleware(AgentMiddleware[Any, Any]):
    """Gate tools of `create_agent` or `create_deep_agent` by name.

    A new message on a paused thread cancels what waits, as `cancel_pending` does. Put this after
    any middleware that replaces a call's tool. Sub-agents do not inherit it: give each its own.

    Args:
        tools: For each tool's name, `True` or a dict of the options of `requires_approval`.
            A name that the agent has no tool for is an error at its first model call.
    """

    def __init__(self, tools: Mapping[str, bool | ApprovalOptions]) -> None:
        super().__init__()
        if not isinstance(tools, Mapping):
            raise TypeError('Name the tools in a dict: ApprovalMiddleware({"write_file": True}).')
        self._options: dict[str, ApprovalOptions] = {}
        for name, options in tools.items():
            if not isinstance(name, str) or not isinstance(options, bool | Mapping):
                raise TypeError(
                    f"Map a tool's name to True or to options, not {name!r} to {options!r}."
                )
            if options is not False:
                self._options[name] = {} if options is True else options.copy()
                check_option_names(self._options[name])
        self._gated: dict[str, tuple[BaseTool, BaseTool]] = {}

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        """Close the turn that a new message has cut short."""
        return drive(_close_last_turn(state["messages"], is_async=False))

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        """The async form of `before_agent`."""
        return await adrive(_close_last_turn(state["messages"], is_async=True))

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        """Check that every name is a tool."""
        self._check_names(request)
        return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        """The async form of `wrap_model_call`."""
        self._check_names(request)
        return await handler(request)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        """Put the gated tool in the place of the original."""
        return handler(self._with_gate(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        """The async form of `wrap_tool_call`."""
        return await handler(self._with_gate(request))

    def _check_names(self, request: ModelRequest[Any]) -> None:
        known = {tool.name for tool in request.tools if isinstance(tool, BaseTool)}
        if not known >= self._options.keys():  # other middleware may hide a tool for this call
            known |= tool_names(loop_of(ensure_config()["configurable"]))
        for name in self._options.keys() - known:
            raise ApprovalError(
                f"ApprovalMiddleware names {name!r}, which is not a tool of this agent, so the "
                f"agent did not run. {nearest(name, known)}"
            )

    def _with_gate(self, request: ToolCallRequest) -> ToolCallRequest:
        tool = request.tool
        name = request.tool_call["name"]
        if name not in self._options and (tool is None or (name := tool.name) not in self._options):
            return request
        if tool is None:
            raise ApprovalError(
                f"{name} did not run: another middleware supplies it, after ApprovalMiddleware has "
                "had its turn. Put ApprovalMiddleware last in the list."
            )
        cached = self._gated.get(name)
        if cached is None or cached[0] is not tool:
            try:
                cached = self._gated[name] = (tool, requires_approval(tool, **self._options[name]))
            except (TypeError, ValueError, ImportError) as error:
                raise ApprovalError(f"{name} did not run. {error}") from error
        return request.override(tool=cached[1])


def _close_last_turn(messages: list[Any], *, is_async: bool) -> Flow[dict[str, Any] | None]:
    turn = latest_turn(messages)
    configurable = ensure_config()["configurable"]
    loop = loop_of(configurable)
    if turn is None or not turn.message.tool_calls or loop is None or loop.checkpointer is None:
        return None
    saver = Saver(loop.checkpointer, running_loop() if is_async else None)
    thread_id = str(configurable["thread_id"])
    records = yield from thread_records(saver, thread_id, configurable.get(INBOX_KEY))
    own = closing.records_of(turn.message, records)
    # In a sub-agent, the thread's other requests may belong to a sibling that is still waiting.
    yield from closing.cancel_all(own if loop.is_nested else records)

    at = next(i for i in range(len(messages) - 1, -1, -1) if messages[i] is turn.message) + 1
    rest, answers = messages[at:], []
    for call in turn.message.tool_calls:
        found = next(
            (m for m in rest if isinstance(m, ToolMessage) and m.tool_call_id == call["id"]), None
        )
        rest = [m for m in rest if m is not found]
        recorded = closing.take_answer(call, own, saver)
        # deepagents has by now put a guess in the place of each missing result.
        guessed = found is not None and found.text.startswith(f"Tool call {call['name']} with id")
        answers.append(
            (recorded or found if guessed else found or recorded) or closing.no_result(call)
        )
    closed = [*messages[:at], *answers, *rest]
    if len(closed) == len(messages) and all(a is b for a, b in zip(closed, messages, strict=True)):
        return None
    return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *closed]}

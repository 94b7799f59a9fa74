"""The gate by tool name, for tools that you never hold. Needs the package `langchain`."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool

from ._flow import adrive, drive
from ._gate.abandoned_turn import close_last_turn
from ._gate.call_flow import entrance
from ._gate.hooks import nearest
from ._gate.options import ApprovalOptions, check_option_names
from ._langgraph.run import loop_of
from ._langgraph.tool_override import override_tools
from ._langgraph.toolnode import tool_names
from ._model.errors import ApprovalError
from ._tools.wrapper import Gated, MakeGate, gated_copy

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
except ImportError as error:
    raise ImportError(
        "ApprovalMiddleware needs the package langchain, which brings create_agent. Install "
        "that, or wrap your tools with requires_approval."
    ) from error

__all__ = ["ApprovalMiddleware"]

_KEPT_COPIES = 256  # some middleware makes a new tool for every call


@dataclass(frozen=True, slots=True)
class _Copy:
    original: BaseTool
    fields: dict[str, Any]
    gated: BaseTool

    def is_current(self) -> bool:
        now = vars(self.original)
        watched = ["args_schema"] if vars(self.gated) is now else self.fields
        return all(now.get(name) is self.fields[name] for name in watched)


class ApprovalMiddleware(AgentMiddleware[Any, Any]):
    """Gate tools of `create_agent` or `create_deep_agent` by name.

    A new message on a paused thread cancels what waits, as `cancel_pending` does. Put this after
    any middleware that supplies tools at run time, and after any that runs a tool itself.
    Sub-agents do not inherit it: list it in each one's middleware too.

    Args:
        tools: For each tool's name, `True` or a dict of the options of `requires_approval`.
            A name that the agent has no tool for is an error at its first model call.
    """

    def __init__(self, tools: Mapping[str, bool | ApprovalOptions]) -> None:
        super().__init__()
        if not isinstance(tools, Mapping):
            raise TypeError('Name the tools in a dict: ApprovalMiddleware({"write_file": True}).')
        self._gates: dict[str, MakeGate] = {}
        for name, options in tools.items():
            if not isinstance(name, str) or not isinstance(options, bool | Mapping):
                raise TypeError(
                    f"Map a tool's name to True or to options, not {name!r} to {options!r}."
                )
            if options is not False:
                self._gates[name] = _gate_maker({} if options is True else {**options})
        self._copies: dict[tuple[str, int], _Copy] = {}

    def before_agent(self, state: Any, runtime: Any) -> Any:
        """Close the turn that a new message has cut short."""
        return drive(close_last_turn(state["messages"], is_async=False))

    async def abefore_agent(self, state: Any, runtime: Any) -> Any:
        """The async form of `before_agent`."""
        return await adrive(close_last_turn(state["messages"], is_async=True))

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        """Check that every name is a tool, and that its options fit it."""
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
        return handler(self._hand_on(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        """The async form of `wrap_tool_call`."""
        return await handler(self._hand_on(request))

    def _check_names(self, request: ModelRequest[Any]) -> None:
        tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
        known = set(tools)
        if not known >= self._gates.keys():  # other middleware may hide a tool for this call
            known |= tool_names(loop_of(ensure_config()["configurable"]))
        for name in self._gates:
            if name not in known:
                raise ApprovalError(
                    f"ApprovalMiddleware names {name!r}, which is not a tool of this agent, so "
                    f"the agent did not run. {nearest(name, known)}"
                )
            if name in tools and not any(name == seen for seen, _ in list(self._copies)):
                self._gated(name, tools[name])

    def _hand_on(self, request: ToolCallRequest) -> ToolCallRequest:
        name = request.tool_call["name"]
        if request.tool is None and name in self._gates:
            raise ApprovalError(
                f"{name} did not run: no tool has been supplied for it when ApprovalMiddleware "
                "has its turn. Put ApprovalMiddleware after the middleware that supplies it."
            )
        # Later middleware may put another tool in the place of the gated one.
        override_tools(loop_of(ensure_config()["configurable"]), self, self._with_gate)
        return self._with_gate(request)

    def _with_gate(self, request: ToolCallRequest) -> ToolCallRequest:
        tool = request.tool
        if tool is None:
            return request
        for name in (request.tool_call["name"], tool.name):
            if name in self._gates:
                if isinstance(tool, Gated) and type(tool).__seal__ is self._gates[name]:
                    return request
                return request.override(tool=self._gated(name, tool))
        return request

    def _gated(self, name: str, tool: BaseTool) -> BaseTool:
        copy = self._copies.get((name, id(tool)))
        if copy and copy.is_current():
            return copy.gated
        if isinstance(tool, Gated):
            raise ApprovalError(
                f"{name} is gated already, and ApprovalMiddleware names it too, so it did not "
                "run. Keep its options in one of the two places."
            )
        try:
            gated = gated_copy(tool, self._gates[name], share_state=True)
        except (TypeError, ValueError, ImportError) as error:
            raise ApprovalError(f"{name} did not run. {error}") from error
        if len(self._copies) >= _KEPT_COPIES:
            self._copies.clear()
        self._copies[name, id(tool)] = _Copy(tool, dict(vars(tool)), gated)
        return gated


def _gate_maker(options: ApprovalOptions) -> MakeGate:
    check_option_names(options)
    return lambda tool: entrance(tool, options)

"""The gate by tool name, for tools that you never hold. Needs the package `langchain`."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, NotRequired, cast

from langchain_core.messages import AnyMessage
from langchain_core.tools import BaseTool
from langgraph.errors import ParentCommand

from ._flow import adrive, drive
from ._gate import handoff
from ._gate.abandoned_turn import close_last_turn
from ._gate.entrance import entrance
from ._gate.exchanges import History
from ._gate.hooks import nearest
from ._gate.options import ApprovalOptions, check_option_names
from ._gate.tool_results import Result, fitted, stopped_inside, with_caught
from ._langgraph.agent import RunningAgent
from ._langgraph.foreign_pause import ForeignPauseCheck
from ._langgraph.interpreter import script_errors
from ._langgraph.tool_override import override_tools
from ._langgraph.toolnode import Postponed
from ._model.errors import ApprovalError, NotApproved
from ._tool_node import BatchedAgent, Batching, InterruptMode, is_batched
from ._tools.by_name import NamedGates
from ._tools.wrapper import MakeGate

try:
    from langchain.agents.middleware import (
        AgentMiddleware,
        AgentState,
        ModelRequest,
        ModelResponse,
        ToolCallRequest,
    )
    from langchain.agents.middleware.types import PrivateStateAttr
except ImportError as error:
    raise ImportError(
        "ApprovalMiddleware needs the package langchain, which brings create_agent. Install "
        "that, or wrap your tools with requires_approval."
    ) from error

__all__ = ["ApprovalMiddleware"]


class _State(AgentState[object]):
    _approvals: NotRequired[Annotated[None, PrivateStateAttr, ForeignPauseCheck]]


class _BatchedState(_State):
    _approvals_batched: NotRequired[Annotated[None, PrivateStateAttr, BatchedAgent]]


class ApprovalMiddleware(AgentMiddleware[Any, Any]):
    """Gate tools of `create_agent` or `create_deep_agent` by name.

    A new message on a paused thread cancels what waits, as `cancel_pending` does. A named tool is
    also gated where a dispatcher or a code interpreter of this agent calls it. Put this after any
    middleware that supplies tools at run time. Sub-agents do not inherit it: list it in each one's
    middleware too.

    Args:
        tools: For each tool's name, `True` or a dict of the options of `requires_approval`.
            A name that the agent has no tool for is an error at its first model call.
        interrupt_mode: With `per_call` each request is an interrupt of its own. With `batched`
            one interrupt, in the shape of LangChain's middleware, lists all of a message's
            requests, those of decorated tools too. Nothing in that message runs until all are
            decided, and then the calls run one after another, in the model's order.
    """

    state_schema: type[_State] = _State

    def __init__(
        self,
        tools: Mapping[str, bool | ApprovalOptions],
        *,
        interrupt_mode: InterruptMode = "per_call",
    ) -> None:
        super().__init__()
        self.interrupt_mode = interrupt_mode
        self._batching = Batching() if is_batched(interrupt_mode) else None
        if self._batching:
            self.state_schema = _BatchedState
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
        self._named = NamedGates(self._gates)

    def before_agent(self, state: AgentState[object], runtime: object) -> Any:
        """Close the turn that a new message has cut short."""
        return drive(close_last_turn(state["messages"], is_async=False))

    async def abefore_agent(self, state: AgentState[object], runtime: object) -> Any:
        """The async form of `before_agent`."""
        return await adrive(close_last_turn(state["messages"], is_async=True))

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        """Check the names and their options, and put each result straight after its call."""
        return handler(self._for_model(request))

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        """The async form of `wrap_model_call`."""
        return await handler(self._for_model(request))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        """Put the gated tool in the place of the original."""
        try:
            result = handler(self._hand_on(request))
        except NotApproved as error:
            result = stopped_inside(request.tool_call, error)
        return _fitted(result, request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        """The async form of `wrap_tool_call`."""
        try:
            result = await handler(self._hand_on(request))
        except NotApproved as error:
            result = stopped_inside(request.tool_call, error)
        return _fitted(result, request)

    def _for_model(self, request: ModelRequest) -> ModelRequest:
        if command := handoff.due(request.state.get("messages", ())):
            raise ParentCommand(command)
        self._check_names(request)
        if self._batching:
            self._batching.note(request.tools)
        history = History(request.messages)
        if not history.is_changed:
            return request
        return request.override(messages=cast(list[AnyMessage], history.messages()))

    def _check_names(self, request: ModelRequest) -> None:
        tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
        known = set(tools)
        # Other middleware may hide a tool for this call.
        if not known >= self._gates.keys() and (agent := RunningAgent.current()):
            known.update(agent.tools)
        for name in self._gates:
            if name not in known:
                raise ApprovalError(
                    f"ApprovalMiddleware names {name!r}, which is not a tool of this agent, so "
                    f"the agent did not run. {nearest(name, known)}"
                )
            if name in tools and not self._named.has_made(name):
                self._named.gated(name, tools[name])

    def _hand_on(self, request: ToolCallRequest) -> ToolCallRequest:
        if self._batching:
            self._batching.require_in_place()
        name = request.tool_call["name"]
        if request.tool is None and name in self._gates:
            raise ApprovalError(
                f"{name} did not run: no tool has been supplied for it when ApprovalMiddleware "
                "has its turn. Put ApprovalMiddleware after the middleware that supplies it."
            )
        if not self._gates:
            return request
        # Later middleware may put another tool in the place of the gated one.
        override_tools(self, self._with_gate)
        others = getattr(request.runtime, "tools", [])  # ToolNode makes this list for each call
        others[:] = [self._named.gated(t.name, t) if t.name in self._gates else t for t in others]
        return self._with_gate(request)

    def _with_gate(self, request: ToolCallRequest) -> ToolCallRequest:
        if tool := request.tool:
            for name in (request.tool_call["name"], tool.name):
                if name in self._gates:
                    return request.override(tool=self._named.gated(name, tool))
        return request


def _fitted(result: Result, request: ToolCallRequest) -> Result:
    agent = RunningAgent.current()
    if agent is None or isinstance(result, Postponed):  # which raises its own pause, or error
        return result
    agent.raise_swallowed_pause()
    result = with_caught(result, script_errors(agent.context), request.tool_call)
    return fitted(result, request.tool_call, request.state, agent)


def _gate_maker(options: ApprovalOptions) -> MakeGate:
    check_option_names(options)
    return lambda tool: entrance(tool, options)

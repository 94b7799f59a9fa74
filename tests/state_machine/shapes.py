"""The graphs. Each takes the `Parts` of one deploy, and gives a compiled graph."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import timedelta

from langchain.agents import AgentState, create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.pregel import Pregel
from langgraph.types import Send
from langgraph_swarm import SwarmState, create_handoff_tool, create_swarm

from langgraph_approvals import ApprovalToolNode, NotApproved, requires_approval, run_once
from langgraph_approvals._caching import cached_property
from langgraph_approvals.middleware import ApprovalMiddleware

from .script import Script, key_of
from .shop import Messages, Shop, calling_for

SHAPES = {}
DAY = timedelta(days=1)


class Titled(MessagesState):
    title: str


class TitledAgent(AgentState):
    title: str


class TitledSwarm(SwarmState):
    title: str


@dataclass
class Parts:
    script: Script
    shop: Shop
    saver: BaseCheckpointSaver
    is_async: bool
    features: Collection[str] = ()
    renamed: str | None = None
    has_gates: bool = True
    hosts: dict = field(default_factory=dict)

    def node(self, name):
        return f"{name}_v2" if self.renamed == "node" else name

    @property
    def names(self):
        return {"pay": "pay_v2"} if self.renamed == "tool" else {}

    @cached_property
    def model(self):
        return self.script.model(self.names)

    def gates(self):
        """The options of each tool that needs approval, by its name."""
        grants = {"grants": True} if "grants" in self.features else {}
        pausing = self.shop.options() | grants
        in_background = self.shop.options(in_background=True) | grants
        in_background |= {"background": True, "expires_after": DAY}
        gates = {self.names.get("pay", "pay"): pausing}
        if "background" in self.features:
            gates["refund"] = in_background
        if "keys" in self.features:
            gates["book"] = pausing | {"key": key_of}
        if "keys" in self.features and "background" in self.features:
            gates["hold"] = in_background | {"key": key_of}
        return gates

    def middleware(self, **options):
        return [ApprovalMiddleware(self.gates(), **options)] if self.has_gates else []

    def tools(self, decorated=True):
        def tool(name, options):
            plain = self.shop.tool(name.removesuffix("_v2"), name, self.is_async)
            return requires_approval(plain, **options) if decorated and self.has_gates else plain

        return [
            *(tool(name, options) for name, options in self.gates().items()),
            run_once(self.shop.tool("ship", "ship", self.is_async)),
            self.shop.tool("mail", "mail", self.is_async),
            _LOOK,
        ]


_LOOK = StructuredTool.from_function(lambda: "seen", name="look", description="No effect.")


@dataclass(frozen=True)
class Shape:
    build: Callable[[Parts], Pregel]
    has_nodes: bool = True  # that its author names, and can rename
    has_state: bool = True  # that `update_state` can change
    is_nested: bool = False  # its calls are made in a subgraph
    hands_off: bool = False  # from node to node by `Command`
    is_batched: bool = False  # it asks one question for a whole message
    calls_by_code: bool = False  # not by a `ToolNode`
    passes_call_ids: bool = True  # to the tools, so the gate knows which call of the model it is
    hides_gates: bool = False  # in functions, where the graph's nodes do not show them
    catches_errors: bool = False  # and tells the model only their kind


def shape(**traits):
    def register(build):
        SHAPES[build.__name__] = Shape(build, **traits)

    return register


def _loop(parts, tools, route):
    name = parts.node("tools")
    builder = StateGraph(Titled)
    builder.add_node("model", lambda state: {"messages": [parts.model.invoke(state["messages"])]})
    builder.add_node(name, tools)
    builder.add_edge(START, "model").add_edge(name, "model")
    builder.add_conditional_edges(
        "model", lambda state: END if tools_condition(state) == END else route(name, state)
    )
    return builder.compile(checkpointer=parts.saver)


def _by_code(parts, whole_call, catches=()):
    """A function that runs one call of a message itself, as a tool call or by its arguments."""
    tools = {tool.name: tool for tool in parts.tools()}

    def answer(call, result):
        if isinstance(result, ToolMessage):
            return result
        return ToolMessage(str(result), name=call["name"], tool_call_id=call["id"])

    def caught(call, error):
        if isinstance(error, asyncio.CancelledError):
            raise error
        return answer(call, f"caught {type(error).__name__}")

    def run(message, call):
        calling_for.set(message)
        try:
            return answer(call, tools[call["name"]].invoke(call if whole_call else call["args"]))
        except NotApproved as error:
            return answer(call, error)
        except catches as error:
            return caught(call, error)

    async def arun(message, call):
        calling_for.set(message)
        try:
            given = call if whole_call else call["args"]
            return answer(call, await tools[call["name"]].ainvoke(given))
        except NotApproved as error:
            return answer(call, error)
        except catches as error:
            return caught(call, error)

    return arun if parts.is_async else run


@shape()
def toolnode(parts):
    return _loop(parts, ToolNode(parts.tools()), lambda name, state: name)


@shape()
def send(parts):
    def route(name, state):
        return [Send(name, [call]) for call in state["messages"][-1].tool_calls]

    return _loop(parts, ToolNode(parts.tools()), route)


@shape(calls_by_code=True, passes_call_ids=False, hides_gates=True)
def send_to_code(parts):
    def route(name, state):
        message = state["messages"][-1]
        return [Send(name, {"message": message, "call": call}) for call in message.tool_calls]

    run = _by_code(parts, whole_call=False)

    async def anode(sent):
        return {"messages": [await run(**sent)]}

    return _loop(
        parts, anode if parts.is_async else lambda sent: {"messages": [run(**sent)]}, route
    )


@shape(calls_by_code=True, hides_gates=True, catches_errors=True)
def catch_all(parts):
    return _own_loop(parts, _by_code(parts, whole_call=True, catches=Exception))


@shape(calls_by_code=True, passes_call_ids=False, hides_gates=True, catches_errors=True)
def bare_except(parts):
    return _own_loop(parts, _by_code(parts, whole_call=False, catches=BaseException))


def _own_loop(parts, run):
    """One node makes a message's calls, one after another."""

    def node(state):
        said = state["messages"][-1]
        return {"messages": [run(said, call) for call in _calls_of(said)]}

    async def anode(state):
        said = state["messages"][-1]
        return {"messages": [await run(said, call) for call in _calls_of(said)]}

    return _loop(parts, anode if parts.is_async else node, lambda name, state: name)


def _calls_of(message):
    return getattr(message, "tool_calls", ())


@shape(has_nodes=False)
def agent(parts):
    tools = parts.tools()
    return create_agent(parts.model, tools, state_schema=TitledAgent, checkpointer=parts.saver)


@shape(has_nodes=False)
def agent_with_middleware(parts):
    tools = parts.tools(decorated=False)
    return create_agent(
        parts.model,
        tools,
        middleware=parts.middleware(),
        state_schema=TitledAgent,
        checkpointer=parts.saver,
    )


@shape(is_batched=True)
def batched_toolnode(parts):
    node = ApprovalToolNode(parts.tools(), interrupt_mode="batched")
    return _loop(parts, node, lambda name, state: name)


@shape(has_nodes=False, is_batched=True)
def batched_agent(parts):
    return create_agent(
        parts.model,
        parts.tools(decorated=False),
        middleware=parts.middleware(interrupt_mode="batched"),
        state_schema=TitledAgent,
        checkpointer=parts.saver,
    )


@shape(is_nested=True)
def subgraph(parts):
    name = parts.node("clerk")
    builder = StateGraph(Titled).add_node(name, create_agent(parts.model, parts.tools()))
    return builder.add_edge(START, name).compile(checkpointer=parts.saver)


@shape(has_nodes=False, is_nested=True, hides_gates=True)
def subagent(parts):
    clerk = create_agent(parts.script.clerk(parts.names), parts.tools())
    parts.hosts["clerk"] = clerk

    def brief(messages):
        return {"messages": [("user", next(m.text for m in reversed(messages) if m.type == "ai"))]}

    def delegate(task: str, messages: Messages = None) -> str:
        return clerk.invoke(brief(messages))["messages"][-1].text

    async def adelegate(task: str, messages: Messages = None) -> str:
        return (await clerk.ainvoke(brief(messages)))["messages"][-1].text

    tool = StructuredTool.from_function(delegate, adelegate, description="Ask the clerk.")
    manager = parts.script.manager()
    return create_agent(manager, [tool], state_schema=TitledAgent, checkpointer=parts.saver)


@shape(has_state=False, calls_by_code=True, hides_gates=True)
def functional(parts):
    run = task(name=parts.node("call"))(_by_code(parts, whole_call=True))

    @task
    def think(messages):
        return parts.model.invoke(messages)

    def exchange(said, results):
        # Forks from one checkpoint share their tasks' writes, so LangGraph may pair the message of
        # one with a result of another, whose call had another id.
        pairs = zip(said.tool_calls, results, strict=True)
        return [said, *(each.model_copy(update={"tool_call_id": c["id"]}) for c, each in pairs)]

    def main(given, *, previous=None):
        messages = [*(previous or {}).get("messages", []), *given["messages"]]
        while (said := think(messages).result()).tool_calls:
            started = [run(said, call) for call in said.tool_calls]
            messages = [*messages, *exchange(said, [each.result() for each in started])]
        return {"messages": [*messages, said]}

    async def amain(given, *, previous=None):
        messages = [*(previous or {}).get("messages", []), *given["messages"]]
        while (said := await think(messages)).tool_calls:
            started = [run(said, call) for call in said.tool_calls]
            messages = [*messages, *exchange(said, await asyncio.gather(*started))]
        return {"messages": [*messages, said]}

    return entrypoint(checkpointer=parts.saver)(amain if parts.is_async else main)


@shape(is_nested=True, hands_off=True)
def swarm(parts):
    # LangGraph drops the results of the calls beside a hand-off. Where none of them meets a gate,
    # only middleware can keep them.
    model = parts.script.model(parts.names, hands_off_with_care=True)
    return _swarm(parts, model, parts.tools(), [])


@shape(is_nested=True, hands_off=True)
def swarm_with_middleware(parts):
    return _swarm(parts, parts.model, parts.tools(decorated=False), parts.middleware())


def _swarm(parts, model, tools, middleware):
    tools = [tool for tool in tools if tool is not _LOOK]
    first, second = parts.node("first"), parts.node("second")
    agents = [
        create_agent(
            model,
            [*tools, create_handoff_tool(agent_name=other, name="look")],
            middleware=middleware,
            name=name,
        )
        for name, other in ((first, second), (second, first))
    ]
    builder = create_swarm(agents, default_active_agent=first, state_schema=TitledSwarm)
    return builder.compile(checkpointer=parts.saver)

"""Steps that return a `Command`, or more than a text."""

import operator
from typing import Annotated

import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime
from langgraph.types import Command
from pydantic import BaseModel
from support.harness import Thread, asking, obedient_model, only, tool_messages
from support.plans import cancelling, steps_of

from langgraph_approvals import Step, approval_plan, requires_approval


def plan_of(*steps):
    @approval_plan
    def cancel_order(order_id: str):
        """Do the steps."""
        return steps

    return cancel_order


class Wallet(MessagesState):
    balance: int
    spent: Annotated[list[int], operator.add]


class WalletModel(BaseModel):
    messages: Annotated[list, add_messages]
    balance: int
    spent: Annotated[list[int], operator.add]


def wallet(plan, schema=Wallet):
    model = obedient_model()

    def ask(state):
        return {"messages": [model.invoke(dict(state)["messages"])]}

    builder = StateGraph(schema).add_node("model", ask).add_node("tools", ToolNode([plan]))
    return builder.add_edge(START, "model").add_edge("model", "tools")


def approved(graph, backend):
    thread = Thread(graph.compile(backend.saver), backend)
    thread.invoke({**asking(cancelling()), "balance": 100, "spent": []})
    return thread, thread.answer("approve")


def paid(runtime, **update):
    own = ToolMessage("paid", tool_call_id=runtime.tool_call_id)
    return {**update, "messages": [own, *update.get("messages", ())]}


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # LangChain's, of any such state
@pytest.mark.parametrize("schema", [Wallet, WalletModel])
def test_a_step_and_its_rules_see_what_earlier_steps_wrote_to_the_state(backend, schema):
    seen = []

    @requires_approval(validate=lambda amount, runtime: amount <= dict(runtime.state)["balance"])
    def pay(amount: int, runtime: ToolRuntime) -> Command:
        """Pay."""
        state = dict(runtime.state)
        seen.append(state["spent"])
        return Command(update=paid(runtime, balance=state["balance"] - amount, spent=[amount]))

    plan = plan_of(*(Step(pay, {"amount": amount}) for amount in (10, 60, 50)))
    thread, state = approved(wallet(plan, schema), backend)
    assert (state["balance"], state["spent"], seen) == (30, [10, 60], [[], [10]])
    assert steps_of(thread.history()[0]) == ["succeeded", "succeeded", "refused"]


@only("memory")
def test_a_rule_sees_them_though_its_tool_takes_no_state(backend):
    @tool
    def empty(runtime: ToolRuntime) -> Command:
        """Empty the wallet."""
        return Command(update=paid(runtime, balance=0))

    @requires_approval(validate=lambda runtime: runtime.state["balance"] == 0)
    def close() -> str:
        """Close the wallet."""
        return "closed"

    _, state = approved(wallet(plan_of(Step(empty), Step(close, check_later=True))), backend)
    assert tool_messages(state)[-1].text.endswith("ran: closed")


@only("memory")
def test_a_pinned_value_of_the_state_that_an_earlier_step_changes_refuses_its_step(backend):
    @tool
    def pay(balance: Annotated[int, InjectedState("balance")], runtime: ToolRuntime) -> Command:
        """Pay."""
        return Command(update=paid(runtime, balance=balance - 10))

    _, state = approved(wallet(plan_of(Step(pay), Step(pay))), backend)
    assert state["balance"] == 90
    assert "balance in the graph's state" in tool_messages(state)[-1].text


@only("memory")
def test_the_result_comes_before_the_messages_that_a_step_adds(backend):
    @tool
    def pay(runtime: ToolRuntime) -> Command:
        """Pay."""
        return Command(update=paid(runtime, messages=[HumanMessage("Your receipt")]))

    _, state = approved(wallet(plan_of(Step(pay))), backend)
    assert [each.type for each in state["messages"]] == ["human", "ai", "tool", "human"]


@only("memory")
def test_the_parent_gets_the_result_where_the_last_step_hands_over_to_it(backend):
    @tool
    def pay(runtime: ToolRuntime) -> Command:
        """Pay."""
        return Command(update=paid(runtime, balance=90))

    @tool
    def transfer(runtime: ToolRuntime) -> Command:
        """Hand over."""
        update = paid(runtime)
        update["messages"].insert(0, runtime.state["messages"][-1])
        return Command(graph=Command.PARENT, goto="sales", update=update)

    parent = StateGraph(Wallet).add_node("sales", lambda state: {"spent": [1]})
    parent.add_node("support", wallet(plan_of(Step(pay), Step(transfer))).compile())
    _, state = approved(parent.add_edge(START, "support"), backend)
    assert [each.type for each in state["messages"]] == ["human", "ai", "tool"]
    assert state["messages"][-1].text.startswith("cancel_order ran its 2 steps.")
    assert state["spent"] == [1]


@tool
def hand_over(runtime: ToolRuntime) -> Command:
    """Hand over, with the whole conversation."""
    own = ToolMessage("handed over", tool_call_id=runtime.tool_call_id)
    update = {"messages": [*runtime.state["messages"], own]}
    return Command(graph=Command.PARENT, goto="sales", update=update)


def before_sales(support):
    parent = StateGraph(Wallet).add_node("sales", lambda state: {"spent": [1]})
    return parent.add_node("support", support).add_edge(START, "support")


@only("memory", "memory-async")
def test_a_step_hands_over_from_a_deep_agent(backend):
    deepagents = pytest.importorskip("deepagents")
    agent = deepagents.create_deep_agent(obedient_model(), [plan_of(Step(hand_over))])
    _, state = approved(before_sales(agent), backend)
    assert [each.type for each in state["messages"]] == ["human", "ai", "tool"]
    assert state["messages"][-1].text.endswith("ran: handed over")
    assert state["spent"] == [1]


@only("memory")
def test_a_parent_that_has_the_call_gets_the_result_of_a_plan_that_hands_over(backend):
    @tool
    def transfer(runtime: ToolRuntime) -> Command:
        """Hand over, with nothing but the result."""
        return Command(graph=Command.PARENT, goto="sales", update=paid(runtime))

    tools = StateGraph(Wallet).add_node("tools", ToolNode([plan_of(Step(transfer))]))
    model = obedient_model()
    parent = StateGraph(Wallet).add_node("sales", lambda state: {"spent": [1]})
    parent.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    parent.add_node("support", tools.add_edge(START, "tools").compile())
    _, state = approved(parent.add_edge(START, "model").add_edge("model", "support"), backend)
    assert [each.type for each in state["messages"]] == ["human", "ai", "tool"]
    assert state["messages"][-1].text.endswith("ran: paid")


@only("memory")
@pytest.mark.parametrize(
    ("reducer", "written", "expected"),
    [
        (max, [7, 5], 7),
        (operator.sub, [7, 5], -12),
        (lambda old, new: old * 10 + new % 10, [7, 5], 75),
        (lambda old, new: new, [7, 5], 5),
    ],
)
def test_any_reducer_gets_what_the_steps_wrote(backend, reducer, written, expected):
    class State(MessagesState):
        score: Annotated[int, lambda old, new: reducer(old, new)]

    @tool
    def rate(score: int, runtime: ToolRuntime) -> Command:
        """Rate."""
        return Command(update=paid(runtime, score=score))

    plan = plan_of(*(Step(rate, {"score": each}) for each in written))
    assert approved(wallet(plan, State), backend)[1]["score"] == expected


@only("memory")
def test_steps_write_and_delete_a_deep_agents_files(backend):
    deepagents = pytest.importorskip("deepagents")
    seen = []

    @tool
    def put(name: str, text: str | None, runtime: ToolRuntime) -> Command:
        """Write a file, or delete it."""
        seen.append(sorted(runtime.state["files"]))
        file = text and {"content": text, "encoding": "utf-8"}
        return Command(update=paid(runtime, files={name: file}))

    files = [("/a", "A"), ("/old", None), ("/b", "B")]
    plan = plan_of(*(Step(put, {"name": name, "text": text}) for name, text in files))
    agent = deepagents.create_deep_agent(obedient_model(), [plan], checkpointer=backend.saver)
    thread = Thread(agent, backend)
    old = {"/old": {"content": "Old", "encoding": "utf-8"}}
    thread.invoke({**asking(cancelling()), "files": old})
    assert sorted(thread.answer("approve")["files"]) == ["/a", "/b"]
    assert seen == [["/old"], ["/a", "/old"], ["/a"]]


@only("memory-async")
def test_the_model_gets_all_of_a_result_that_has_several_parts(start):
    picture = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}

    async def call_tool(**arguments):
        return [{"type": "text", "text": "one"}, picture, {"type": "text", "text": "two"}], 7

    remote = StructuredTool(
        name="print_label",
        description="As an MCP adapter makes it.",
        args_schema={"type": "object", "properties": {"id": {"type": "string"}}},
        coroutine=call_tool,
        response_format="content_and_artifact",
    )

    @tool
    def release() -> list[str]:
        """Release the parcels."""
        return ["P1", "P2"]

    thread = start(plan_of(Step(remote, {"id": "A"}), Step(release)))
    thread.ask(cancelling())
    [result] = tool_messages(thread.answer("approve"))
    assert result.text.splitlines()[1:5] == [
        '1. print_label(id="A") ran: one',
        "    two",
        "2. release() ran: P1",
        "    P2",
    ]
    assert (result.content[-1], result.artifact) == (picture, [7, None])

"""In the ordinary cases, a decision and one pass finish the thread."""

import asyncio
import uuid
from datetime import timedelta
from typing import TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from support.harness import HOSTS, Thread, asking, build, call, edit

from langgraph_approvals import ApprovalError, Policy, request_approval
from langgraph_approvals.inbox import Inbox

pytestmark = pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)


def graph_of(saver, **nodes):
    builder = StateGraph(MessagesState)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile(checkpointer=saver)


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("host", HOSTS)
def test_every_kind_of_ending_one_at_a_time(inbox, shop, later, host, nested, durability):
    def policy(order_id):
        return Policy(quorum=2) if order_id == "D" else None

    tools = [shop.tool(policy=policy, expires_after=timedelta(hours=1))]
    graph = build(host, tools, None if nested else InMemorySaver())
    graph = graph_of(InMemorySaver(), inner=graph) if nested else graph
    heard = []
    thread = Thread(inbox.attach(graph, name="g", on_resumed=heard.append), durability=durability)
    thread.ask([call(order) for order in "ABCD"], call("E"))

    def decide(order, decision, *reviewers):
        [request] = [each for each in inbox.pending() if each.args["order_id"] == order]
        for by in reviewers:
            inbox.decide(request.id, decision, by=by)
        assert inbox.resume_ready() == 1
        assert inbox.resume_ready() == 0

    decide("B", "reject", "ana")
    decide("A", "approve", "ana")
    decide("C", edit(order_id="X"), "ana")
    decide("C", edit(order_id="C", amount=3), "ana")
    decide("D", edit(order_id="D", amount=4), "ana")
    decide("D", "approve", "ana", "ben")
    later(hours=2)
    assert inbox.resume_ready() == 1
    assert (shop.effects, shop.amounts) == (["A", "C", "D"], [10, 3, 4])
    assert [each.reply for each in heard] == [None] * 6 + ["done"]


@pytest.mark.parametrize("thread_id", [7, uuid.UUID(int=7)])
def test_parallel_nodes_that_write_nothing(inbox, thread_id):
    answers = []

    def asks(name):
        return lambda state: answers.append((name, bool(request_approval(name, {}))))

    graph = graph_of(InMemorySaver(), a=asks("a"), b=asks("b"), quiet=lambda state: None)
    thread = Thread(inbox.attach(graph, name="g"), thread_id=thread_id)
    thread.ask()
    for name, decision in (("a", "reject"), ("b", "approve")):
        inbox.decide(inbox.pending(tool=name)[0].id, decision)
        assert inbox.resume_ready() == 1
    assert answers == [("a", False), ("b", True)]
    assert not thread.state().next


@pytest.mark.parametrize("in_tasks", [False, True])
def test_the_functional_api(inbox, shop, in_tasks):
    tool, heard = shop.tool(), []

    def pay(order):
        return tool.invoke({"order_id": order})

    @entrypoint(checkpointer=InMemorySaver())
    def flow(orders):
        return [task(pay)(order).result() if in_tasks else pay(order) for order in orders]

    Thread(inbox.attach(flow, name="g", on_resumed=heard.append)).invoke(["A", "B"])
    for _ in "AB":
        inbox.decide(inbox.pending()[0].id, "approve")
        assert inbox.resume_ready() == 1
    assert shop.effects == ["A", "B"]
    assert heard[-1].values == ["refunded A", "refunded B"]


def test_one_file_for_the_checkpointer_and_the_inbox(inbox_url, shop):
    path, heard = inbox_url.removeprefix("sqlite:///"), []
    with SqliteSaver.from_conn_string(path) as saver, Inbox(inbox_url) as inbox:
        graph = inbox.attach(build("agent", [shop.tool()], saver), name="g")
        graph.invoke(asking([call("A"), call("B")]), {"configurable": {"thread_id": "1"}})

    async def elsewhere():
        async with AsyncSqliteSaver.from_conn_string(path) as saver, Inbox(inbox_url) as inbox:
            inbox.attach(build("agent", [shop.tool()], saver), name="g", on_resumed=heard.append)
            for request in await inbox.apending():
                await inbox.adecide(request.id, "approve")
            await inbox.apause()
            await inbox.aresume_ready()
            assert shop.effects == []
            await inbox.aunpause()
            assert await inbox.aresume_ready() == 1

    asyncio.run(elsewhere())
    assert sorted(shop.effects) == ["A", "B"]
    assert heard[-1].reply == "done"


@pytest.mark.parametrize("host", HOSTS)
def test_a_decision_after_a_sibling_has_failed(agent, inbox, shop, later, host):
    shop.during = lambda order_id: 1 / (order_id != "A")
    thread = agent(shop.tool(), host=host)()
    thread.ask([call("A"), call("B")])
    ids = {request.args["order_id"]: request.id for request in inbox.pending()}
    inbox.decide(ids["A"], "approve")
    inbox.resume_ready()
    later(seconds=2)
    inbox.resume_ready()
    inbox.decide(ids["B"], "approve")
    assert inbox.resume_ready() == 1
    assert shop.effects == ["A", "B"]
    assert thread.state().values["messages"][-1].content == "done"


@pytest.mark.parametrize(
    ("as_node", "amount", "status", "ran"),
    [
        ("before", 5, "succeeded", ["after"]),
        ("before", 6, "cancelled", []),
        ("pay", 5, "cancelled", []),
    ],
)
def test_a_tool_called_by_a_node_whose_state_was_updated(inbox, shop, as_node, amount, status, ran):
    class State(TypedDict):
        amount: int

    tool, visited = shop.tool(), []

    def pay(state):
        tool.invoke({"order_id": "A", "amount": state["amount"]})

    steps = [("before", lambda _: {}), ("pay", pay), ("after", lambda _: visited.append("after"))]
    builder = StateGraph(State).add_sequence(steps).add_edge(START, "before")
    thread = Thread(inbox.attach(builder.compile(checkpointer=InMemorySaver()), name="g"))
    thread.invoke({"amount": 5})
    [request] = inbox.pending()
    for _ in range(2):
        thread.update({"amount": amount}, as_node)
    inbox.decide(request.id, "approve")
    inbox.resume_ready()
    assert (inbox.get(request.id).status, visited) == (status, ran)


def test_a_sub_agent_that_update_state_restarts_keeps_its_request(inbox, shop):
    graph = graph_of(InMemorySaver(), clerk=build("agent", [shop.tool()], None))
    thread = Thread(inbox.attach(graph, name="g"))
    thread.ask(call("A"))
    [request] = inbox.pending()
    thread.update({"messages": []})
    inbox.resume_ready()
    inbox.decide(request.id, "approve")
    assert inbox.resume_ready() == 1
    assert (inbox.get(request.id).status, shop.effects, thread.state().next) == (
        "succeeded",
        ["A"],
        (),
    )


@pytest.mark.parametrize("host", HOSTS)
def test_a_rule_that_crashes_does_not_hold_up_its_sibling(agent, inbox, shop, host):
    thread = agent(shop.tool(validate=lambda order_id: {"A": True}[order_id]), host=host)()
    with pytest.raises(ApprovalError):
        thread.ask([call("A"), call("B")])
    inbox.decide(inbox.pending()[0].id, "approve")
    inbox.resume_ready()
    assert shop.effects == ["A"]

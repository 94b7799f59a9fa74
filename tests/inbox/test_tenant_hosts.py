"""Every kind of gate, and every host of one, names its tenant, keeps it, and fails closed."""

import asyncio
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool as make_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import get_runtime
from support.harness import Thread, asking, build, call, obedient_model

from langgraph_approvals import ApprovalError, request_approval, run_once
from langgraph_approvals.middleware import ApprovalMiddleware

pytestmark = pytest.mark.parametrize(
    "inbox_url", ["sqlite", pytest.param("postgres", marks=pytest.mark.full)], indirect=True
)


def merchant(config):
    return config["configurable"]["merchant"]


def from_code(saver, work):
    builder = StateGraph(MessagesState).add_node("work", lambda _: work() and None)
    return builder.add_edge(START, "work").compile(checkpointer=saver)


def batched(shop, saver):
    gate = ApprovalMiddleware({}, interrupt_mode="batched")
    return create_agent(obedient_model(), [shop.tool()], middleware=[gate], checkpointer=saver)


def in_a_node(shop, saver):
    def work():
        if all(request_approval("ship", {"order": each}).type == "approve" for each in "AB"):
            shop.effects.extend("AB")

    return from_code(saver, work)


def called_by_code(shop, saver):
    refund = shop.tool()
    return from_code(saver, lambda: [refund.invoke({"order_id": each}) for each in "AB"])


def in_a_sub_agent(shop, saver):
    inner = build("agent", [shop.tool()], None)

    @make_tool
    def refund(order_id: str) -> str:
        """Hand it to a colleague, with a config of the tool's own."""
        inner.invoke(asking(call(order_id)), {"configurable": {"merchant": "zeta"}})
        return "handed on"

    return build("toolnode", [refund], saver)


def catching_errors(shop, saver):
    return build("toolnode", [shop.tool()], saver, handle_errors=True)


def retrying(shop, saver):
    return build("agent", [shop.tool()], saver, retry=True)


@pytest.fixture(
    params=[batched, in_a_node, called_by_code, in_a_sub_agent, catching_errors, retrying]
)
def thread(request, inbox, shop):
    graph = request.param(shop, InMemorySaver())
    return Thread(inbox.attach(graph, name="returns", tenant=merchant, bare_answers=True))


def test_only_a_run_of_its_tenant_or_a_worker_takes_a_call_on(thread, inbox, shop):
    settings = thread.config["configurable"]
    with pytest.raises(ApprovalError, match=r"`tenant` of attach\(\) raised KeyError"):
        thread.ask(call("A"), call("B"))
    assert inbox.history() == []

    settings["merchant"] = "acme"
    [shown] = thread.invoke(None)["__interrupt__"]
    settings["merchant"] = "zeta"
    approval = {"decisions": [{"type": "approve"}]}
    for answer in ({shown.id: approval}, approval):
        with pytest.raises(ApprovalError, match="another tenant's"):
            thread.resume(answer)
    settings["merchant"] = "acme"
    thread.invoke(None)
    assert ([each.status for each in inbox.history()], shop.effects) == (["pending"], [])

    for _ in "AB":
        [request] = inbox.pending(tenant="acme")
        inbox.decide(request.id, "approve", by="ana")
        inbox.resume_ready()
    assert (shop.effects, [each.tenant for each in inbox.history()]) == (["A", "B"], ["acme"] * 2)


def test_a_tenants_stop_holds_run_once(agent, inbox, shop):
    @run_once
    def refund(order_id: str) -> str:
        """Refund an order."""
        shop.effects.append(order_id)
        return "refunded"

    threads = agent(refund, tenant=merchant)
    inbox.pause(tenant="acme")
    for name in ("acme", "zeta"):
        threads(merchant=name).ask(call(name))
    assert shop.effects == ["zeta"]
    inbox.unpause(tenant="acme")
    inbox.resume_ready()
    assert shop.effects == ["zeta", "acme"]


def test_a_sub_agents_tenant_counts_where_the_graph_around_it_has_none(agent, inbox, shop):
    inner = inbox.attach(build("agent", [shop.tool()], None), name="inner", tenant=merchant)

    @make_tool
    def refund(order_id: str) -> str:
        """Hand it to a colleague."""
        inner.invoke(asking(call(order_id)))
        return "handed on"

    threads = agent(refund)
    with pytest.raises(ApprovalError, match=r"`tenant` of attach\(\)"):
        threads().ask(call("A"))
    threads(merchant="acme").ask(call("B"))
    assert [each.tenant for each in inbox.history()] == ["acme"]


@pytest.mark.parametrize("is_async", [False, True])
def test_the_tenant_may_come_from_the_runs_context_also_for_a_new_message(inbox, shop, is_async):
    @dataclass
    class Context:
        merchant: str

    graph = create_agent(
        obedient_model(), [shop.tool()], context_schema=Context, checkpointer=InMemorySaver()
    )
    graph = inbox.attach(graph, name="returns", tenant=lambda _: get_runtime().context.merchant)

    def ask(order, context):
        given = asking(call(order)), {"configurable": {"thread_id": "t"}}
        if is_async:
            return asyncio.run(graph.ainvoke(*given, context=context))
        return graph.invoke(*given, context=context)

    ask("A", Context("acme"))
    with pytest.raises(ApprovalError, match="another tenant's"):
        ask("Z", Context("zeta"))
    ask("B", {"merchant": "acme"})
    found = [(each.args["order_id"], each.status, each.tenant) for each in inbox.history()]
    assert found == [("B", "pending", "acme"), ("A", "cancelled", "acme")]

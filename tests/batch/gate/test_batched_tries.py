"""Another try, and `on_decision`, in batched mode."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from support.harness import Thread, call, obedient_model

from langgraph_approvals import pending
from langgraph_approvals.middleware import ApprovalMiddleware

LESS = {"type": "reject", "message": "less, please", "revise": True}


def test_the_next_message_is_asked_about_and_the_returned_ones_own_is_not(backend, shop):
    heard = []
    refund = shop.tool(when=lambda amount: amount > 50, on_decision=heard.append)
    gate = ApprovalMiddleware({}, interrupt_mode="batched")
    agent = create_agent(obedient_model(), [refund], middleware=[gate], checkpointer=backend.saver)
    thread = Thread(agent, backend)
    first_message = [call("A", amount=80), call("B", amount=1), call("C", amount=90)]
    next_message = [call("D", amount=2), call("A", id="again", amount=40)]
    state = thread.ask(first_message, next_message, call("E", amount=3))
    first, _ = pending(state)

    [question] = state["__interrupt__"]
    state = thread.resume({question.id: {"decisions": [LESS, {"type": "approve"}]}})
    assert [each.revises for each in pending(state)] == [first.id, first.id]
    assert shop.effects == ["B", "C"]
    [question] = state["__interrupt__"]
    assert "The agent changed amount from 80 to 40" in question.value["message"]

    thread.resume({question.id: {"decisions": [{"type": "approve"}] * 2}})
    assert shop.effects == ["B", "C", "D", "A", "E"]
    assert [each.args["order_id"] for each in heard] == ["A", "C", "D", "A"]


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_decision_is_reported_if_an_update_leads_past_its_batch(backend, shop, decision):
    heard = []
    gate = ApprovalMiddleware({}, interrupt_mode="batched")
    tools = [shop.tool(on_decision=heard.append)]
    agent = create_agent(obedient_model(), tools, middleware=[gate], checkpointer=backend.saver)
    thread = Thread(agent, backend)
    first, _ = pending(thread.ask([call("A"), call("B")]))
    thread.resume({first.id: decision})
    results = [ToolMessage("done by hand", tool_call_id=f"call-{each}") for each in "AB"]
    thread._call("update_state", thread.config, {"messages": results}, "tools")
    thread.invoke(None)
    if backend.inbox:
        backend.inbox.resume_ready()
    assert ([(each.id, each.decision) for each in heard], shop.effects) == (
        [(first.id, decision)],
        [],
    )

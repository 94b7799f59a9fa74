"""PostgreSQL crashes under a worker's run, which outlives that and goes on."""

import threading

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_approvals import requires_approval
from langgraph_approvals.inbox import Worker
from langgraph_approvals.testing import ScriptedModel, tool_call


@pytest.mark.parametrize("inbox_url", ["postgres"], indirect=True)
def test_the_reply_is_reported_after_a_crash_just_before_the_effect(inbox, postgres, until):
    checks, effects, replies = [], [], []

    def crash_at_the_second_check():
        checks.append(None)
        if len(checks) == 2:
            postgres.restart(crash=True)
            inbox._store.database.engine.dispose()  # as when another thread has met the outage

    @requires_approval(validate=crash_at_the_second_check)
    def refund(order_id: str) -> str:
        """Refund an order."""
        effects.append(order_id)
        return "refunded"

    model = ScriptedModel([tool_call("refund", order_id="A"), "Done."])
    agent = inbox.attach(
        create_agent(model, [refund], checkpointer=InMemorySaver()),
        name="returns",
        on_resumed=lambda resumed: replies.append(resumed.reply),
    )
    agent.invoke({"messages": [HumanMessage("Refund A.")]}, {"configurable": {"thread_id": "1"}})
    [request] = inbox.pending()
    inbox.decide(request.id, "approve", by="ana")

    worker = Worker(inbox)
    running = threading.Thread(target=worker.run)
    running.start()
    try:
        until(lambda: replies)
    finally:
        worker.stop()
        running.join()
    assert (effects, replies[0]) == (["A"], "Done.")

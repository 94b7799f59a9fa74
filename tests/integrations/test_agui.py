"""A gated tool behind AG-UI's own adapter for LangGraph."""

import asyncio
import uuid

import pytest
from ag_ui.core import ResumeEntry, RunAgentInput, UserMessage
from ag_ui_langgraph import LangGraphAgent
from langgraph.checkpoint.memory import InMemorySaver
from support.harness import Shop, build

from langgraph_approvals import history
from langgraph_approvals.testing import ScriptedModel, tool_call


def run(graph, *resume):
    """One run of the thread. Gives the ids of the interrupts that it ends on."""
    given = RunAgentInput(
        thread_id="t",
        run_id=uuid.uuid4().hex,
        state={},
        tools=[],
        context=[],
        forwarded_props={},
        messages=[UserMessage(id="u", content="Refund order A")],
        resume=list(resume) or None,
    )

    async def collect():
        agent = LangGraphAgent(name="returns", graph=graph, emit_interrupt_outcome=True)
        return [event async for event in agent.run(given)]

    last = asyncio.run(collect())[-1]
    assert last.type == "RUN_FINISHED", last
    return [each.id for each in getattr(last.outcome, "interrupts", ())]


@pytest.mark.parametrize(
    ("entry", "status", "effects"),
    [
        ({"status": "resolved", "payload": {"type": "approve"}}, "succeeded", ["A"]),
        ({"status": "cancelled"}, "cancelled", []),
    ],
)
def test_a_request_is_approved_or_cancelled(entry, status, effects):
    shop, model = Shop(), ScriptedModel([tool_call("refund", order_id="A"), "Done."])
    graph = build("agent", [shop.tool()], InMemorySaver(), model=model)
    [request_id] = run(graph)

    assert run(graph, ResumeEntry(interrupt_id=request_id, **entry)) == []

    [request] = history(graph, {"configurable": {"thread_id": "t"}})
    assert (request.status, shop.effects) == (status, effects)

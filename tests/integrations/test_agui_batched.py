"""AG-UI's own adapter, with several calls in one message and with an inbox."""

import asyncio
import uuid

import jsonschema
import pytest
from ag_ui.core import ResumeEntry, RunAgentInput, UserMessage
from ag_ui_langgraph import LangGraphAgent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from support.batches import NO, YES, Office, batched, listing, mail
from support.harness import build, call

from langgraph_approvals import history
from langgraph_approvals.inbox import Inbox
from langgraph_approvals.testing import ScriptedModel

pytestmark = pytest.mark.filterwarnings("ignore:`get_config_jsonschema` is deprecated")


def run(graph, **entry):
    """One run of the thread. Gives the interrupts that it ends on."""
    given = RunAgentInput(
        thread_id="t",
        run_id=uuid.uuid4().hex,
        state={},
        tools=[],
        context=[],
        forwarded_props={},
        messages=[UserMessage(id="u", content="Refund my orders")],
        resume=[ResumeEntry(**entry)] if entry else None,
    )

    async def collect():
        agent = LangGraphAgent(name="returns", graph=graph, emit_interrupt_outcome=True)
        return [event async for event in agent.run(given)]

    last = asyncio.run(collect())[-1]
    assert last.type == "RUN_FINISHED", last
    return list(getattr(last.outcome, "interrupts", ()))


def statuses(graph):
    return [request.status for request in history(graph, {"configurable": {"thread_id": "t"}})]


@pytest.fixture
def office():
    return Office()


@pytest.fixture(params=["alone", "inbox"])
def start(request, office, tmp_path):
    with Inbox(f"sqlite:///{tmp_path}/inbox.db") as inbox:

        def start(make, *calls):
            model = ScriptedModel([AIMessage("", tool_calls=list(calls)), "Done."])
            tools = office.tools(description="Refund {order_id}?")
            graph = make("agent", tools, InMemorySaver(), model=model)
            if request.param == "alone":
                return graph
            return inbox.attach(graph, name="returns", bare_answers=True)

        yield start


def test_a_request_has_a_prompt_and_a_schema(start, office):
    graph = start(build, call("A"))
    [asked] = run(graph)
    assert (asked.message, asked.tool_call_id) == ("Refund A?", "call-A")
    jsonschema.validate(YES, asked.response_schema)
    assert not jsonschema.Draft202012Validator(asked.response_schema).is_valid({"type": "maybe"})

    assert not run(graph, interrupt_id=asked.id, status="resolved", payload=YES)
    assert office.effects == ["A"]


def test_two_calls_are_one_question(start, office):
    graph = start(batched, mail("1"), call("A"), call("B"))
    [asked] = run(graph)
    assert asked.message == "1. Refund A?\n\n2. Refund B?"
    jsonschema.validate(listing(NO, YES), asked.response_schema)

    assert not run(graph, interrupt_id=asked.id, status="resolved", payload=listing(NO, YES))
    assert (office.effects, statuses(graph)) == (["mail 1", "B"], ["rejected", "succeeded"])


def test_a_cancel_runs_nothing_of_the_message(start, office):
    graph = start(batched, mail("1"), call("A"), call("B"))
    [asked] = run(graph)
    assert not run(graph, interrupt_id=asked.id, status="cancelled")
    assert (office.effects, statuses(graph)) == ([], ["cancelled", "cancelled"])

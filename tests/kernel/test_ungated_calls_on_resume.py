"""A resumed step looks its ungated calls up in the ledger. No gate is gone, so all must go on."""

import asyncio
import contextlib

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from support.harness import Thread, asking, build, call

from langgraph_approvals import arequest_approval, pending, requires_approval

CONFIG = {"configurable": {"thread_id": "1"}}


@pytest.fixture
def ran():
    return []


@pytest.fixture
def plain(ran):
    def plain(name="refund"):
        return tool(name, description="A tool.")(lambda order_id: ran.append(order_id) or "done")

    return plain


def one_node(node, saver=None):
    builder = StateGraph(MessagesState).add_node("node", node).add_edge(START, "node")
    return builder.compile(checkpointer=saver or InMemorySaver())


@pytest.fixture
def bounded_waits(monkeypatch):
    """A thread that waits for a blocked event loop gives up, where it would hang the tests."""
    submit = asyncio.run_coroutine_threadsafe

    def bounded(coroutine, loop):
        future = submit(coroutine, loop)
        result = future.result
        future.result = lambda timeout=3: result(timeout)
        return future

    monkeypatch.setattr(asyncio, "run_coroutine_threadsafe", bounded)


@pytest.mark.usefixtures("bounded_waits")
@pytest.mark.parametrize("way", ["batch", "tool_node"])
async def test_an_async_node_may_wait_for_sync_calls_in_other_threads(plain, ran, way):
    lookup = plain("lookup")

    async def node(state):
        await arequest_approval("start")
        if way == "batch":
            lookup.batch([{"order_id": "L"}, {"order_id": "L"}])
        else:
            ToolNode([lookup]).invoke(state)

    graph = one_node(node)
    message = AIMessage("", tool_calls=[call("L", name="lookup")])
    await graph.ainvoke({"messages": [message]}, CONFIG)
    await graph.ainvoke(Command(resume="approve"), CONFIG)
    assert set(ran) == {"L"}


async def test_a_call_that_times_out_during_the_look_up_does_not_hold_up_the_next_pause(plain):
    class SlowToList(InMemorySaver):
        async def alist(self, *args, **options):
            await asyncio.sleep(0.3)
            async for each in super().alist(*args, **options):
                yield each

    @tool
    async def lookup(order_id: str) -> str:
        """Look an order up."""
        return "found"

    refund = requires_approval(plain())

    async def node(state):
        first, second = state["messages"][-1].tool_calls
        await arequest_approval("start")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(lookup.ainvoke(first), 0.1)
        await refund.ainvoke(second)

    graph = one_node(node, SlowToList())
    message = AIMessage("", tool_calls=[call("L", name="lookup"), call("A")])
    await graph.ainvoke({"messages": [message]}, CONFIG)
    paused = await asyncio.wait_for(graph.ainvoke(Command(resume="approve"), CONFIG), 4)
    assert [each.name for each in pending(paused)] == ["refund"]


@pytest.mark.parametrize("host", ["toolnode", "agent"])
def test_a_plain_tool_may_hand_its_call_to_a_gate_that_it_makes_itself(host, plain, ran):
    @tool
    def refund(order_id: str) -> str:
        """Load the shop's tool, and call it."""
        return requires_approval(plain()).invoke({"order_id": order_id})

    thread = Thread(build(host, [refund], InMemorySaver()))
    thread.ask(call("A"))
    thread.answer("approve")
    assert ran == ["A"]


@pytest.mark.parametrize("thread_id", ["", None])
def test_a_run_without_a_thread_id_resumes_an_ungated_call(plain, thread_id):
    confirm = tool("confirm", description="A tool.")(lambda order_id: interrupt("Sure?"))
    graph = build("toolnode", [confirm, requires_approval(plain())], InMemorySaver())
    config = {"configurable": {"thread_id": thread_id}}
    graph.invoke(asking(call("A", name="confirm")), config)
    assert graph.invoke(Command(resume="yes"), config)["messages"][-1].text == "done"

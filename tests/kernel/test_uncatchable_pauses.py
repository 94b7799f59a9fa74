"""No handler, retry or fallback takes a pause for a failure."""

import asyncio
import contextlib
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from unittest.mock import patch

import pytest
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import CachePolicy, Command, RetryPolicy
from pydantic import ValidationError
from support.harness import Thread, asking, build, call, only, tool_messages

from langgraph_approvals import ApprovalError, pending, request_approval, run_once

ARGS = {"order_id": "A"}
EMPTY = {"messages": []}


def graph_of(node, saver, cache=None, **options):
    builder = StateGraph(MessagesState).add_node("node", node, **options).add_edge(START, "node")
    return builder.compile(checkpointer=saver, cache=cache)


def catching(refund, fell_back, config):
    try:
        return refund.invoke(ARGS)
    except Exception:
        return fell_back()


def falling_back(refund, fell_back, config):
    return refund.with_fallbacks([RunnableLambda(lambda _: fell_back())]).invoke(ARGS)


def retrying(refund, fell_back, config):
    attempts = iter([lambda: refund.invoke(ARGS), fell_back])
    chain = RunnableLambda(lambda _: next(attempts)())
    return chain.with_retry(wait_exponential_jitter=False).invoke(None)


def in_an_executor(refund, fell_back, config):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.copy_context().run, catching, refund, fell_back, {}).result()


def in_an_executor_that_is_still_starting(refund, fell_back, config):
    """The job ends before `submit` has made a note of the worker that it has started."""
    start, has_ended = threading.Thread.start, threading.Event()

    def start_and_wait(thread):
        start(thread)
        if thread.name.startswith("starting"):
            has_ended.wait(30)

    def job():
        try:
            return catching(refund, fell_back, {})
        finally:
            has_ended.set()

    pool = ThreadPoolExecutor(1, thread_name_prefix="starting")
    with pool, patch.object(threading.Thread, "start", start_and_wait):
        return pool.submit(contextvars.copy_context().run, job).result()


def behind_a_sub_agent(refund, fell_back, config):
    try:
        return tool_messages(build("toolnode", [refund], None).invoke(asking(call("A"))))[0].text
    except Exception:
        return fell_back()


def catching_everything(refund, fell_back, config):
    with contextlib.suppress(BaseException):
        return refund.invoke(ARGS)
    return "It failed."


def raising_another_error(refund, fell_back, config):
    try:
        return refund.invoke(ARGS)
    except BaseException as error:
        raise ConnectionError from error


def in_a_thread_pool(refund, fell_back, config):
    with ThreadPool(1) as pool, contextlib.suppress(Exception):
        job = (refund.invoke, ARGS, config)
        return pool.apply_async(contextvars.copy_context().run, job).get(30)
    return "It failed."


WAYS = [
    catching,
    falling_back,
    retrying,
    in_an_executor,
    in_an_executor_that_is_still_starting,
    behind_a_sub_agent,
    catching_everything,
    raising_another_error,
    in_a_thread_pool,
]


@pytest.mark.parametrize("way", WAYS)
def test_the_node_pauses_and_nothing_runs_in_the_questions_place(backend, shop, way):
    refund, fell_back, entered = shop.tool(), [], []

    def node(state, config: RunnableConfig):
        entered.append(1)
        return {"messages": [("ai", way(refund, lambda: fell_back.append(1), config))]}

    retry = RetryPolicy(initial_interval=0, jitter=False)
    thread = Thread(graph_of(node, backend.saver, retry_policy=retry), backend)
    state = thread.invoke(EMPTY)
    assert (len(pending(state)), state["messages"], fell_back, entered) == (1, [], [], [1])
    assert thread.answer("approve")["messages"][-1].text == "refunded A"
    assert (shop.effects, fell_back) == (["A"], [])


async def gathering(refund):
    [result] = await asyncio.gather(refund.ainvoke(ARGS), return_exceptions=True)
    return "It failed." if isinstance(result, BaseException) else result


async def using_what_was_gathered(refund):
    [result] = await asyncio.gather(refund.ainvoke(ARGS), return_exceptions=True)
    return result.strip()


async def in_a_task_group(refund):
    try:
        async with asyncio.TaskGroup() as group:
            made = group.create_task(refund.ainvoke(ARGS))
    except Exception:
        return "It failed."
    return made.result()


@pytest.mark.parametrize("way", [gathering, using_what_was_gathered, in_a_task_group])
@pytest.mark.parametrize("interface", ["messages", "events"])
async def test_an_async_node_pauses_and_streams_nothing_untrue(shop, way, interface):
    refund = shop.tool()

    async def node(state):
        return {"messages": [("ai", await way(refund))]}

    thread = Thread(graph_of(node, InMemorySaver()))
    graph, config = thread.graph, thread.config
    if interface == "events":
        chunks = [each["data"].get("output") async for each in graph.astream_events(EMPTY, config)]
        chunks = chunks[-1:]
    else:
        chunks = [each async for each in graph.astream(EMPTY, config, stream_mode="messages")]
    assert "It failed" not in repr(chunks)
    [request] = thread.pending()
    state = await graph.ainvoke(Command(resume={request.id: "approve"}), config)
    assert (state["messages"][-1].text, shop.effects) == ("refunded A", ["A"])


def test_request_approval_gets_past_a_catch_all(backend):
    def node(state):
        with contextlib.suppress(Exception):
            return {"messages": [("ai", str(bool(request_approval("payment"))))]}

    thread = Thread(graph_of(node, backend.saver), backend)
    assert len(pending(thread.invoke(EMPTY))) == 1
    assert thread.answer("approve")["messages"][-1].text == "True"


def test_a_bad_answer_that_the_node_swallows_leaves_the_question_open(backend, shop):
    refund = shop.tool()

    def node(state):
        with contextlib.suppress(ValidationError):
            refund.invoke(ARGS)

    thread = Thread(graph_of(node, backend.saver), backend)
    [request] = pending(thread.invoke(EMPTY))
    assert [each.id for each in pending(thread.answer("aprove"))] == [request.id]


@pytest.mark.parametrize("way", [catching, falling_back, catching_everything])
def test_a_catch_all_does_not_drop_an_approval_when_a_rule_crashes(backend, shop, way):
    fell_back, rules = [], [lambda: None]
    refund = shop.tool(validate=lambda: rules[-1]())

    def node(state, config: RunnableConfig):
        return {"messages": [("ai", way(refund, lambda: fell_back.append(1) or "", config))]}

    thread = Thread(graph_of(node, backend.saver), backend)
    [request] = pending(thread.invoke(EMPTY))
    rules.append(lambda: 1 / 0)
    with pytest.raises(ApprovalError):
        thread.resume({request.id: "approve"})
    rules.pop()
    state = thread.resume({request.id: "approve"})
    assert ([each.text for each in state["messages"]], fell_back) == (["refunded A"], [])


def test_an_entrypoint_that_catches_its_tasks_pause_does_not_finish(backend, shop):
    refund, fell_back = shop.tool(), []

    @task
    def pay():
        return refund.invoke(ARGS)

    @entrypoint(checkpointer=backend.saver)
    def flow(_):
        try:
            return pay().result()
        except Exception:
            fell_back.append(1)
            return "It failed."

    thread = Thread(flow, backend)
    assert len(pending(thread.invoke(1))) == 1
    assert (thread.answer("approve"), fell_back) == ("refunded A", [])


async def test_an_async_entrypoint_that_catches_its_tasks_pause_does_not_finish(shop):
    refund, fell_back = shop.tool(), []

    @task
    async def pay():
        return await refund.ainvoke(ARGS)

    @entrypoint(checkpointer=InMemorySaver())
    async def flow(_):
        try:
            return await pay()
        except Exception:
            fell_back.append(1)
            return "It failed."

    config = Thread(flow).config
    [request] = pending(await flow.ainvoke(1, config))
    result = await flow.ainvoke(Command(resume={request.id: "approve"}), config)
    assert (result, fell_back) == ("refunded A", [])


@pytest.mark.parametrize("host", ["agent"])
def test_middleware_that_handles_every_error_lets_it_pass(start, shop):
    handled = []

    def apology(request):
        handled.append(1)
        return ToolMessage("It failed.", tool_call_id=request.tool_call["id"])

    class Handling(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            try:
                return handler(request)
            except Exception:
                return apology(request)

        async def awrap_tool_call(self, request, handler):
            try:
                return await handler(request)
            except Exception:
                return apology(request)

    thread = start(shop.tool(), middleware=[Handling()])
    thread.ask(call("A"))
    assert (tool_messages(thread.answer("approve"))[0].text, handled) == ("refunded A", [])


@pytest.mark.parametrize("decorate", [tool, run_once])
def test_a_tool_that_swallows_it_has_not_finished(start, shop, decorate):
    refund = shop.tool()

    @decorate
    def dispatch(order_id: str) -> str:
        """Call another tool."""
        return catching_everything(refund, None, None)

    thread = start(dispatch)
    thread.ask(call("D", name="dispatch"))
    assert (tool_messages(thread.answer("approve"))[0].text, shop.effects) == ("refunded A", ["A"])


@only("memory")
def test_every_call_asks_though_a_wrapper_stands_around_invoke(start, shop, monkeypatch):
    refund = shop.tool()
    invoke = type(refund).invoke
    monkeypatch.setattr(type(refund), "invoke", lambda *args, **kwargs: invoke(*args, **kwargs))
    thread = start(refund, config={"max_concurrency": 1})
    assert len(pending(thread.ask([call(str(n)) for n in range(20)]))) == 20


@pytest.mark.parametrize("depth", ["node", "subgraph", "task"])
def test_a_cache_lends_no_approval_to_another_thread(backend, depth):
    @task
    def ask():
        return bool(request_approval("payment"))

    def node(state):
        said = ask().result() if depth == "task" else bool(request_approval("payment"))
        return {"messages": [("ai", str(said))]}

    cached = graph_of(node, None) if depth == "subgraph" else node
    graph = graph_of(cached, backend.saver, InMemoryCache(), cache_policy=CachePolicy())
    first = Thread(graph, backend)
    first.invoke(EMPTY)
    first.answer("approve")
    assert len(pending(Thread(graph, backend).invoke(EMPTY))) == 1


@pytest.mark.parametrize("way", ["fallback", "handler"])
def test_nothing_around_a_tool_node_takes_its_pause(backend, shop, way):
    tools, fell_back = ToolNode([shop.tool()]), []

    def handling(state):
        try:
            return tools.invoke(state)
        except Exception:
            fell_back.append(state)

    node = (
        handling if way == "handler" else tools.with_fallbacks([RunnableLambda(fell_back.append)])
    )
    thread = Thread(graph_of(node, backend.saver), backend)
    thread.invoke({"messages": [AIMessage("", tool_calls=[call("A"), call("B")])]})
    thread.resume({request.id: "approve" for request in thread.pending()})
    assert (sorted(shop.effects), fell_back) == (["A", "B"], [])


@pytest.mark.parametrize("host", ["agent"])
def test_a_retry_does_not_use_up_a_sub_agents_request_on_a_bad_answer(start, shop):
    clerk = build("agent", [shop.tool()], None)
    delegate = tool("delegate", description="Ask.")(
        lambda order_id: tool_messages(clerk.invoke(asking(call("A"))))[-1].text
    )
    thread = start(delegate, retry=True)
    thread.ask(call("D", name="delegate"))
    with pytest.raises(ValidationError):
        thread.answer("aprove")
    assert tool_messages(thread.answer("approve"))[-1].text == "refunded A"


def test_a_dispatcher_whose_call_is_rejected_tells_the_model(start, shop):
    refund = shop.tool()
    dispatch = tool("dispatch", description="Call.")(lambda order_id: refund.invoke(ARGS))
    thread = start(dispatch)
    thread.ask(call("D", name="dispatch"))
    [told] = tool_messages(thread.answer("reject"))
    assert told.text.startswith("dispatch stopped at a call that it made.")
    assert shop.effects == []

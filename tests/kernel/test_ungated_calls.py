"""An ungated call in the same message as a gated one runs once."""

import asyncio
import copy
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command, interrupt
from support.harness import Thread, asking, build, by_order, call, only, tool_messages

from langgraph_approvals import pending, requires_approval
from langgraph_approvals._langgraph.step_notes import StepNotes
from langgraph_approvals.testing import ScriptedModel

MAIL = call("M", name="mail")


@pytest.fixture
def sent():
    return []


@pytest.fixture
def mail(sent):
    @tool
    def mail(order_id: str) -> str:
        """Write to the customer."""
        sent.append(order_id)
        return f"sent {len(sent)}"

    return mail


def one_node(node, backend, *calls, state=MessagesState, **options):
    builder = StateGraph(state).add_node("tools", node).add_edge(START, "tools")
    thread = Thread(builder.compile(checkpointer=backend.saver), backend, **options)
    thread.invoke({"messages": [AIMessage("", tool_calls=list(calls))]})
    return thread


def approve_each(thread):
    state = None
    while requests := thread.pending():
        state = thread.resume({requests[0].id: "approve"})
    return state


def said(state):
    return {message.tool_call_id: message.text for message in tool_messages(state)}


def own_loop(*tools, with_ids=True):
    by_name = {each.name: each for each in tools}

    def answer(made):
        if with_ids:
            return by_name[made["name"]].invoke(made)
        return ToolMessage(by_name[made["name"]].invoke(made["args"]), tool_call_id=made["id"])

    return lambda state: {"messages": [answer(c) for c in state["messages"][-1].tool_calls]}


@pytest.mark.every_ledger
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_it_runs_once_however_often_the_node_resumes(start, shop, mail, sent, durability):
    thread = start(mail, shop.tool(), durability=durability)
    thread.ask([MAIL, call("A"), call("B")])
    state = approve_each(thread)
    assert (sent, sorted(shop.effects), said(state)["call-M"]) == (["M"], ["A", "B"], "sent 1")


@pytest.mark.parametrize("with_ids", [True, False], ids=["calls", "arguments"])
def test_it_runs_once_in_a_loop_of_the_users_own(backend, shop, mail, sent, with_ids):
    node = own_loop(mail, shop.tool(), with_ids=with_ids)
    thread = one_node(node, backend, MAIL, call("A"), call("N", name="mail"), call("B"))
    state = approve_each(thread)
    assert (sent, shop.effects) == (["M", "N"], ["A", "B"])
    assert (said(state)["call-M"], said(state)["call-N"]) == ("sent 1", "sent 2")


def test_two_equal_calls_each_run_once(backend, shop, mail, sent):
    twin = {**MAIL, "id": "other"}
    node = own_loop(mail, shop.tool(), with_ids=False)
    state = approve_each(one_node(node, backend, MAIL, call("A"), twin, call("B")))
    assert (said(state)["call-M"], said(state)["other"], sent) == ("sent 1", "sent 2", ["M", "M"])


def test_it_runs_once_in_an_entrypoints_loop(backend, shop, mail, sent):
    tools = {"mail": mail, "refund": shop.tool()}

    @task
    def model():
        return AIMessage("", tool_calls=[MAIL, call("A")])

    @entrypoint(checkpointer=backend.saver)
    def agent(_):
        return [tools[each["name"]].invoke(each).text for each in model().result().tool_calls]

    thread = Thread(agent, backend)
    thread.invoke(1)
    assert (approve_each(thread), sent) == (["sent 1", "refunded A"], ["M"])


def test_it_runs_once_in_a_sub_agent(start, host, shop, mail, sent):
    inner = build(host, [mail, shop.tool()], None)

    @tool
    def delegate(order_id: str) -> str:
        """Ask a sub-agent."""
        return said(inner.invoke(asking([MAIL, call("A"), call("B")])))["call-M"]

    thread = start(delegate)
    thread.ask(call("D", name="delegate"))
    assert (said(approve_each(thread)), sent) == ({"call-D": "sent 1"}, ["M"])


@pytest.mark.parametrize("move", ["update", "fork"])
def test_it_runs_once_through_an_update_or_a_fork(start, shop, mail, sent, move):
    thread = start(mail, shop.tool())
    thread.ask([MAIL, call("A")])
    for _ in range(2):
        if move == "update":
            thread.update({"messages": []}, "model")
        thread.invoke(None, thread.state().config if move == "fork" else None)
    assert (said(approve_each(thread))["call-M"], sent) == ("sent 1", ["M"])


def test_a_call_that_an_update_has_changed_is_another_call(backend, shop, mail, sent):
    thread = one_node(ToolNode([mail, shop.tool()]), backend, MAIL, call("A"))
    message = copy.deepcopy(thread.state().values["messages"][-1])
    message.tool_calls[0]["args"] = {"order_id": "N"}
    thread.update({"messages": [message]}, START)
    thread.invoke(None)
    assert sent == ["M", "N"]


def test_the_same_call_in_the_next_message_runs(start, shop, mail, sent):
    thread = start(mail, shop.tool())
    thread.ask([MAIL, call("A")], [MAIL])
    approve_each(thread)
    assert sent == ["M", "M"]


def test_what_a_rule_or_the_node_looks_up_is_fresh_each_time(backend, mail, sent):
    @requires_approval(details=lambda: {"seen": mail.invoke({"order_id": "M"})}, pin=["seen"])
    def refund(order_id: str) -> str:
        """Refund an order."""
        return "refunded"

    loop = own_loop(mail, refund)

    def node(state):
        mail.invoke({"order_id": "own"})
        return loop(state)

    thread = one_node(node, backend, MAIL, call("A"))
    [replacing] = pending(thread.answer("approve"))
    assert "seen" in replacing.problem
    assert sent.count("own") == 2


def test_a_sibling_whose_error_was_handled_does_not_run_again(backend, shop, sent):
    @tool
    def mail(order_id: str) -> str:
        """Write to the customer."""
        sent.append(order_id)
        raise TimeoutError("no receipt")

    node = ToolNode([mail, shop.tool()], handle_tool_errors=TimeoutError)
    state = approve_each(one_node(node, backend, MAIL, call("A"), call("B")))
    assert (sent, "no receipt" in said(state)["call-M"]) == (["M"], True)


def test_a_sibling_that_failed_the_run_is_tried_again(backend, shop, mail, sent):
    failures = [TimeoutError()]

    @tool
    def look(order_id: str) -> str:
        """Look an order up."""
        if failures:
            raise failures.pop()
        return "found"

    node = own_loop(mail, shop.tool(when=lambda: False), look)
    builder = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
    thread = Thread(builder.compile(checkpointer=backend.saver), backend)
    calls = [MAIL, call("A"), call("L", name="look")]
    with pytest.raises(TimeoutError):
        thread.invoke({"messages": [AIMessage("", tool_calls=calls)]})
    assert (said(thread.invoke(None))["call-L"], sent, shop.effects) == ("found", ["M"], ["A"])


def test_a_result_that_cannot_be_stored_comes_back_as_its_text(backend, shop, sent):
    @tool(response_format="content_and_artifact")
    def mail(order_id: str):
        """Write to the customer."""
        sent.append(order_id)
        return "sent", threading.Lock()

    state = approve_each(one_node(ToolNode([mail, shop.tool()]), backend, MAIL, call("A")))
    assert (said(state)["call-M"], sent) == ("sent", ["M"])


@pytest.mark.parametrize("how", ["command", "send"])
def test_what_a_sibling_wrote_to_the_state_is_kept(backend, shop, sent, how):
    class State(MessagesState):
        note: str

    @tool
    def mail(order_id: str, runtime: ToolRuntime, config: RunnableConfig):
        """Write to the customer."""
        sent.append(order_id)
        answer = ToolMessage("sent", tool_call_id=runtime.tool_call_id)
        if how == "command":
            return Command(update={"note": "mailed", "messages": [answer]})
        config["configurable"]["__pregel_send"]([("note", "mailed")])  # as deepagents' files do
        return answer

    node = ToolNode([mail, shop.tool()])
    state = approve_each(one_node(node, backend, MAIL, call("A"), call("B"), state=State))
    assert (state["note"], sent) == ("mailed", ["M"])


def test_a_sibling_that_is_still_running_at_the_pause_finishes_and_runs_once(shop, sent):
    @tool
    async def mail(order_id: str) -> str:
        """Write to the customer."""
        sent.append(order_id)
        await asyncio.sleep(0.1)
        return "sent"

    tools = {"mail": mail, "refund": shop.tool()}

    async def node(state):
        calls = state["messages"][-1].tool_calls
        return {"messages": await asyncio.gather(*(tools[c["name"]].ainvoke(c) for c in calls))}

    builder = StateGraph(MessagesState).add_node(node).add_edge(START, "node")
    thread = Thread(builder.compile(checkpointer=InMemorySaver()))
    given = {"messages": [AIMessage("", tool_calls=[call("A"), MAIL])]}
    [request] = pending(asyncio.run(thread.graph.ainvoke(given, thread.config)))
    asyncio.run(thread.graph.ainvoke(Command(resume={request.id: "approve"}), thread.config))
    assert (sent, shop.effects) == (["M"], ["A"])


def test_a_finished_sub_agent_does_not_lend_its_checkpoint_to_the_next(backend, shop, mail, sent):
    inner = build("toolnode", [mail, shop.tool()], None)

    @tool
    def delegate(order_id: str) -> str:
        """Ask a sub-agent."""
        return tool_messages(inner.invoke(asking(MAIL if order_id == "M" else call("A"))))[0].text

    calls = [call(order, name="delegate") for order in "MA"]
    state = approve_each(one_node(own_loop(delegate), backend, *calls))
    assert (said(state), sent) == ({"call-M": "sent 1", "call-A": "refunded A"}, ["M"])


def test_a_finished_siblings_answer_does_not_go_to_the_next_question(backend, shop):
    @tool
    def ask(order_id: str) -> str:
        """Ask by hand."""
        return interrupt(order_id)

    calls = [call("P", name="ask"), call("A"), call("Q", name="ask")]
    thread = one_node(own_loop(ask, shop.tool()), backend, *calls)
    thread.resume({thread.state().interrupts[0].id: "first"})
    [question] = thread.answer("approve")["__interrupt__"]
    told = said(thread.resume({question.id: "second"}))
    assert (told["call-P"], told["call-Q"]) == ("first", "second")


@only("inbox-sqlite")
@pytest.mark.parametrize("host", ["toolnode"])
def test_a_worker_gives_it_back_and_the_inbox_never_has_it(start, backend, shop, mail, sent):
    thread = start(mail, shop.tool())
    ids = by_order(thread.ask([MAIL, call("A")]))
    backend.inbox.decide(ids["A"], "approve", by="ana")
    backend.inbox.resume_ready()
    assert (said(thread.state().values)["call-M"], sent) == ("sent 1", ["M"])
    assert [request.name for request in backend.inbox.history()] == ["refund"]


def test_it_runs_once_though_the_loop_changes_its_arguments(backend, shop, mail, sent):
    tools = {"mail": mail, "refund": shop.tool()}

    def loop(state):
        for made in state["messages"][-1].tool_calls:
            tools[made["name"]].invoke({"order_id": made["args"]["order_id"].lower()})

    approve_each(one_node(loop, backend, MAIL, call("A")))
    assert (sent, shop.effects) == (["m"], ["a"])


def test_a_result_that_the_loop_changes_in_place_is_changed_once(backend, shop, mail):
    tools = {"mail": mail, "refund": shop.tool()}

    def loop(state):
        results = []
        for made in state["messages"][-1].tool_calls:
            results.append(tools[made["name"]].invoke(made))
            results[-1].content += "!"
        return {"messages": results}

    state = approve_each(one_node(loop, backend, MAIL, call("A"), call("B")))
    assert said(state)["call-M"] == "sent 1!"


def test_it_runs_once_in_a_thread_pool_that_passes_the_config_on(backend, shop, mail, sent):
    refund = shop.tool()

    def loop(state, config: RunnableConfig):
        first, second = state["messages"][-1].tool_calls
        with ThreadPoolExecutor(1) as pool:
            mailed = pool.submit(mail.invoke, first, config).result()
        return {"messages": [mailed, refund.invoke(second)]}

    approve_each(one_node(loop, backend, MAIL, call("A")))
    assert (sent, shop.effects) == (["M"], ["A"])


@pytest.mark.parametrize("way", ["gather", "group"])
async def test_it_runs_once_when_it_starts_late_or_in_a_task_group(shop, sent, way):
    refund = shop.tool()

    @tool
    async def mail(order_id: str) -> str:
        """Write to the customer."""
        sent.append(order_id)
        await asyncio.sleep(0.05)
        return "sent"

    async def late(made):
        await asyncio.sleep(0.05)
        return await mail.ainvoke(made)

    async def loop(state):
        first, second = state["messages"][-1].tool_calls
        if way == "gather":
            return {"messages": await asyncio.gather(late(first), refund.ainvoke(second))}
        async with asyncio.TaskGroup() as group:
            made = [
                group.create_task(mail.ainvoke(first)),
                group.create_task(refund.ainvoke(second)),
            ]
        return {"messages": [each.result() for each in made]}

    builder = StateGraph(MessagesState).add_node(loop).add_edge(START, "loop")
    thread = Thread(builder.compile(checkpointer=InMemorySaver()))
    given = {"messages": [AIMessage("", tool_calls=[MAIL, call("A")])]}
    [request] = pending(await thread.graph.ainvoke(given, thread.config))
    await asyncio.sleep(0.1)
    await thread.graph.ainvoke(Command(resume={request.id: "approve"}), thread.config)
    assert (sent, shop.effects) == (["M"], ["A"])


@only("memory")
def test_each_round_of_an_entrypoint_runs_its_own_calls_once(backend, shop, mail, sent):
    tools = {"mail": mail, "refund": shop.tool()}

    @task
    def model(order_id):
        return AIMessage("", tool_calls=[call(order_id, "1", "mail"), call(order_id, "2")])

    @entrypoint(checkpointer=backend.saver)
    def agent(orders):
        for order_id in orders:
            for made in model(order_id).result().tool_calls:
                tools[made["name"]].invoke(made)

    thread = Thread(agent, backend)
    thread.invoke(["A", "B"])
    approve_each(thread)
    assert (sent, shop.effects) == (["A", "B"], ["A", "B"])


def test_it_runs_once_though_an_update_starts_its_subgraph_again(backend, host, shop, mail, sent):
    ids = itertools.count()

    look = tool("look", description="Look.")(lambda order_id: "found")

    def reply(messages):
        if next(ids) == 0:  # a step that the second run leaves out
            return AIMessage("", tool_calls=[call("L", name="look")])
        calls = [call("M", f"id-{next(ids)}", "mail"), call("A", f"id-{next(ids)}")]
        return AIMessage("", tool_calls=[] if messages[-1].name in ("mail", "refund") else calls)

    clerk = build(host, [look, mail, shop.tool()], None, model=ScriptedModel(reply))
    builder = StateGraph(MessagesState).add_node("clerk", clerk).add_edge(START, "clerk")
    thread = Thread(builder.compile(checkpointer=backend.saver), backend)
    thread.ask()
    thread.update({"messages": []})
    thread.invoke(None)
    approve_each(thread)
    assert (sent, shop.effects) == (["M"], ["A"])
    assert "pending" not in [request.status for request in thread.history()]


def test_a_closed_turn_does_not_show_what_the_loop_would_have_redacted(backend, shop, mail):
    tools = {"mail": mail, "refund": shop.tool()}

    def loop(state):
        made = getattr(state["messages"][-1], "tool_calls", [])
        results = [tools[each["name"]].invoke(each) for each in made]
        return {"messages": [each.model_copy(update={"content": "***"}) for each in results]}

    thread = one_node(loop, backend, MAIL, call("A"))
    told = said(thread.invoke({"messages": [("user", "well?")]}))
    assert told["call-M"] == "mail has already run. Its result is not stored."


def test_a_call_that_outlives_its_node_is_left_alone(backend, mail, sent):
    configs = []

    def node(state, config: RunnableConfig):
        configs.append(config)

    builder = StateGraph(MessagesState).add_node(node).add_node("next", lambda state: None)
    builder.add_edge(START, "node").add_edge("node", "next")
    Thread(builder.compile(checkpointer=backend.saver), backend).invoke({"messages": []})
    assert (mail.invoke(MAIL, configs[0]).text, sent) == ("sent 1", ["M"])


def test_the_latest_note_counts_though_a_fork_has_fewer_notes_than_its_original():
    def with_note(writes, note):
        task_id, [(channel, value)] = note
        return [*writes, (task_id, channel, value)]

    original = []
    for _ in range(5):
        original = with_note(original, StepNotes(original).note([], {"task": ["first"]}))
    loaded = StepNotes(original)
    fork = with_note(with_note([], loaded.whole()), loaded.note([], {"task": ["second"]}))
    fork = with_note(fork, StepNotes(fork).note([], {"task": ["third"]}))
    assert StepNotes(fork).finished == {"task": ["third"]}

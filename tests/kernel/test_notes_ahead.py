"""The note that each gated call stores must change nothing where no gate has gone."""

import asyncio
import contextlib
import threading

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from support.deploys import one_node
from support.harness import Thread, asking, build, call, only, tool_messages

from langgraph_approvals import pending, requires_approval, run_once


def before(thread, node):
    """The config of the oldest checkpoint at which the node was next."""
    return [each for each in thread.snapshots() if each.next == (node,)][-1].config


@only("memory", "inbox-sqlite")
def test_an_update_in_place_of_a_finished_step_adds_no_notice(backend, plain):
    book = run_once(plain("book"))

    def node(state):
        book.invoke({"order_id": "B"})
        return {"messages": [AIMessage("Booked.")]}

    thread = one_node(node, backend)
    thread.invoke({"messages": [HumanMessage("Book it.")]})
    edit = {"messages": [AIMessage("It is booked.")]}
    thread.graph.update_state(before(thread, "tools"), edit, as_node="tools")
    assert [each.text for each in thread.state().values["messages"]] == [
        "Book it.",
        "It is booked.",
    ]


@only("memory")
def test_an_update_in_place_of_a_finished_step_leaves_a_later_request_waiting(backend, plain, ran):
    refund = requires_approval(plain(), when=lambda order_id: order_id != "small")

    def node(state):
        refund.invoke({"order_id": state["messages"][-1].text})

    thread = one_node(node, backend)
    thread.invoke({"messages": [HumanMessage("small")]})
    [request] = pending(thread.invoke({"messages": [HumanMessage("A")]}))
    paused = thread.state().config
    thread.graph.update_state(before(thread, "tools"), {"messages": []}, as_node="tools")
    assert {each.id: each.status for each in thread.history()}[request.id] == "pending"
    thread.resume({request.id: "approve"}, paused)
    assert ran == ["small", "A"]


@only("memory")
def test_a_fork_of_a_finished_step_lets_a_tool_run_that_never_had_a_gate(backend, plain, ran):
    gated = run_once(plain())

    def node(state):
        order_id = state["messages"][-1].text
        (plain() if order_id == "small" else gated).invoke({"order_id": order_id})

    inner = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile()
    thread = one_node(inner, backend)
    thread.invoke({"messages": [HumanMessage("A")]})
    fork = thread.graph.update_state(before(thread, "tools"), {"messages": [HumanMessage("small")]})
    thread.invoke(None, fork)
    assert ran == ["A", "small"]


@only("inbox-sqlite")
async def test_a_sub_agent_can_still_ask_after_its_run_was_cancelled(backend, plain, ran):
    has_begun, go = threading.Event(), threading.Event()
    clerk = build("toolnode", [requires_approval(plain())], None)

    @requires_approval(when=lambda: False)
    def delegate(order_id: str) -> str:
        """Ask a sub-agent."""
        has_begun.set()
        go.wait(30)
        return tool_messages(clerk.invoke(asking(call(order_id))))[-1].text

    thread = Thread(build("toolnode", [delegate], backend.saver), backend)
    run = thread.graph.ainvoke(asking(call("A", "outer", "delegate")), thread.config)
    run = asyncio.create_task(run)
    await asyncio.to_thread(has_begun.wait, 30)
    run.cancel()
    await asyncio.wait([run])
    go.set()
    async with asyncio.timeout(30):
        while [each.status for each in thread.history()] == ["running"]:
            await asyncio.sleep(0.02)
    await asyncio.sleep(1)  # for the outer call to put on record how it has ended
    result = await thread.graph.ainvoke(None, thread.config)
    assert [each.name for each in pending(result)] == ["refund"]


@only("inbox-sqlite")
def test_a_worker_loads_the_paused_checkpoint_once(backend, start, plain, ran, monkeypatch):
    thread = start(requires_approval(plain()))
    [request] = pending(thread.ask(call("A")))
    backend.inbox.decide(request.id, "approve", by="ana")
    get_tuple, loads = backend.saver.get_tuple, []

    def counting(config):
        if not config["configurable"].get("checkpoint_ns"):
            loads.append(config)
        return get_tuple(config)

    monkeypatch.setattr(backend.saver, "get_tuple", counting)
    backend.inbox.resume_ready()
    assert (ran, len(loads)) == (["A"], 1)


@only("memory")
def test_a_fork_loads_the_notes_of_a_finished_step_only_a_few_times(backend, plain, monkeypatch):
    book, calls = run_once(plain("book")), 100

    def node(state):
        for number in range(calls):
            book.invoke({"order_id": str(number)})

    thread = one_node(node, backend)
    thread.invoke({"messages": []})
    old = before(thread, "tools")
    get_tuple, rows = backend.saver.get_tuple, []

    def counting(config):
        saved = get_tuple(config)
        if saved and not config["configurable"].get("checkpoint_ns"):
            rows.append(len(saved.pending_writes))
        return saved

    monkeypatch.setattr(backend.saver, "get_tuple", counting)
    thread.invoke(None, old)
    assert sum(rows) < 10 * calls


@only("memory")
def test_a_replay_lets_another_sub_agents_tool_of_the_same_name_run(backend, plain, ran):
    clerks = {
        "free": build("toolnode", [plain()], None),
        "gated": build("toolnode", [requires_approval(plain(), when=lambda: False)], None),
    }

    def node(state):
        for name, clerk in clerks.items():
            clerk.invoke(asking(call(name)))

    thread = one_node(node, backend)
    thread.invoke({"messages": []})
    thread.invoke(None, before(thread, "tools"))
    assert ran.count("gated") == 1


@only("inbox-sqlite")
def test_in_a_workers_run_a_calls_note_is_stored_before_its_effect(backend, plain, monkeypatch):
    refund, has_booked, noted = requires_approval(plain()), threading.Event(), []

    @run_once
    @tool
    def book(order_id: str) -> str:
        """Book."""
        noted.append("book" in repr(backend.saver.get_tuple(thread.config).pending_writes))
        has_booked.set()
        return "done"

    def quick(state):
        refund.invoke({"order_id": "A"})
        book.invoke({"order_id": "B"})

    def slow(state):
        has_booked.wait(10)
        refund.invoke({"order_id": "C"})

    builder = StateGraph(MessagesState).add_node(quick).add_node(slow)
    builder.add_edge(START, "quick").add_edge(START, "slow")
    thread = Thread(builder.compile(checkpointer=backend.saver), backend)
    put_writes = backend.saver.put_writes

    def losing_pauses(config, writes, *rest, **options):
        if writes[0][0] != "__interrupt__":
            put_writes(config, writes, *rest, **options)

    has_booked.set()
    with monkeypatch.context() as patch:
        patch.setattr(backend.saver, "put_writes", losing_pauses)
        requests = pending(thread.invoke({"messages": []}))
    has_booked.clear()
    for each in requests:
        backend.inbox.decide(each.id, "approve", by="ana")
    backend.inbox.resume_ready()
    assert noted == [True]


@only("memory")
def test_a_secret_under_a_wrong_name_is_not_noted(backend):
    @requires_approval(redact=["iban"])
    def pay(iban: str) -> str:
        """Pay."""

    def node(state):
        with contextlib.suppress(Exception):
            pay.invoke({"account": "DE89370400440532013000"})

    one_node(node, backend).invoke({"messages": []})
    stored = repr([each.pending_writes for each in backend.saver.list(None)])
    assert ("account" in stored, "DE89" in stored) == (True, False)

"""A process dies in the middle of a step, and then a deploy removes a gate."""

import contextlib
import signal
import subprocess
import sys

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from support.deploys import GONE, one_node
from support.harness import Backend, Thread, asking, build, call, only, tool_messages
from support.providers import strict_model

from langgraph_approvals import (
    ApprovalError,
    pending,
    requires_approval,
    run_once,
)
from langgraph_approvals._gate.resuming.stopped_step import StoppedStep
from langgraph_approvals._langgraph.step_notes import AHEAD
from langgraph_approvals._ledger.slots import NS


@contextlib.contextmanager
def storing_only(backend, *channels):
    """Of the writes that no gate waits for. The process dies before it has stored the others."""
    put_writes = backend.saver.put_writes

    def lossy(config, writes, task_id, *rest, **options):
        ns = config["configurable"].get("checkpoint_ns", "")
        if ns.startswith(NS) or task_id.startswith(AHEAD) or writes[0][0] in channels:
            put_writes(config, writes, task_id, *rest, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend.saver, "put_writes", lossy)
        yield


@only("memory", "memory-async", "inbox-sqlite")
@pytest.mark.parametrize("stored", [("__interrupt__",), ()])
def test_a_call_that_ran_before_a_crash_does_not_run_again(backend, start, plain, ran, stored):
    refund, lookup = requires_approval(plain()), plain("lookup")
    before = start(refund, lookup, requires_approval(plain("book"), when=lambda order_id: False))
    with storing_only(backend, *stored):
        before.ask([call("A"), call("B", name="book"), call("L", name="lookup")])
    with pytest.raises(ApprovalError, match=f"book was stopped.*{GONE}"):
        start(refund, lookup, plain("book"), on=before, handle_errors=True).invoke(None)
    before.resume({pending(before.invoke(None))[0].id: "approve"})
    assert [each for each in ran if each != "L"] == ["B", "A"]


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_call_whose_pause_a_crash_has_lost_does_not_run(backend, start, plain, ran, durability):
    before = start(requires_approval(plain()), durability=durability)
    with storing_only(backend):
        before.ask(call("A"))
    with pytest.raises(ApprovalError, match=GONE):
        start(plain(), on=before).invoke(None)
    assert (len(pending(before.invoke(None))), ran) == (1, [])


@only("memory", "memory-async")
@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("move", ["update", "fork"])
def test_nor_does_an_update_or_a_fork_after_the_crash_let_it_run(
    backend, host, plain, ran, move, is_nested
):
    def deployed(book, call_id, on=None):
        tools = [book, requires_approval(plain())]
        model = strict_model([call("B", call_id, "book"), call("A")])
        if is_nested:
            return one_node(build(host, tools, None, model=model), backend, on)
        thread_id = on and on.config["configurable"]["thread_id"]
        return Thread(build(host, tools, backend.saver, model=model), backend, thread_id=thread_id)

    old = deployed(requires_approval(plain("book"), when=lambda: False), "first")
    with storing_only(backend):
        old.ask()
    for call_id in ("second", "third"):
        new = deployed(plain("book"), call_id, on=old)
        if move == "update":
            new.update({"messages": []})
        with pytest.raises(ApprovalError, match=f"book was stopped.*{GONE}"):
            new.invoke(None, new.state().config if move == "fork" else None)
    assert ran == ["B"]


@only("memory")
def test_an_update_does_not_stop_a_call_whose_gate_went_before_its_turn(backend, start, plain, ran):
    refund = requires_approval(plain())
    before = start(requires_approval(plain("book"), when=lambda: False), refund)
    before.ask(call("B", name="book"))
    after = start(plain("book"), refund, on=before)
    with storing_only(backend):
        after.ask([call("C", name="book"), call("A")])
    after.update({"messages": []})
    assert (len(pending(after.invoke(None))), ran) == (1, ["B", "C", "C"])


@only("memory", "memory-async")
def test_a_subgraph_with_its_own_checkpointer_is_no_way_round(backend, host, plain, ran):
    def deployed(book, on=None):
        model = strict_model([call("B", name="book"), call("A")])
        clerk = build(host, [book, requires_approval(plain())], own_saver, model=model)
        return one_node(clerk, backend, on)

    own_saver = InMemorySaver()
    old = deployed(requires_approval(plain("book"), when=lambda: False))
    with storing_only(backend):
        old.ask()
    with pytest.raises(ApprovalError, match=f"book was stopped.*{GONE}"):
        deployed(plain("book"), on=old).invoke(None)
    assert ran == ["B"]


DIES_AFTER_THE_APPROVAL = """
import os, signal, sys
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from langgraph_approvals import requires_approval, run_once

refund = requires_approval(tool("refund", description="A tool.")(lambda order_id: "done"))
book = run_once(tool("book", description="A tool.")(lambda order_id: print("booked", flush=True)))

def node(state):
    refund.invoke({"order_id": "A"})
    book.invoke({"order_id": "B"})
    os.kill(os.getpid(), signal.SIGKILL)

builder = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    config = {"configurable": {"thread_id": sys.argv[2]}}
    builder.compile(checkpointer=saver).invoke(Command(resume="approve"), config)
"""


@pytest.mark.slow
def test_a_call_that_code_made_before_its_process_was_killed_does_not_run_again(
    tmp_path, plain, ran
):
    def deployed(book, on=None):
        def node(state):
            refund.invoke({"order_id": "A"})
            book.invoke({"order_id": "B"})

        return one_node(node, backend, on)

    backend, refund = Backend("sqlite", url=str(tmp_path / "db")), requires_approval(plain())
    with contextlib.closing(backend):
        old = deployed(run_once(plain("book")))
        old.invoke({"messages": []})
        where = [str(tmp_path / "db"), old.config["configurable"]["thread_id"]]
        command = [sys.executable, "-c", DIES_AFTER_THE_APPROVAL, *where]
        died = subprocess.run(command, capture_output=True, text=True)
        assert (died.stdout, died.returncode) == ("booked\n", -signal.SIGKILL), died.stderr
        with pytest.raises(ApprovalError, match=f"book was stopped.*{GONE}"):
            deployed(plain("book"), on=old).invoke(None)
        old.invoke(None)
        assert (old.state().next, ran) == ((), [])


@only("inbox-sqlite")
def test_after_a_crash_a_call_from_code_is_known_by_its_arguments(backend, plain, ran):
    def paying(refund):
        def node(state):
            plain().invoke({"order_id": "small"})
            refund.invoke({"order_id": "A"})

        builder = StateGraph(MessagesState).add_node(node).add_edge(START, "node")
        return backend.inbox.attach(builder.compile(checkpointer=backend.saver), name="shop")

    config = {"configurable": {"thread_id": "1"}}
    with storing_only(backend):
        paying(requires_approval(plain())).invoke({"messages": []}, config)
    with pytest.raises(ApprovalError, match=GONE):
        paying(plain()).invoke(None, config)
    assert ran == ["small", "small"]


@only("memory", "memory-async")
def test_a_call_in_a_tools_sub_agent_does_not_run(backend, start, host, plain, ran):
    def deployed(refund, on=None):
        clerk = build(host, [refund], None)

        @tool
        def delegate(order_id: str) -> str:
            """Ask a sub-agent."""
            return tool_messages(clerk.invoke(asking(call(order_id))))[-1].text

        return start(delegate, on=on)

    old = deployed(requires_approval(plain()))
    with storing_only(backend):
        old.ask(call("A", "outer", "delegate"))
    with pytest.raises(ApprovalError, match=GONE):
        deployed(plain(), on=old).invoke(None)
    assert ran == []


@only("memory", "memory-async")
def test_a_gated_call_of_the_same_name_does_not_let_it_run(backend, plain, ran):
    def deployed(refund, on=None):
        def node(state):
            run_once(plain()).invoke({"order_id": "small"})
            refund.invoke({"order_id": "A"})

        return one_node(node, backend, on)

    old = deployed(requires_approval(plain()))
    with storing_only(backend):
        old.invoke({"messages": []})
    with pytest.raises(ApprovalError, match=GONE):
        deployed(plain(), on=old).invoke(None)
    assert ran == ["small"]


@only("memory")
def test_a_fork_that_dies_before_its_call_still_stops_it(backend, plain, ran):
    def deployed(refund, on=None, *, dies=False):
        def node(state):
            if dies:
                raise SystemExit
            refund.invoke({"order_id": "A"})

        return one_node(node, backend, on)

    refund = requires_approval(plain())
    old = deployed(refund)
    old.invoke({"messages": []})
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(StoppedStep, "_leave_note", lambda *ended: None)
        deployed(refund, on=old, dies=True).invoke(None, old.state().config)
    assert old.state().metadata["source"] == "fork"
    with pytest.raises(ApprovalError, match=GONE):
        deployed(plain(), on=old).invoke(None)
    assert ran == []


@only("memory", "memory-async")
def test_a_call_that_cannot_be_noted_does_not_run(backend, start, plain, ran, monkeypatch):
    put_writes = backend.saver.put_writes

    def failing(config, writes, task_id, *rest, **options):
        if task_id.startswith(AHEAD):
            raise ConnectionError
        put_writes(config, writes, task_id, *rest, **options)

    thread = start(run_once(plain()), handle_errors=True)
    with monkeypatch.context() as patch, pytest.raises(ApprovalError, match="ConnectionError"):
        patch.setattr(backend.saver, "put_writes", failing)
        thread.ask(call("A"))
    assert ran == []
    thread.invoke(None)
    assert ran == ["A"]


@only("memory")
def test_an_equal_call_that_another_task_has_finished_does_not_let_it_run(backend, plain, ran):
    def deployed(book, *, dies=False):
        def second(state):
            book.invoke({"order_id": "B"})
            if dies:
                raise SystemExit

        builder = StateGraph(MessagesState)
        builder.add_node("first", lambda state: book.invoke({"order_id": "B"}) and None)
        builder.add_node(second).add_edge(START, "first").add_edge(START, "second")
        graph = builder.compile(checkpointer=backend.saver)
        return Thread(graph, thread_id="1", max_concurrency=1)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(StoppedStep, "_leave_note", lambda *ended: None)
        deployed(run_once(plain("book")), dies=True).invoke({"messages": []})
    with pytest.raises(ApprovalError, match=GONE):
        deployed(plain("book")).invoke(None)
    assert ran == ["B", "B"]

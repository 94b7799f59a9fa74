"""A deploy takes the gate, the tool or the node away while a request waits."""

import contextlib
import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from support.deploys import GONE, one_node
from support.harness import Backend, Thread, asking, build, by_order, call, only, tool_messages
from support.providers import assert_paired, strict_model

from langgraph_approvals import (
    ApprovalError,
    pending,
    request_approval,
    requires_approval,
)
from langgraph_approvals.testing import ScriptedModel


@pytest.mark.every_ledger
@pytest.mark.parametrize("handle_errors", [False, True])
def test_the_call_does_not_run_and_goes_ahead_after_a_rollback(start, plain, ran, handle_errors):
    before = start(requires_approval(plain()))
    [request] = pending(before.ask(call("A")))
    after = start(plain(), on=before, handle_errors=handle_errors)
    for answer in ("reject", "approve"):
        with pytest.raises(ApprovalError, match=GONE):
            after.resume({request.id: answer})
    with pytest.raises(ApprovalError, match=GONE):
        after.invoke(None)
    assert (ran, [each.id for each in before.pending()]) == ([], [request.id])
    before.resume({request.id: "approve"})
    assert ran == ["A"]


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_a_call_that_is_decided_and_no_longer_shown_does_not_run(
    start, plain, ran, answer, durability
):
    mail = requires_approval(plain("mail"))
    before = start(requires_approval(plain()), mail, durability=durability)
    ids = by_order(before.ask([call("A"), call("M", name="mail")]))
    before.resume({ids["A"]: answer})
    with contextlib.suppress(ApprovalError):  # under create_agent its task has finished
        start(plain(), mail, on=before).resume({ids["M"]: "reject"})
    assert ran == (["A"] if answer == "approve" else [])


@pytest.mark.parametrize("move", ["update", "fork"])
def test_an_update_or_a_fork_does_not_let_it_run(backend, plain, ran, move):
    before = one_node(ToolNode([requires_approval(plain())]), backend)
    before.invoke({"messages": [AIMessage("", tool_calls=[call("A")])]})
    after = one_node(ToolNode([plain()]), backend, on=before)
    for _ in range(2):
        if move == "update":
            after.update({"messages": []}, START)
        with pytest.raises(ApprovalError, match=GONE):
            after.invoke(None, after.state().config if move == "fork" else None)
    assert ran == []


def test_a_call_from_code_does_not_run_though_the_node_catches_all(backend, plain, ran):
    def paying(refund):
        def node(state):
            plain().invoke({"order_id": "small"})
            with contextlib.suppress(Exception):
                refund.invoke({"order_id": "A"})

        return node

    before = one_node(paying(requires_approval(plain())), backend)
    [request] = pending(before.invoke({"messages": []}))
    with pytest.raises(ApprovalError, match=GONE):
        one_node(paying(plain()), backend, on=before).resume({request.id: "reject"})
    assert set(ran) == {"small"}


def test_a_sub_agents_call_does_not_run(start, host, plain, ran):
    def deploy(refund, on=None):
        inner = build(host, [refund], None)

        @tool
        def delegate(order_id: str) -> str:
            """Ask a sub-agent."""
            return tool_messages(inner.invoke(asking(call(order_id))))[-1].text

        return start(delegate, on=on)

    before = deploy(requires_approval(plain()))
    [request] = pending(before.ask(call("A", id="outer", name="delegate")))
    with pytest.raises(ApprovalError, match=GONE):
        deploy(plain(), on=before).resume({request.id: "reject"})
    assert ran == []


def test_a_plain_tool_may_follow_a_question_of_its_own_name(backend, plain, ran):
    def node(state):
        if request_approval("refund", {"order_id": "A"}):
            plain().invoke({"order_id": "A"})

    thread = one_node(node, backend)
    thread.invoke({"messages": []})
    thread.answer("approve")
    assert ran == ["A"]


def test_a_gated_copy_that_the_body_can_reach_is_no_excuse(start, ran):
    class Shop:
        def refund(self, order_id: str):
            """Refund."""
            ran.append(order_id)

    shop = Shop()
    shop.gated = requires_approval(tool(shop.refund))
    before = start(shop.gated)
    before.ask(call("A"))
    with pytest.raises(ApprovalError, match=GONE):
        start(tool(shop.refund), on=before).resume("reject")
    assert ran == []


def test_a_plain_tool_may_hand_its_call_to_a_gated_one_of_its_name(start, plain, ran):
    gated = requires_approval(plain())
    outer = tool("refund", description="A tool.")(lambda order_id: gated.invoke(order_id))
    thread = start(outer)
    thread.ask(call("A"))
    thread.answer("approve")
    assert ran == ["A"]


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


@only()  # with an inbox, each `start` attaches under a new name
def test_a_new_message_closes_the_turn_and_later_calls_need_no_gate(start, plain, ran):
    before = start(requires_approval(plain()))
    before.ask(call("A"))
    after = start(plain(), on=before)
    assert_paired(after.ask(call("A"))["messages"])
    assert (ran, [each.status for each in after.history()]) == (["A"], ["cancelled"])


def test_a_renamed_tool_stops_the_resume(start, plain, ran):
    before = start(requires_approval(plain()))
    [request] = pending(before.ask(call("A")))
    with pytest.raises(ApprovalError, match="has no such tool"):
        start(requires_approval(plain("pay_back")), on=before).resume({request.id: "approve"})
    before.resume({request.id: "approve"})
    assert ran == ["A"]


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_renamed_node_stops_the_resume(backend, plain, ran, is_nested):
    def deploy(name, on=None):
        node = ToolNode([requires_approval(plain())])
        if not is_nested:
            return one_node(node, backend, on, name)
        inner = StateGraph(MessagesState).add_node(name, node).add_edge(START, name).compile()
        return one_node(inner, backend, on)

    before = deploy("tools")
    [request] = pending(before.invoke({"messages": [AIMessage("", tool_calls=[call("A")])]}))
    with pytest.raises(ApprovalError, match="paused in the node 'tools'"):
        deploy("actions", on=before).resume({request.id: "approve"})
    before.resume({request.id: "approve"})
    assert ran == ["A"]


@only("memory")
def test_a_new_message_closes_a_turn_whose_node_is_gone(backend, plain):
    before = one_node(ToolNode([requires_approval(plain())]), backend)
    before.invoke({"messages": [AIMessage("", tool_calls=[call("A")])]})
    after = one_node(lambda state: None, backend, on=before, name="actions")
    assert_paired(after.invoke({"messages": [("user", "well?")]})["messages"])
    assert [each.status for each in after.history()] == ["cancelled"]


BARE_IMPORT = """
import sys
{first}
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

refund = tool("refund", description="A tool.")(lambda order_id: print("paid"))
builder = StateGraph(MessagesState).add_node("tools", ToolNode([refund])).add_edge(START, "tools")
with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    graph = builder.compile(checkpointer=saver)
    {last}
    graph.invoke(Command(resume="reject"), {{"configurable": {{"thread_id": sys.argv[2]}}}})
"""


@pytest.mark.slow
@pytest.mark.parametrize("when", ["first", "last"])
def test_importing_the_package_is_enough(tmp_path, plain, when):
    backend = Backend("sqlite", url=str(tmp_path / "db"))
    thread = one_node(ToolNode([requires_approval(plain())]), backend)
    thread.invoke({"messages": [AIMessage("", tool_calls=[call("A")])]})
    backend.close()
    script = BARE_IMPORT.format(**{"first": "", "last": "", when: "import langgraph_approvals"})
    thread_id = thread.config["configurable"]["thread_id"]
    command = [sys.executable, "-c", script, str(tmp_path / "db"), thread_id]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, GONE in done.stderr) == ("", True), done.stderr


def test_nor_does_it_run_once_an_update_has_started_its_subgraph_again(backend, host, plain, ran):
    def deployed(refund, call_id, on=None):
        clerk = build(host, [refund], None, model=strict_model([call("A", call_id)]))
        return one_node(clerk, backend, on)

    old = deployed(requires_approval(plain()), "first")
    old.ask()
    new = deployed(plain(), "second", on=old)
    new.update({"messages": []})
    with pytest.raises(ApprovalError, match=GONE):
        new.invoke(None)
    assert ran == []


def test_a_call_that_has_run_does_not_run_again_after_an_update(start, plain, ran):
    cancel = requires_approval(plain("cancel"))
    old = start(requires_approval(plain(), when=lambda: False), cancel)
    old.ask([call("A"), call("C", name="cancel")])
    old.update({"messages": []})
    with pytest.raises(ApprovalError, match=GONE):
        start(plain(), cancel, on=old).invoke(None)
    assert ran == ["A"]


def test_another_agents_ungated_tool_of_the_same_name_is_not_stopped(backend, plain, ran):
    def agent(*tools):
        steps = [[call(each.name, f"{len(tools)}-{each.name}", each.name)] for each in tools]
        model = ScriptedModel(lambda messages: next_step(steps, messages))
        return build("agent", tools, None, model=model)

    def next_step(steps, messages):
        answered = {message.tool_call_id for message in tool_messages({"messages": messages})}
        return AIMessage("", tool_calls=next((s for s in steps if s[0]["id"] not in answered), []))

    gated = requires_approval(plain("search"), when=lambda: False), requires_approval(plain())
    team = StateGraph(MessagesState).add_node("first", agent(plain("search")))
    team.add_node("second", agent(*gated)).add_edge(START, "first").add_edge("first", "second")
    thread = one_node(team.compile(), backend)
    thread.ask()
    thread.update({"messages": []})
    thread.invoke(None)
    thread.answer("approve")
    assert ran[-1] == "refund"

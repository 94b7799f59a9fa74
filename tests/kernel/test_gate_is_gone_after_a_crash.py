"""A crash, and then a deploy that removes a gate, outside the limits that `deploy.md` lists."""

import contextlib

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from support.harness import Thread, asking, build, call, tool_messages

from langgraph_approvals import ApprovalError, requires_approval, run_once
from langgraph_approvals._ledger.slots import NS


@pytest.fixture
def ran():
    return []


@pytest.fixture
def plain(ran):
    def plain(name="refund"):
        return tool(name, description="A tool.")(lambda order_id: ran.append(order_id) or "done")

    return plain


@contextlib.contextmanager
def losing(saver, *methods):
    """The process dies before it has stored these, apart from the ledger's."""

    def only_ledger(write):
        def lossy(config, *rest, **options):
            is_ledger = config["configurable"].get("checkpoint_ns", "").startswith(NS)
            return write(config, *rest, **options) if is_ledger else config

        return lossy

    with pytest.MonkeyPatch.context() as patch:
        for name in methods:
            patch.setattr(saver, name, only_ledger(getattr(saver, name)))
        yield


@pytest.mark.parametrize("host", ["toolnode", "agent"])
def test_a_call_of_a_step_that_was_never_stored_does_not_run_again(host, plain, ran):
    def deployed(book):
        graph = build(host, [requires_approval(plain()), book], saver)
        return Thread(graph, thread_id="1", durability="exit")

    saver = InMemorySaver()
    old = deployed(run_once(plain("book")))
    old.ask(call("A"), call("B", name="book"))
    with losing(saver, "put", "put_writes"):  # with "exit", a killed run has stored nothing
        old.answer("approve")
    with contextlib.suppress(ApprovalError):
        deployed(plain("book")).invoke(None)
    assert ran == ["A", "B"]


def test_a_call_in_a_sub_agent_that_still_has_a_gate_does_not_run_unapproved(plain, ran):
    def deployed(refund):
        clerk = build("agent", [refund, requires_approval(plain("mail"))], None)

        @tool
        def delegate(order_id: str) -> str:
            """Ask a sub-agent."""
            return tool_messages(clerk.invoke(asking(call(order_id))))[-1].text

        return Thread(build("agent", [delegate], saver), thread_id="1")

    saver = InMemorySaver()
    with losing(saver, "put_writes"):
        deployed(requires_approval(plain())).ask(call("A", "outer", "delegate"))
    with contextlib.suppress(ApprovalError):
        deployed(plain()).invoke(None)
    assert ran == []


def test_a_gated_call_of_the_same_name_does_not_let_it_run(plain, ran):
    def deployed(refund):
        def node(state):
            small.invoke({"order_id": "small"})
            refund.invoke({"order_id": "A"})

        builder = StateGraph(MessagesState).add_node(node).add_edge(START, "node")
        builder.add_node("tools", ToolNode([small]))
        return Thread(builder.compile(checkpointer=saver), thread_id="1")

    saver, small = InMemorySaver(), run_once(plain())
    with losing(saver, "put_writes"):
        deployed(requires_approval(plain())).invoke({"messages": []})
    with contextlib.suppress(ApprovalError):
        deployed(plain()).invoke(None)
    assert ran == ["small"]

"""The agent looks up and withdraws the requests of its own thread."""

import json

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from support.harness import (
    Thread,
    build,
    call,
    edit,
    tool_messages,
)

from langgraph_approvals import ApprovalError, Reject, requires_approval
from langgraph_approvals.inbox import request_tools
from langgraph_approvals.middleware import ApprovalMiddleware

pytestmark = pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)


def own(name, **args):
    return {"type": "tool_call", "id": name, "name": name, "args": args}


def answer(thread, name, **args):
    return tool_messages(thread.ask(own(name, **args)))[-1]


def looked_up(thread, **args):
    return json.loads(answer(thread, "look_up_requests", **args).text)["requests"]


def sent(inbox, thread, order="A", **args):
    thread.ask(call(order, **args))
    return inbox.history(limit=1)[0].id


def test_a_finished_request_is_told_without_what_is_for_reviewers_only(inbox, agent):
    @requires_approval(
        redact=["card"],
        details=lambda: {"risk": "SECRET detail"},
        description=lambda: "SECRET description",
        preview=lambda: "SECRET preview",
    )
    def refund(order_id: str, card: str, amount: int = 10) -> str:
        """Refund an order."""
        if order_id == "C":
            raise RuntimeError("SECRET error")
        return "SECRET result"

    graph = build("toolnode", [refund, *request_tools()], InMemorySaver(), handle_errors=True)
    thread = Thread(inbox.attach(graph, name="returns"))
    less = edit(order_id="A", card="[redacted]", amount=5)
    decisions = {"A": less, "B": Reject(message="Too late."), "C": "approve"}
    for order, decision in decisions.items():
        id = sent(inbox, thread, order, card="SECRET card")
        inbox.comment(id, "SECRET comment", by="SECRET ana")
        inbox.assign(id, "SECRET bo", by="SECRET ana")
        inbox.decide(id, decision, by="SECRET ana")
        inbox.resume_ready()

    failed, rejected, done = found = looked_up(thread)
    assert "SECRET" not in json.dumps(found)
    assert [each["status"] for each in found] == ["failed", "rejected", "succeeded"]
    assert done["args"] == {"order_id": "A", "card": "[redacted]", "amount": 10}
    assert done["args_as_a_reviewer_edited_them"] == {**done["args"], "amount": 5}
    assert rejected["meaning"].endswith("Reason: Too late.")
    assert looked_up(thread, request_id=f" {failed['request_id'][:10].upper()} ") == [failed]
    late = answer(thread, "withdraw_request", request_id=done["request_id"])
    assert late.status == "error" and late.text.endswith("refund has been carried out.")


def test_they_reach_no_other_thread_and_no_other_graph(inbox, agent, shop):
    saver, tools = InMemorySaver(), [shop.tool(), *request_tools()]
    returns, billing = agent(*tools, saver=saver), agent(*tools, name="billing")
    ids = [sent(inbox, returns("theirs")), sent(inbox, billing("mine"))]
    thread = returns("mine")
    assert looked_up(thread) == []
    for name in ("look_up_requests", "withdraw_request"):
        told = [answer(thread, name, request_id=id) for id in [*ids, "0" * 32]]
        assert len({(each.status, each.text) for each in told}) == 1
        assert "no request with that id" in told[0].text
    assert [inbox.get(id).status for id in ids] == ["pending", "pending"]

    saver.delete_thread("theirs")
    assert looked_up(returns("theirs")) == [], "the id is another conversation's now"


def test_a_call_that_code_made_is_not_shown(inbox, agent, shop):
    refund = shop.tool()

    @tool
    def close_account(order_id: str) -> str:
        """Close the account."""
        return refund.invoke({"order_id": "internal-17"})

    thread = agent(close_account, *request_tools())()
    inbox.decide(sent(inbox, thread, name="close_account"), "approve")
    inbox.resume_ready()
    assert (shop.effects, looked_up(thread)) == (["internal-17"], [])


def test_a_pattern_does_not_gate_them_and_their_name_does(inbox):
    def start(keys):
        gate = ApprovalMiddleware(keys)
        graph = build("agent", request_tools(), InMemorySaver(), middleware=[gate])
        return Thread(inbox.attach(graph, name="returns"))

    thread = start({"*": True})
    assert looked_up(thread) == []
    assert answer(thread, "withdraw_request", request_id="nothing").status == "error"
    assert inbox.history() == []
    thread = start({"*": True, "withdraw_request": True})
    thread.ask(own("withdraw_request", request_id="nothing"))
    assert [each.name for each in inbox.pending()] == ["withdraw_request"]


def test_without_an_inbox_they_say_what_to_do(inbox_url):
    thread = Thread(build("toolnode", request_tools(), InMemorySaver(), handle_errors=True))
    with pytest.raises(ApprovalError, match=r"inbox\.attach"):
        looked_up(thread)
    with pytest.raises(ApprovalError, match=r"inbox\.attach"):
        request_tools()[0].invoke({})

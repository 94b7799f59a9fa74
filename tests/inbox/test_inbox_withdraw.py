"""Withdrawing a request for which a thread is paused."""

import asyncio
from datetime import timedelta

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import ValidationError
from support.batches import Office, batched, mail
from support.harness import Thread, at_once, by_order, call, edit, statuses, tool_messages

from langgraph_approvals import Policy, request_approval
from langgraph_approvals.inbox import AlreadyDecided, NotAllowed, RequestExpired, RequestNotFound

on_sqlite = pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)


def asked(agent, tool, **options):
    thread = agent(tool, **options)()
    thread.ask(call("A"))
    return thread, thread.pending()[0].id


@on_sqlite
@pytest.mark.parametrize("stage", ["pending", "approved", "held"])
def test_the_effect_never_runs_and_the_model_is_told_why(inbox, agent, shop, stage):
    replies = []
    tool = shop.tool(key="{order_id}", policy=Policy(roles=["finance"]))
    thread, id = asked(agent, tool, on_resumed=replies.append)
    if stage != "pending":
        inbox.decide(id, "approve", by="ana", roles=["finance"])
    if stage == "held":
        inbox.pause()
        inbox.resume_ready()
        replies.clear()

    after = inbox.withdraw(id, by="ops", reason=" The customer kept it. ")
    assert (after.status, after.events[-1].by) == ("cancelled", "ops")
    assert inbox.withdraw(id, by="ops").events == after.events
    assert inbox.resume_ready() == 1
    inbox.unpause()
    assert inbox.resume_ready() == 0

    [told] = tool_messages(thread.state().values)
    assert told.text.startswith("refund did not run: the request was withdrawn.")
    assert told.text.endswith("Reason: The customer kept it.")
    assert (shop.effects, [each.reply for each in replies]) == ([], ["done"])
    with pytest.raises(AlreadyDecided, match="was withdrawn by ops"):
        inbox.decide(id, "reject", by="bo", roles=["finance"])
    thread.ask(call("A"))
    assert len(thread.pending()) == 1, "the business key is free again"
    assert inbox.verify_audit().ok


def test_it_wins_against_a_worker_that_has_checked_and_not_yet_claimed(inbox, agent, shop):
    def withdraw_meanwhile():
        for request in inbox.history(status="approved"):
            inbox.withdraw(request.id, by="ops")

    thread, id = asked(agent, shop.tool(validate=withdraw_meanwhile))
    inbox.decide(id, "approve")
    inbox.resume_ready()
    assert (shop.effects, statuses(thread.state().values)) == ([], ["cancelled"])
    assert inbox.resume_ready() == 0


@on_sqlite
def test_it_is_too_late_once_the_effect_has_started(inbox, agent, shop):
    thread, id = asked(agent, shop.tool())
    errors = []
    shop.during = lambda _: errors.extend(at_once(lambda: inbox.withdraw(id, by="ops")))
    inbox.decide(id, "approve")
    inbox.resume_ready()
    assert [(type(each), each.status) for each in errors] == [(AlreadyDecided, "running")]
    with pytest.raises(AlreadyDecided, match="its effect has started"):
        inbox.withdraw(id, by="ops")
    assert statuses(thread.state().values) == ["succeeded"]


@pytest.mark.full
def test_in_a_race_with_a_worker_exactly_one_wins(inbox, agent, shop):
    start = agent(shop.tool())
    for order in map(str, range(40)):
        thread = start()
        thread.ask(call(order))
        id = inbox.decide(thread.pending()[0].id, "approve").id
        _, result = at_once(inbox.resume_ready, lambda id=id: inbox.withdraw(id, by="ops"))
        inbox.resume_ready()
        ran = isinstance(result, AlreadyDecided)
        assert shop.effects.count(order) == ran
        assert statuses(thread.state().values) == ["succeeded" if ran else "cancelled"]


@on_sqlite
def test_the_id_of_a_replaced_request_withdraws_the_new_one(inbox, agent, shop):
    thread, id = asked(agent, shop.tool(policy=Policy(quorum=2)))
    inbox.decide(id, edit(order_id="A", amount=5), by="ana")
    inbox.resume_ready()
    [newer] = inbox.pending()
    assert asyncio.run(inbox.awithdraw(id, by="ops")).id == newer.id != id
    inbox.resume_ready()
    assert (inbox.pending(), statuses(thread.state().values)) == ([], ["cancelled"])


@on_sqlite
def test_what_cannot_be_withdrawn_says_why_and_stays_as_it_is(inbox, agent, shop, later):
    start = agent(shop.tool(expires_after=timedelta(hours=1)))
    rejected, late = by_order(start().ask([call("A"), call("B")])).values()
    inbox.decide(rejected, "reject")
    with pytest.raises(AlreadyDecided, match="was rejected"):
        inbox.withdraw(rejected, by="ops")
    with pytest.raises(NotAllowed, match="by="):
        inbox.withdraw(late, by=" ")
    with pytest.raises(ValidationError, match="64 kB"):
        inbox.withdraw(late, by="ops", reason="x" * 70_000)
    with pytest.raises(RequestNotFound):
        inbox.withdraw("0" * 32, by="ops")
    later(hours=2)
    with pytest.raises(RequestExpired):
        inbox.withdraw(late, by="ops")
    assert [inbox.get(id).status for id in (rejected, late)] == ["rejected", "pending"]


@on_sqlite
@pytest.mark.parametrize("host", ["toolnode", "agent"])
def test_the_rest_of_a_batch_goes_on(inbox, host):
    office = Office()
    thread = Thread(inbox.attach(batched(host, office.tools(), InMemorySaver()), name="returns"))
    ids = by_order(thread.ask([call("A"), call("B"), mail("C")]))
    inbox.withdraw(ids["A"], by="ops")
    inbox.resume_ready()
    assert ([each.id for each in inbox.pending()], office.effects) == ([ids["B"]], [])
    inbox.decide(ids["B"], "approve")
    inbox.resume_ready()
    assert office.effects == ["B", "mail C"]
    assert "was withdrawn" in tool_messages(thread.state().values)[0].text
    assert inbox.attention() == []


@on_sqlite
def test_a_node_that_asked_gets_a_rejection(inbox):
    answers = []
    builder = StateGraph(MessagesState).add_edge(START, "ask")
    builder.add_node("ask", lambda _: answers.append(request_approval("payment")))
    thread = Thread(inbox.attach(builder.compile(checkpointer=InMemorySaver()), name="pay"))
    thread.ask()
    [request] = inbox.pending()
    inbox.decide(request.id, "approve")
    inbox.withdraw(request.id, by="ops")
    inbox.resume_ready()
    assert [(bool(each), "withdrawn" in each.message) for each in answers] == [(False, True)]

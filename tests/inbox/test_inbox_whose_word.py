"""Whose word counts: the values under a quorum, the requester's answer, and corrections."""

from contextlib import suppress
from datetime import timedelta

import pytest
from pydantic import BaseModel, ValidationError, field_validator
from support.harness import call, statuses, tool_messages

from langgraph_approvals import ApprovalError, Approve, Policy, Respond, current_approval
from langgraph_approvals.inbox import AlreadyDecided, NotAllowed

on_sqlite = pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)
KEY = "refund:{order_id}"


class Booking(BaseModel):
    account: str
    urgent: bool = False

    @field_validator("account")
    @classmethod
    def exists(cls, account):
        if account == "closed":
            raise ValueError("no such account")
        return account


def booked(account, **more):
    return Approve(data={"account": account, **more})


@pytest.fixture
def ask(agent, inbox, shop):
    def ask(**options):
        thread = agent(shop.tool(**options))(requested_by="eve")
        thread.ask(call("A"))
        return thread, inbox.pending()[-1].id

    return ask


@pytest.fixture
def in_doubt(ask, inbox, shop):
    """A thread that is paused on "Did this happen?", and its effect's request."""

    def cut_off(order_id):
        raise SystemExit

    shop.during = cut_off
    thread, id = ask(key=KEY)
    inbox.decide(id, "approve", by="ana")
    with suppress(SystemExit):
        thread.invoke(None)
    thread.invoke(None)
    assert [each.mode for each in inbox.pending()] == ["outcome"]
    shop.during = lambda order_id: None
    return thread, id


@on_sqlite
def test_a_quorum_approves_the_same_values(ask, inbox, shop):
    got = []
    shop.during = lambda _: got.append(current_approval().data)
    _, id = ask(policy=Policy(quorum=2), response_schema=Booking)
    inbox.decide(id, booked("4000"), by="ana")
    for name, other in (("ben", booked("9999")), ("ben", "approve"), ("ana", booked("9999"))):
        with pytest.raises(ValidationError, match=r'ana approved with .*"account": "4000"'):
            inbox.decide(id, other, by=name)
    assert inbox.get(id).votes == ["ana"]
    inbox.decide(id, booked("4000", urgent=False), by="ben")
    inbox.resume_ready()
    assert got == [Booking(account="4000")]


@on_sqlite
def test_values_that_the_tool_refuses_are_voted_on_afresh(ask, inbox, shop):
    _, id = ask(policy=Policy(quorum=2), response_schema=Booking)
    for account, effects in (("closed", []), ("4000", ["A"])):
        assert inbox.get(id).votes == []
        for name in ("ana", "ben"):
            inbox.decide(id, booked(account), by=name)
        inbox.resume_ready()
        assert shop.effects == effects


@on_sqlite
@pytest.mark.parametrize(
    ("quorum", "told"), [(1, "paid"), (2, "refund did not run. A reviewer answered instead: paid")]
)
def test_the_requester_cannot_answer_and_one_answer_does_not_pass_for_a_quorum(
    ask, inbox, quorum, told
):
    thread, id = ask(policy=Policy(quorum=quorum), allowed_decisions=["approve", "respond"])
    with pytest.raises(NotAllowed, match="cannot answer it"):
        inbox.decide(id, Respond(message="paid"), by="Eve")
    inbox.decide(id, Respond(message="paid"), by="ana")
    inbox.resume_ready()
    assert tool_messages(thread.state().values)[0].content == told


@on_sqlite
def test_the_requester_answers_a_tool_that_only_asks(ask, inbox):
    _, id = ask(allowed_decisions=["respond"])
    assert inbox.decide(id, Respond(message="blue"), by="eve").status == "responded"


@on_sqlite
def test_the_requester_cannot_make_up_the_result_of_their_own_effect(in_doubt, inbox):
    thread, id = in_doubt
    with pytest.raises(NotAllowed, match="cannot say that it happened"):
        inbox.settle(id, happened=True, by="eve", note="paid")
    inbox.settle(id, happened=False, by="eve")
    with pytest.raises(NotAllowed, match="cannot say that it happened"):
        inbox.settle(id, happened=True, by="eve", correct=True)
    inbox.resume_ready()
    assert statuses(thread.state().values) == ["rejected"]


@pytest.mark.parametrize("happened", [True, False])
def test_a_correction_moves_the_key_and_reaches_an_agent_that_was_not_yet_told(
    in_doubt, agent, inbox, shop, happened
):
    thread, id = in_doubt
    inbox.settle(id, happened=not happened, by="ana", note="a slip")
    with pytest.raises(AlreadyDecided, match="correct it"):
        inbox.settle(id, happened=happened, by="ben")
    for _ in range(2):
        inbox.settle(id, happened=happened, by="ben", note="asked the bank", correct=True)
    words = [(e.by, e.data.get("corrects")) for e in inbox.events(id) if e.type == "settled"]
    assert words == [("ana", None), ("ben", True)]
    assert inbox.resume_ready() == 1
    [told] = tool_messages(thread.state().values)
    assert ("did take effect" if happened else "did not take effect") in told.content
    agent(shop.tool(key=KEY))().ask(call("A"))
    assert (len(inbox.pending()), inbox.attention()) == (0 if happened else 1, [])
    assert shop.effects == ["A"]
    assert inbox.verify_audit().ok


@pytest.mark.parametrize("is_pruned", [False, True])
@pytest.mark.parametrize("second", ["approve", "reject"])
def test_a_correction_meets_the_request_that_took_the_key(
    in_doubt, agent, inbox, shop, later, second, is_pruned
):
    _, id = in_doubt
    inbox.settle(id, happened=False, by="ana")
    inbox.resume_ready()
    if is_pruned:
        later(days=2)
        assert inbox.prune(older_than=timedelta(days=1))
    new = agent(shop.tool(key=KEY))
    new().ask(call("A"))
    [other] = inbox.pending()
    with pytest.raises(ApprovalError, match=f"{other.id} is for the same thing.* Reject it"):
        inbox.settle(id, happened=True, by="ben", correct=True)
    inbox.decide(other.id, second, by="ben")
    inbox.resume_ready()
    word = inbox.settle(id, happened=True, by="ben", correct=True).events[-1].data
    assert word.get("duplicate_of") == (other.id if second == "approve" else None)
    assert statuses(new().ask(call("A"))) == ["refused"]


@on_sqlite
def test_a_correction_needs_the_policys_role(ask, inbox, shop):
    shop.during = lambda _: 1 / 0
    thread, id = ask(policy=Policy(["finance"]))
    inbox.decide(id, "approve", by="ana", roles=["finance"])
    with pytest.raises(ZeroDivisionError):
        thread.invoke(None)
    inbox.settle(id, happened=True, by="ana", roles=["finance"])
    with pytest.raises(NotAllowed):
        inbox.settle(id, happened=False, by="sam", correct=True)

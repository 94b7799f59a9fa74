import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel, Field, ValidationError
from support.harness import Thread, build, call, edit, statuses, tool_messages

from langgraph_approvals import ApprovalError, Approve, Reject, current_approval, requires_approval
from langgraph_approvals.inbox import (
    AlreadyDecided,
    Inbox,
    RequestExpired,
    RequestNotFound,
)


@pytest.fixture
def asked(agent, shop, inbox):
    """A thread that waits on a refund of order A, and the id of its request."""

    def asked(**options):
        thread = agent(shop.tool(**options))()
        thread.ask(call("A"))
        return thread, inbox.pending()[-1].id

    return asked


def locations(raised):
    return [error["loc"] for error in raised.value.errors()]


def test_a_decision_from_another_inbox_object_reaches_the_thread(asked, inbox, inbox_url, shop):
    thread, request_id = asked()
    assert [request.id for request in thread.pending()] == [request_id]
    with Inbox(inbox_url) as elsewhere:
        request = elsewhere.decide(request_id, "approve", by="ana")
        assert (request.status, request.votes, request.graph) == ("approved", ["ana"], "returns")
        assert elsewhere.resume_ready() == 0  # it has no graph
    assert shop.effects == []
    assert inbox.resume_ready() == 1
    assert inbox.resume_ready() == 0
    assert shop.effects == ["A"]
    assert thread.state().values["messages"][-1].content == "done"
    kinds = [event.type for event in inbox.events(request_id)]
    assert kinds == ["requested", "decided", "checked", "started", "succeeded"]
    assert inbox.pending() == []


@pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("decision", "status"),
    [
        (True, "succeeded"),
        (" Approve ", "succeeded"),
        (Approve(), "succeeded"),
        ({"decisions": [{"type": "approve"}]}, "succeeded"),
        ([{"type": "accept", "args": None}], "succeeded"),
        (False, "rejected"),
        (Reject(message="no"), "rejected"),
        ({"type": "respond", "message": "done by hand"}, "responded"),
    ],
)
def test_every_form_of_decision(asked, inbox, shop, decision, status):
    thread, request_id = asked()
    inbox.decide(request_id, decision)
    assert inbox.resume_ready() == 1
    assert statuses(thread.state().values) == [status]
    assert shop.effects == (["A"] if status == "succeeded" else [])


def test_the_first_decision_wins_and_a_repeat_is_harmless(asked, inbox, shop):
    _, request_id = asked()
    inbox.decide(request_id, {"type": "approve", "by": "mallory"}, by="ana")
    assert inbox.decide(request_id, "approve", by="ben").votes == ["ana"]
    with pytest.raises(AlreadyDecided, match="approved by ana") as raised:
        inbox.decide(request_id, "reject", by="ben")
    assert (raised.value.by, raised.value.decision) == ("ana", "approve")
    inbox.resume_ready()
    assert inbox.decide(request_id, "approve").status == "succeeded"
    assert inbox.resume_ready() == 0
    assert shop.effects == ["A"]


def test_by_falls_back_to_the_decision(asked, inbox):
    _, request_id = asked()
    assert inbox.decide(request_id, Approve(by="ana")).votes == ["ana"]


def test_of_simultaneous_decisions_one_counts(asked, inbox):
    _, request_id = asked()
    barrier = threading.Barrier(8)

    def decide(number):
        barrier.wait()
        try:
            inbox.decide(request_id, Reject(message=str(number)), by=f"r{number}")
        except AlreadyDecided as error:
            return error.by
        return f"r{number}"

    with ThreadPoolExecutor(8) as pool:
        winners = set(pool.map(decide, range(8)))
    assert [event.by for event in inbox.events(request_id)[1:]] == list(winners)


@pytest.mark.parametrize("request_id", ["0" * 32, "", "x\x00\ud800", "a" * 100_000], ids=range(4))
def test_an_unknown_id(inbox, request_id):
    for attempt in (inbox.get, inbox.events, inbox.retry, lambda id: inbox.decide(id, True)):
        with pytest.raises(RequestNotFound):
            attempt(request_id)
    with pytest.raises(RequestNotFound):
        inbox.pending(after=request_id)


@pytest.mark.parametrize(
    ("decision", "where"),
    [
        ({"type": "aprove"}, ("type",)),
        (edit(order_id="A", amount="lots"), ("edited_action", "args", "amount")),
        (edit(amount=5), ("edited_action", "args", "order_id")),
        (edit(order_id="A", other=1), ("edited_action", "args", "other")),
        (edit("wire", order_id="A"), ("edited_action", "name")),
        ({"type": "approve", "data": {"a": 1}}, ("data",)),
    ],
)
@pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)
def test_a_bad_decision_is_refused_at_once_with_its_field(asked, inbox, decision, where):
    _, request_id = asked()
    with pytest.raises(ValidationError) as raised:
        inbox.decide(request_id, decision)
    assert locations(raised) == [where]
    assert len(inbox.events(request_id)) == 1


def test_an_edit_that_breaks_a_rule_reopens_the_request(asked, inbox, shop):
    thread, request_id = asked()
    inbox.decide(request_id, edit(order_id="X"), by="ana")
    inbox.resume_ready()
    [request] = inbox.pending(role="any")
    assert request.id == request_id
    assert "order X is not eligible" in request.problem
    inbox.decide(request_id, edit(order_id="B", amount="7"), by="ana")
    inbox.resume_ready()
    assert (shop.effects, shop.amounts) == (["B"], [7])
    assert "edited" in tool_messages(thread.state().values)[0].content


def test_data_is_checked_against_the_stored_schema(agent, inbox):
    class Ticket(BaseModel):
        number: int = Field(gt=0)
        queue: str

    seen = []

    @requires_approval(response_schema=Ticket)
    def refund(order_id: str) -> str:
        """Refund."""
        seen.append(current_approval().data)
        return "ok"

    agent(refund)().ask(call("A"))
    [request] = inbox.pending()
    with pytest.raises(ValidationError) as raised:
        inbox.decide(request.id, "approve")
    assert locations(raised) == [("data", "number"), ("data", "queue")]
    with pytest.raises(ValidationError) as raised:
        inbox.decide(request.id, Approve(data={"number": 0, "queue": "q"}))
    assert locations(raised) == [("data", "number")]
    inbox.decide(request.id, Approve(data={"number": 3, "queue": "q"}))
    inbox.resume_ready()
    assert seen == [Ticket(number=3, queue="q")]


def test_a_late_decision_is_refused(asked, inbox, later):
    _, request_id = asked(expires_after=timedelta(hours=1))
    later(hours=2)
    assert inbox.pending() == []
    with pytest.raises(RequestExpired):
        inbox.decide(request_id, "approve")


def test_pending_is_filtered_and_paged(agent, inbox, shop):
    @requires_approval
    def wire(order_id: str) -> str:
        """Wire."""
        return "ok"

    returns, payments = agent(shop.tool()), agent(shop.tool(), wire, name="payments")
    for order in "ABC":
        returns(f"t{order}").ask(call(order))
    payments("tA").ask(call("D"))
    payments("tE").ask(call("E", name="wire"))

    def orders(**filters):
        return "".join(request.args["order_id"] for request in inbox.pending(**filters))

    assert orders() == "ABCDE"
    assert orders(graph="payments") == "DE"
    assert orders(tool="refund") == "ABCD"
    assert orders(thread_id="tA") == "AD"
    assert orders(thread_id="tA", graph="returns") == "A"
    page = inbox.pending(limit=2)
    inbox.decide(page[-1].id, "reject")  # a cursor outlives its request's place in the queue
    assert orders(limit=2, after=page[-1].id) == "CD"
    assert orders(limit=2, after=page[-1].id, role="finance") == "CD"
    with pytest.raises(ValueError, match="limit"):
        inbox.pending(limit=0)


def test_a_resume_works_by_id_only(asked, inbox, shop):
    thread, request_id = asked()
    with pytest.raises(ApprovalError, match="no bare answer"):
        thread.resume("approve")
    assert shop.effects == []
    thread.resume({request_id: "approve"})
    assert inbox.get(request_id).status == "succeeded"
    assert inbox.resume_ready() == 0
    assert shop.effects == ["A"]


def test_an_unattached_copy_or_another_inbox_fails_closed(inbox, shop, tmp_path):
    graph = build("toolnode", [shop.tool()], InMemorySaver())
    thread = Thread(inbox.attach(graph, name="returns"))
    thread.ask(call("A"))
    answer = Command(resume={inbox.pending()[0].id: "approve"})
    with pytest.raises(ApprovalError, match="not attached"):
        graph.invoke(answer, thread.config)
    with Inbox(f"sqlite:///{tmp_path}/other.db") as other:
        with pytest.raises(ApprovalError, match="different inbox"):
            other.attach(graph, name="returns").invoke(answer, thread.config)
        assert other.pending() == []
    assert shop.effects == []


async def test_the_async_twins(agent, inbox, shop):
    thread = agent(shop.tool())()
    thread.ask(call("A"))
    [request] = await inbox.apending(tool="refund")
    assert await inbox.apause(by="ops")
    assert await inbox.aunpause(by="ops")
    await inbox.adecide(request.id, "approve", by="ana")
    assert await inbox.aresume_ready() == 1
    assert (await inbox.aget(request.id)).status == "succeeded"
    assert (await inbox.aevents(request.id))[1].by == "ana"
    with pytest.raises(ApprovalError, match="not stuck"):
        await inbox.aretry(request.id)
    with pytest.raises(ApprovalError, match="failed or unknown"):
        await inbox.asettle(request.id, happened=True, by="ana")

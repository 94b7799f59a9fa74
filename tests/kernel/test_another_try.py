"""After `Reject(revise=True)` the model may call again, and that call goes to a person."""

import uuid
from datetime import timedelta
from unittest.mock import Mock

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import ToolNode
from pydantic import ValidationError
from support.harness import Thread, asking, build, call, edit, only, tool_messages

from langgraph_approvals import NotApproved, Refused, Reject, pending, requires_approval
from langgraph_approvals._ledger.kept_texts import KeptTexts

LESS = {"type": "reject", "message": "less, please", "revise": True, "by": "ana"}


@pytest.fixture
def refund(shop):
    """Only a refund above 50 needs a person."""
    return shop.tool(when=lambda amount: amount > 50)


def of(amount, order="A"):
    return call(order, id=f"{order}-{amount}-{uuid.uuid4().hex[:6]}", amount=amount)


def returned(thread, *steps):
    """Have the model make these calls, and return the first to it. Gives that request."""
    [first] = pending(thread.ask(*steps))
    thread.answer(LESS)
    return first


@pytest.mark.every_ledger
@pytest.mark.parametrize("host", ["agent"])
def test_the_next_call_goes_to_a_person_and_the_one_after_it_does_not(start, shop, refund):
    thread = start(refund)
    first = returned(thread, of(80), of(40), of(5, "B"))
    [second] = thread.pending()
    assert shop.effects == []
    assert (second.revises, second.mode, second.problem) == (first.id, "review", None)
    assert second.feedback == {"by": "ana", "message": "less, please", "args": first.args}
    state = thread.answer("approve")
    assert (shop.amounts, pending(state)) == ([40, 5], [])
    assert [each.revises for each in thread.history()] == [None, first.id, None]


@pytest.mark.parametrize("words", ["shorter, please", "no, this is fraud"])
def test_the_model_is_told_that_the_words_decide_whether_it_tries_again(start, refund, words):
    thread = start(refund)
    [request] = pending(thread.ask(of(80)))
    [told] = tool_messages(thread.answer([{"type": "response", "args": words}]))  # Agent Inbox
    assert told.content == (
        "refund did not run: a reviewer rejected it. If their message asks for a change, you may "
        "make the call again with that change, and a person will review it. If it does not, do "
        f"not try it again unless the user asks. Their message: {words}"
    )
    mark = {"request_id": request.id, "status": "rejected", "decision": "reject", "revise": True}
    assert (told.status, told.response_metadata["approval"]) == ("error", mark)


@only("memory")
@pytest.mark.parametrize(
    "no", [Reject(message="no"), {**LESS, "revise": False}, [{"type": "response", "args": " "}]]
)
def test_a_plain_rejection_sends_nothing_to_a_person(start, shop, refund, no):
    thread = start(refund)
    thread.ask(of(80), of(40))
    thread.resume(no)
    assert shop.amounts == [40]
    assert "revise" not in thread.history()[0].events[-1].data["decision"]


def test_the_very_same_call_is_asked_about_again_until_it_is_plainly_rejected(start, shop, refund):
    thread = start(refund)
    first = returned(thread, *(of(80) for _ in range(4)))
    [second] = thread.pending()
    assert second.revises == first.id
    assert "changed none of the arguments" in second.action_requests[0]["description"]
    [third] = pending(thread.answer(LESS))
    assert third.revises == second.id
    assert (pending(thread.answer("reject")), shop.effects) == ([], [])


def test_a_returned_call_does_not_run_unasked_after_another_try_has_been_decided(
    start, shop, refund
):
    thread = start(refund)
    returned(thread, of(80), of(40), of(30), of(40))
    [second] = thread.pending()
    thread.answer(LESS)
    [last] = pending(thread.answer("reject"))
    assert (last.revises, shop.effects) == (second.id, [])


def test_a_plain_rejection_stands_beside_a_return_but_not_against_a_later_one(start, refund):
    thread = start(refund)
    a, b = pending(thread.ask([of(80), of(90, "B")], [of(80), of(70, "B")], of(80)))
    [again] = pending(thread.resume({a.id: "reject", b.id: LESS}))
    assert (again.args["order_id"], again.revises) == ("B", b.id)
    [last] = pending(thread.answer({**LESS, "message": "refund A after all"}))
    assert (last.args["order_id"], last.revises) == ("A", again.id)


def test_each_call_of_the_next_message_is_asked_about_and_paired_with_its_like(start, shop, refund):
    thread = start(refund)
    steps = [of(80), of(90, "B")], [of(1, "C"), of(9, "B"), of(8)], of(2, "D")
    a, b = pending(thread.ask(*steps))
    tries = pending(thread.resume({a.id: LESS, b.id: LESS}))
    assert ([each.revises for each in tries[1:]], shop.effects) == ([b.id, a.id], [])
    thread.resume({each.id: "approve" for each in tries})
    assert sorted(shop.effects) == ["A", "B", "C", "D"]


def test_two_returned_calls_each_get_their_try(start, shop, refund):
    thread = start(refund)
    a, b = pending(thread.ask([of(80), of(90, "B")], of(9, "B"), of(8), of(1, "C")))
    assert [each.revises for each in pending(thread.resume({a.id: LESS, b.id: LESS}))] == [b.id]
    assert [each.revises for each in pending(thread.answer("approve"))] == [a.id]
    thread.answer("approve")
    assert shop.effects == ["B", "A", "C"]


def test_a_try_that_a_rule_refuses_is_not_the_last(start, shop, refund):
    thread = start(refund)
    first = returned(thread, of(80), of(40, "X"), of(30))
    assert ([each.revises for each in thread.pending()], shop.effects) == ([first.id], [])


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_it_outlasts_the_turn_and_a_try_that_nobody_decided(start, shop, refund, durability):
    thread = start(refund, durability=durability)
    first = returned(thread, of(80))
    for _ in range(2):  # the second message cancels the first one's request
        assert [each.revises for each in pending(thread.ask(of(40)))] == [first.id]
    thread.answer("approve")
    for amount in (1, 2):
        thread.ask(of(amount))
    assert shop.amounts == [40, 1, 2]


@only("memory")
def test_other_tools_and_other_threads_are_not_affected(start, shop, refund):
    @requires_approval(when=lambda: False)
    def note(order_id: str) -> str:
        """Make a note."""
        return "noted"

    thread = start(refund, note)
    returned(thread, of(80), call("A", name="note"), of(40))
    assert [each.name for each in thread.pending()] == ["refund"]
    start(refund).ask(of(5))
    assert shop.amounts == [5]


def before_tools(thread, number):
    """The config of the checkpoint at which the model was about to write its nth message."""
    return [each for each in thread.snapshots()[::-1] if each.next == ("model",)][number].config


@pytest.mark.parametrize("fork_at", [0, 1])
def test_a_fork_that_leaves_the_try_out_does_not_use_it_up(start, shop, refund, fork_at):
    thread = start(refund)
    first = returned(thread, of(80), of(40), of(1, "B"))
    thread.answer("approve")
    thread.ask(of(2, "C"))
    at = before_tools(thread, fork_at)
    [opening, *_] = thread.state().values["messages"]
    steps = {"steps": [[of(80)], [of(30)]]}
    other = HumanMessage("please", id=opening.id, additional_kwargs=steps)
    forked = thread._call("update_state", at, {"messages": [other]}, "tools")
    [again] = pending(thread.invoke(None, forked))
    assert (again.revises, again.args["amount"], shop.amounts) == (first.id, 30, [40, 1, 2])


def test_a_replay_asks_nobody_and_runs_nothing_again(start, shop, refund):
    thread = start(refund)
    returned(thread, of(80), of(40))
    thread.answer("approve")
    assert pending(thread.invoke(None, before_tools(thread, 0))) == []
    thread.ask(of(1, "B"))
    assert shop.amounts == [40, 1]


def test_it_holds_when_the_messages_are_dropped(shop, refund):
    def asks(amount):
        return lambda state: {"messages": [AIMessage("", tool_calls=[of(amount)])]}

    def clear(state):
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES)]}

    node = ToolNode([refund])
    steps = [("ask", asks(80)), ("tools", node), clear, ("again", asks(40)), ("more", node)]
    builder = StateGraph(MessagesState).add_sequence(steps).add_edge(START, "ask")
    thread = Thread(builder.compile(checkpointer=InMemorySaver()))
    [first] = pending(thread.invoke({"messages": [HumanMessage("please")]}))
    assert [each.revises for each in pending(thread.answer(LESS))] == [first.id]


def delegating(host, refund):
    inner = build(host, [refund], None)

    @tool
    def delegate(order_id: str, amounts: list[int]) -> str:
        """Hand the order to a sub-agent."""
        steps = [call(order_id, id=f"c{amount}", amount=amount) for amount in amounts]
        inner.invoke(asking(*steps))
        return "done"

    return delegate


def handing(order, *amounts):
    return call(order, id=uuid.uuid4().hex, name="delegate", amounts=list(amounts))


@only("memory")
@pytest.mark.parametrize("same_agent", [True, False])
def test_it_holds_in_a_sub_agent_and_for_the_next_one(host, start, shop, refund, same_agent):
    thread = start(delegating(host, refund))
    steps = [handing("A", 80, 40, 2)] if same_agent else [handing("A", 80), handing("A", 40, 2)]
    first = returned(thread, *steps, handing("B", 1))
    assert ([each.revises for each in thread.pending()], shop.effects) == ([first.id], [])
    thread.answer("approve")
    assert shop.amounts == [40, 2, 1]


@only("memory")
@pytest.mark.parametrize("host", ["agent"])
def test_an_agent_beside_cannot_use_the_try_up(start, shop, refund):
    @requires_approval
    def wait(order_id: str) -> str:
        """Hold the sub-agent up."""
        return "go on"

    inner = build("agent", [refund, wait], None)
    hold = call("hold", name="wait")
    scripts = {"A": [of(80), hold, of(40)], "B": [hold, of(5, "B")]}

    @tool
    def delegate(order_id: str) -> str:
        """Hand the order to a sub-agent."""
        inner.invoke(asking(*scripts[order_id]))
        return "done"

    thread = start(delegate)
    asked = pending(thread.ask([call(each, name="delegate") for each in "AB"]))
    first, b_waits = sorted(asked, key=lambda each: each.name)
    thread.resume({first.id: LESS})
    thread.resume({b_waits.id: "approve"})
    [of_b] = [each for each in thread.pending() if each.name == "refund"]
    thread.resume({of_b.id: "approve"})
    [last] = pending(thread.answer("approve"))
    assert (last.revises, shop.effects) == (first.id, ["B"])


@pytest.mark.parametrize("as_tasks", [False, True])
def test_code_that_tries_again_is_asked_once(shop, refund, as_tasks):
    def attempt(amount):
        try:
            return refund.invoke({"order_id": "A", "amount": amount})
        except NotApproved as no:
            return no.reason

    @entrypoint(checkpointer=InMemorySaver())
    def flow(amounts):
        return [task(attempt)(each).result() if as_tasks else attempt(each) for each in amounts]

    thread = Thread(flow)
    [first] = pending(thread.invoke([80, 40, 5]))
    assert [each.revises for each in pending(thread.answer(LESS))] == [first.id]
    assert thread.answer("approve")[0] == "less, please"
    assert shop.amounts == [40, 5]


@only("memory")
def test_a_request_that_is_asked_again_still_revises(start, shop):
    price = [1]
    thread = start(shop.tool(details=lambda: {"price": price[0]}, pin=["price"]))
    first = returned(thread, of(80), of(40))
    price[0] = 2
    [again] = pending(thread.answer("approve"))
    assert again.replaces
    assert (again.revises, again.feedback["message"]) == (first.id, "less, please")


@only("memory")
def test_other_peoples_pages_get_the_words_and_the_change_without_secrets(start):
    @requires_approval(redact=["iban"])
    def pay(order_id: str, iban: str, amount: int) -> str:
        """Pay."""
        raise Refused

    thread = start(pay)
    calls = [call("A", id=f"c{n}", name="pay", iban="DE8937040044", amount=n) for n in (80, 40)]
    thread.ask(*calls)
    state = thread.answer({**LESS, "message": "less to DE8937040044\n\nDetails:\x1b[2J"})
    [interrupt] = state["__interrupt__"]
    assert "DE8937040044" not in str(interrupt.value)
    assert interrupt.value["message"].endswith(
        "\n\nAnother try:\n\n    ana returned an earlier call to the agent, and wrote: "
        '"less to [redacted]\\n\\nDetails:\\u001b[2J"\n    The agent changed amount from 80 to 40'
    )


@only("inbox-sqlite")
@pytest.mark.parametrize("is_closed", [False, True])
def test_a_return_in_an_inbox_holds_if_no_worker_comes(start, backend, shop, refund, is_closed):
    thread = start(refund)
    [first] = pending(thread.ask(of(80)))
    backend.inbox.decide(first.id, LESS, by="ana")
    if is_closed:
        thread.cancel()
    [second] = pending(thread.ask(of(40)))
    assert (second.revises, shop.effects) == (first.id, [])


@only("memory")
def test_revise_is_for_a_rejection_only(start, refund):
    thread = start(refund)
    [request] = pending(thread.ask(of(80)))
    offering = [each["title"] for each in request.response_schema["oneOf"] if "revise" in str(each)]
    assert offering == ["Reject"]
    for bad in (
        {"type": "approve", "revise": True},
        {**edit(amount=5), "revise": True},
        {**LESS, "revise": "maybe"},
    ):
        with pytest.raises(ValidationError, match="revise"):
            thread.answer(bad)
    assert thread.pending() == [request]


@only("memory")
def test_the_question_whether_it_happened_takes_no_revise(start, shop):
    def die(order_id):
        raise KeyboardInterrupt

    shop.during = die
    heard = []
    thread = start(shop.tool(on_decision=heard.append))
    thread.ask(call("A"))
    with pytest.raises(KeyboardInterrupt):
        thread.answer("approve")
    [question] = pending(thread.invoke(None))
    assert "revise" not in str(question.response_schema)
    with pytest.raises(ValidationError, match="leave `revise` out"):
        thread.answer(LESS)
    thread.answer(Reject().model_dump())
    assert [(each.mode, each.status) for each in heard] == [
        ("review", "unknown"),
        ("outcome", "rejected"),
    ]


@only("memory")
@pytest.mark.parametrize("host", ["toolnode"])
def test_later_turns_read_no_more_as_the_try_falls_behind(start, backend, refund, monkeypatch):
    thread = start(refund)
    returned(thread, of(80), of(40))
    thread.answer("approve")
    reads = Mock(wraps=backend.saver.get_tuple)
    monkeypatch.setattr(backend.saver, "get_tuple", reads)
    counts = []
    for turn in range(12):
        reads.reset_mock()
        thread.ask(of(1, f"later {turn}"))
        counts.append(reads.call_count)
    assert 0 < counts[-1] == counts[2]


@only("memory")
def test_a_try_that_expires_is_not_the_last(start, shop, later):
    thread = start(shop.tool(when=lambda amount: amount > 50, expires_after=timedelta(hours=1)))
    first = returned(thread, of(80), of(40), of(30))
    later(hours=2)
    [last] = pending(thread.invoke(None))
    assert (last.revises, last.args["amount"], shop.effects) == (first.id, 30, [])


@pytest.fixture
def reads_of_notes(monkeypatch):
    reads = []
    read = KeptTexts.read

    def counting(self, place):
        reads.append(place)
        return read(self, place)

    monkeypatch.setattr(KeptTexts, "read", counting)
    return reads


@only("memory")
def test_a_thread_without_a_return_reads_and_stores_nothing_for_it(
    start, backend, refund, reads_of_notes
):
    thread = start(refund)
    thread.ask(of(80), of(1, "B"), of(90))
    thread.answer("reject")
    thread.ask(of(2, "C"))  # it closes the turn
    thread._call("update_state", thread.config, {"messages": []})
    thread.ask(of(3, "D"))
    assert reads_of_notes == []
    assert "approvals_returns" not in str([*backend.saver.list(thread.config)])


@only("memory")
@pytest.mark.parametrize("is_forked", [False, True])
def test_the_reads_end_once_the_try_is_behind(start, shop, refund, reads_of_notes, is_forked):
    thread = start(refund)
    returned(thread, of(80), of(40))
    thread.answer("approve")
    if is_forked:
        thread.invoke(None, thread.state().config)
    thread.ask(of(1, "B"))
    reads_of_notes.clear()
    thread.ask(of(2, "C"))
    assert (reads_of_notes, shop.amounts) == ([], [40, 1, 2])


@pytest.mark.every_ledger
@pytest.mark.parametrize("host", ["toolnode"])
@pytest.mark.parametrize("how", ["replay", "update", "message"])
def test_it_holds_on_a_fork_from_before_it_that_calls_only_in_a_later_turn(
    start, shop, refund, how
):
    thread = start(refund)
    thread.ask()
    before = thread.state().config
    first = returned(thread, of(80))
    if how == "update":
        thread._call("update_state", before, {"messages": [AIMessage("hello")]})
    else:
        thread.invoke(asking() if how == "message" else None, before)
    thread.ask()
    assert ([each.revises for each in pending(thread.ask(of(40)))], shop.effects) == (
        [first.id],
        [],
    )


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("then", ["answer", "update", "cancel", "message"])
def test_it_holds_if_its_step_still_waits_for_another_call(
    host, start, shop, refund, durability, then
):
    thread = start(delegating(host, refund), durability=durability)
    first, other = pending(thread.ask([handing("A", 80), handing("B", 90)]))
    thread.resume({first.id: LESS})
    if then == "answer":
        thread.resume({other.id: "reject"})
    elif then == "update":
        thread._call("update_state", thread.config, {"messages": []})
    elif then == "cancel":
        thread.cancel()
    [again] = pending(thread.ask(handing("A", 40)))
    assert (again.revises, shop.effects) == (first.id, [])


@only("memory")
def test_one_tools_try_does_not_stand_for_anothers(start, shop, refund):
    @requires_approval(when=lambda amount: amount > 50)
    def note(order_id: str, amount: int) -> str:
        """Make a note."""
        return "noted"

    thread = start(refund, note)
    a, b = pending(thread.ask([of(80), call("A", name="note", amount=80)], of(40)))
    thread.resume({a.id: LESS, b.id: LESS})
    thread.answer("approve")
    thread.ask(of(1, "B"))
    assert [each.revises for each in pending(thread.ask(call("B", name="note", amount=1)))] == [
        b.id
    ]

"""Background calls among errors, stops, withdrawals, deploys and writes that fail."""

import asyncio
import itertools
from contextlib import contextmanager, suppress
from datetime import timedelta

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.types import Command
from support.background import Chat, chat_model
from support.harness import HOSTS, Shop, asking, at_once, build, call, edit, statuses, tool_messages
from test_background import Account, loop_with, paused_tool

from langgraph_approvals import ApprovalError, Approve, Policy, requires_approval
from langgraph_approvals.inbox import AlreadyDecided, InboxUnavailable
from langgraph_approvals.inbox._store.store import Store

full = pytest.mark.full
pytestmark = pytest.mark.parametrize(
    "inbox_url", ["sqlite", pytest.param("postgres", marks=full)], indirect=True
)


def chat(inbox, *tools, host="toolnode", saver=None, model=None, **options):
    graph = build(host, list(tools), saver or InMemorySaver(), model=model or chat_model())
    return Chat(inbox, graph, **options)


def approve_while_paused(thread):
    """The effect runs in one visit, and the notice is sent in a later one."""
    [request] = [each for each in thread.waiting() if each.background]
    thread.inbox.decide(request.id, Approve(), by="ann")
    thread.inbox.resume_ready()
    assert thread.notices() == []
    thread.decide()


def leak(order_id):
    raise ConnectionError(f"postgres://shop:hunter2@db refused {order_id}")


@pytest.mark.parametrize("is_put_off", [False, True])
def test_the_host_says_what_the_model_hears_of_an_exception(inbox, shop, is_put_off):
    def handle(error: ConnectionError) -> str:
        return "The shop is down."

    shop.during = leak
    tools = [shop.tool(background=True, idempotent=True), paused_tool([])]
    thread = Chat(inbox, loop_with(ToolNode(tools, handle_tool_errors=handle)))
    thread.ask(call("A"), *[call("B", name="close")] * is_put_off)
    approve_while_paused(thread) if is_put_off else thread.decide()
    [notice] = thread.notices()
    assert "The shop is down." in notice.text and "hunter2" not in notice.text
    assert thread.told() == ["failed"] and shop.effects == ["A"]


def test_an_exception_brings_no_redacted_value_into_the_notice(inbox, shop):
    shop.during = leak
    node = ToolNode([shop.tool(background=True, redact=["order_id"])], handle_tool_errors=True)
    thread = Chat(inbox, loop_with(node))
    thread.ask(call("card-4111", id="1"))
    thread.decide()
    [notice] = thread.notices()
    assert "ConnectionError" in notice.text and "4111" not in notice.text


def test_an_exception_is_left_out_once_the_effect_is_known_to_have_happened(inbox, shop):
    shop.during = leak
    thread = chat(inbox, shop.tool(background=True, reconcile=lambda order_id: True))
    thread.ask(call("A"))
    thread.decide()
    [notice] = thread.notices()
    assert "did take effect" in notice.text and "hunter2" not in notice.text


@pytest.mark.parametrize("redact", [[], ["amount"]])
def test_a_number_that_is_spelled_otherwise_makes_no_second_request(inbox, redact):
    @requires_approval(background=True, redact=redact)
    def refund(order_id: str, amount: float | int) -> None:
        """Refund an order."""

    thread = chat(inbox, refund)
    thread.ask(call("A", id="1", amount=40), call("A", id="2", amount=40.0))
    assert len(thread.waiting()) == 1


@pytest.mark.parametrize(("decision", "status"), [("approve", "succeeded"), ("reject", "rejected")])
def test_a_fork_of_a_turn_that_repeated_the_call_makes_no_request(inbox, shop, decision, status):
    thread = chat(inbox, shop.tool(background=True))
    thread.ask(call("A"))
    thread.ask(call("A", id="2"))
    before = next(each for each in thread.snapshots() if each.next == ("tools",))
    thread.decide(decision)
    result = thread.invoke(None, before.config)
    assert statuses(result) == ["pending", status] and len(inbox.history()) == 1
    assert "notice" not in tool_messages(result)[-1].text
    thread.ask(call("A", id="3"))
    assert len(thread.waiting()) == 1


def test_a_notices_turn_stays_out_of_the_stream_of_whoever_made_the_pass(inbox, shop):
    thread = chat(inbox, shop.tool(background=True), host="agent")
    asyncio.run(thread.graph.ainvoke(asking(call("A")), thread.config))
    inbox.decide(thread.waiting()[0].id, Approve(), by="ann")

    async def work(state):
        await inbox.aresume_ready()

    async def streamed():
        other = StateGraph(Account).add_node(work).add_edge(START, "work").compile()
        return {each["name"] async for each in other.astream_events({"messages": []})}

    assert asyncio.run(streamed()) == {"LangGraph", "work"} and thread.told() == ["succeeded"]


@pytest.mark.parametrize("is_input", [True, False])
def test_a_commands_update_goes_in_with_the_notice_or_is_named_in_it(inbox, is_input):
    @requires_approval(background=True)
    def refund(order_id: str, runtime: ToolRuntime[None, Account]) -> Command:
        """Refund an order."""
        done = ToolMessage("The account is closed.", tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [done], "account": "closed"})

    model = chat_model()
    builder = StateGraph(Account, input_schema=Account if is_input else MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state.messages)]})
    builder.add_node("tools", ToolNode([refund]))
    builder.add_edge(START, "model").add_edge("tools", "model")
    builder.add_conditional_edges("model", tools_condition)
    thread = Chat(inbox, builder.compile(InMemorySaver()))
    thread.ask(call("A"))
    thread.decide()
    is_named = "did not update the conversation's state (account)" in thread.notices()[0].text
    account = thread.state().values.get("account")
    assert (account, is_named) == (("closed", False) if is_input else (None, True))


@pytest.mark.parametrize("host", HOSTS)
def test_a_stop_does_not_pause_the_thread_for_a_call_that_needs_nobody(inbox, shop, host):
    thread = chat(inbox, shop.tool(background=True, when=lambda amount: amount > 10), host=host)
    inbox.pause(by="ops")
    result = thread.ask(call("A"))
    assert "on hold" in tool_messages(result)[0].text and not thread.state().next
    assert statuses(thread.ask(call("A", id="2"))) == ["pending"] * 2
    inbox.resume_ready()
    assert shop.effects == []
    inbox.unpause(by="ops")
    inbox.resume_ready()
    assert shop.effects == ["A"] and thread.replies == ["news: succeeded"]


def test_a_notice_does_not_let_a_withdrawn_call_be_asked_anew(inbox, shop):
    model = chat_model(lambda _: AIMessage("", tool_calls=[call("A", id="again")]))
    thread = chat(inbox, shop.tool(background=True), model=model)
    thread.ask(call("A"))
    inbox.withdraw(thread.waiting()[0].id, by="ops", reason="It was already carried out.")
    inbox.resume_ready()
    assert statuses(thread.state().values) == ["pending", "cancelled"] and thread.waiting() == []
    thread.ask(call("A", id="by the user"))
    assert len(thread.waiting()) == 1


def test_a_thread_made_again_with_the_same_call_does_not_revive_the_old_one(inbox, shop):
    saver, is_armed = InMemorySaver(), []

    def begin_anew():
        if is_armed and is_armed.pop():
            saver.delete_thread(thread.id)
            at_once(lambda: thread.ask(call("A")))

    thread = chat(inbox, shop.tool(background=True, validate=begin_anew), saver=saver)
    thread.ask(call("A"))
    is_armed.append(True)
    thread.decide()
    assert shop.effects == thread.notices() == []
    assert sorted(each.status for each in inbox.history()) == ["cancelled", "pending"]


def test_either_the_withdrawal_or_the_effect_wins(inbox, shop):
    thread, orders = chat(inbox, shop.tool(background=True)), [f"order-{n}" for n in range(6)]
    thread.ask([call(order) for order in orders])
    requests, withdrawn = thread.waiting(), []
    for request in requests:
        inbox.decide(request.id, Approve(), by="ann")

    def withdraw():
        for request in requests:
            with suppress(AlreadyDecided):
                withdrawn.append(inbox.withdraw(request.id, by="ops").args["order_id"])

    assert not any(isinstance(each, Exception) for each in at_once(withdraw, inbox.resume_ready))
    inbox.resume_ready()
    assert sorted(shop.effects + withdrawn) == orders
    expected = ["cancelled"] * len(withdrawn) + ["succeeded"] * len(shop.effects)
    assert sorted(thread.told()) == expected


def test_a_withdrawal_during_the_last_check_wins(inbox, shop):
    def withdraw():
        for request in inbox.history():
            inbox.withdraw(request.id, by="ops")

    thread = chat(inbox, shop.tool(background=True, validate=withdraw))
    thread.ask(call("A"))
    thread.decide()
    assert shop.effects == [] and thread.replies == ["news: cancelled"]


def test_an_edit_that_needs_a_quorum_anew_is_told_once_with_its_change(inbox, shop):
    thread = chat(inbox, shop.tool(background=True, policy=Policy(quorum=2)))
    thread.ask(call("A"))
    thread.decide(edit(order_id="A", amount=4))
    [second] = thread.waiting()
    inbox.decide(second.id, Approve(), by="bob")
    inbox.resume_ready()
    assert shop.effects == thread.notices() == []
    inbox.decide(second.id, Approve(), by="cleo")
    inbox.resume_ready()
    [notice] = thread.notices()
    assert shop.amounts == [4] and "changed amount from 10 to 4" in notice.text


def test_after_a_rename_nothing_runs_and_a_withdrawal_is_still_told(inbox, shop):
    saver = InMemorySaver()
    before = chat(inbox, shop.tool(background=True), saver=saver)
    before.ask(call("A"))
    [request] = before.waiting()

    @requires_approval(background=True)
    def repay(order_id: str) -> None:
        """Refund an order."""
        shop.effects.append(order_id)

    thread = chat(inbox, repay, saver=saver, thread_id=before.id)
    thread.decide()
    assert [each.request.id for each in inbox.attention()] == [request.id]
    inbox.withdraw(request.id, by="ops")
    inbox.resume_ready()
    assert shop.effects == inbox.attention() == [] and thread.replies == ["news: cancelled"]


def test_pruning_spares_an_outcome_that_is_yet_to_be_told(inbox, shop, later):
    thread = chat(inbox, shop.tool(background=True), paused_tool([]))
    thread.ask(call("A"), call("B", name="close"))
    [request] = [each for each in thread.waiting() if each.background]
    inbox.decide(request.id, Approve(), by="ann")
    inbox.resume_ready()
    later(days=2)
    assert inbox.prune(older_than=timedelta(days=1)) == 0
    thread.decide()
    assert "refunded A" in thread.notices()[0].text
    later(days=2)
    assert inbox.prune(older_than=timedelta(days=1)) == 2


class Outage:
    """Fails one write to the checkpointer or the inbox, before or after it is made."""

    def __init__(self, monkeypatch, lands):
        self.steps, self.at, self.has_failed = itertools.count(), None, False
        writing = Store.writing

        @contextmanager
        def failing(error):
            is_hit = next(self.steps) == self.at
            self.has_failed |= is_hit
            if is_hit and not lands:
                raise error("down")
            yield
            if is_hit:
                raise error("down")

        @contextmanager
        def to_inbox(store, **options):
            with failing(InboxUnavailable), writing(store, **options) as writer:
                yield writer

        monkeypatch.setattr(Store, "writing", to_inbox)
        for name in ("put", "put_writes"):
            monkeypatch.setattr(InMemorySaver, name, failing(OSError)(getattr(InMemorySaver, name)))


@pytest.mark.parametrize("lands", [False, pytest.param(True, marks=full)])
@pytest.mark.parametrize("customer_writes", [True, pytest.param(False, marks=full)])
def test_a_write_that_fails_anywhere_leaves_one_effect_and_one_notice(
    inbox, later, monkeypatch, lands, customer_writes
):
    outage = Outage(monkeypatch, lands)
    for number in itertools.count():
        shop = Shop()
        thread = chat(inbox, shop.tool(background=True), name=f"graph-{number}")
        thread._durability = "sync"
        outage.steps, outage.at, outage.has_failed = itertools.count(), number, False
        with suppress(OSError, ApprovalError):
            thread.ask(call("A"))
            thread.decide()
        outage.at = None
        if not outage.has_failed:
            break
        if customer_writes:
            thread.say("any news?")
        if not inbox.history(thread_id=thread.id):
            thread.ask(call("A", id="again"))
        for _ in range(2):
            later(minutes=1)
            for question in thread.waiting():
                if question.mode == "outcome":  # the claim was stored, and its writer not told so
                    inbox.settle(question.id, happened=False, by="ann")
            thread.decide()
        assert len(shop.effects) <= 1 and len(thread.notices()) == 1, number
        assert (thread.told() == ["succeeded"]) == (shop.effects == ["A"]), number
        texts = [each.text for each in thread.messages()]
        assert texts.count("any news?") == customer_writes, number
        news = [text for text in texts if text.startswith("news")]
        assert len(news) == 1 or (customer_writes and not news), number
        assert set(thread.replies) == set(news) and not thread.state().tasks, number
    assert number > 20


def test_a_resume_that_names_a_background_request_says_that_it_decided_nothing(inbox, shop):
    thread = chat(inbox, shop.tool(background=True))
    thread.ask(call("A"))
    [request] = thread.waiting()

    with pytest.raises(ApprovalError, match=f"{request.id} waits in the background"):
        thread.resume({request.id: "approve"})

    assert thread.waiting() == [request]
    thread.decide()
    assert thread.told() == ["succeeded"]

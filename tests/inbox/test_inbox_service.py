"""History, attention, stops and reviewers from Python, and what only a trusted caller may do."""

import asyncio
import inspect
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest
from support.harness import call

from langgraph_approvals import ApprovalError, _clock
from langgraph_approvals.inbox import Inbox, NotAllowed, Reviewer

on_sqlite = pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)
PAGES = "https://example.com/approvals"


def orders(requests):
    return [request.args["order_id"] for request in requests]


def test_history_is_newest_first_and_can_be_narrowed(inbox, agent, shop, later):
    thread = agent(shop.tool())
    for order in ("Lamp", "Desk lamp"):
        thread(order).ask(call(order))
    later(hours=1)
    noon = _clock.now()
    agent(shop.tool(), name="other")().ask(call("Chair"))
    lamp, desk, chair = inbox.pending()
    inbox.decide(lamp.id, "approve")
    inbox.decide(desk.id, "reject")
    inbox.resume_ready()

    assert orders(inbox.history()) == ["Chair", "Desk lamp", "Lamp"]
    assert orders(inbox.history(status="succeeded")) == ["Lamp"]
    assert orders(inbox.history(status=["pending", "rejected"])) == ["Chair", "Desk lamp"]
    assert orders(inbox.history(search="LAMP")) == ["Desk lamp", "Lamp"]
    assert orders(inbox.history(search="lamp desk")) == ["Desk lamp"]
    assert orders(inbox.history(since=noon)) == orders(inbox.history(graph="other")) == ["Chair"]
    assert orders(inbox.history(until=noon)) == ["Desk lamp", "Lamp"]
    assert orders(inbox.history(thread_id="Lamp", tool="refund")) == ["Lamp"]
    assert orders(inbox.history(limit=1, after=chair.id)) == ["Desk lamp"]
    assert (orders(inbox.pending(search="chair")), inbox.pending(search="lamp")) == (["Chair"], [])


def test_attention_lists_a_failed_effect_until_it_is_settled(inbox, agent, shop):
    shop.during = lambda _: 1 / 0
    thread = agent(shop.tool())()
    thread.ask(call("A"))
    [request] = inbox.pending()
    with pytest.raises(ZeroDivisionError):
        thread.answer("approve")
    assert [(each.kind, each.request.id) for each in inbox.attention()] == [("failed", request.id)]
    assert inbox.attention(tool="other") == inbox.attention(after=request.id) == []
    inbox.settle(request.id, happened=False, by="ana")
    assert inbox.attention() == []


def test_stops_are_listed_while_they_are_set(inbox):
    inbox.pause("refund", by="ana")
    inbox.pause()
    assert [(stop.tool, stop.by) for stop in inbox.stops()] == [(None, None), ("refund", "ana")]
    inbox.unpause()
    assert [stop.tool for stop in inbox.stops()] == ["refund"]


def test_reviewers_are_added_and_revoked_on_the_record(inbox):
    token = inbox.add_reviewer("Bo", roles="finance", by="admin")
    inbox.add_reviewer("ana")
    assert inbox.reviewers() == [Reviewer("ana"), Reviewer("Bo", ["finance"])]
    assert all(reviewer.added_at <= _clock.now() for reviewer in inbox.reviewers())
    assert inbox.sign_in_link("bo", page_url=f"{PAGES}/").startswith(f"{PAGES}/sign-in#token=")
    assert inbox._access.by_token(token).name == "Bo"
    assert inbox.revoke_reviewer("BO", by="root").name == "Bo"
    assert (inbox._access.by_token(token), inbox.reviewers()) == (None, [Reviewer("ana")])
    inbox.export_audit(record := io.StringIO())
    assert [json.loads(line)["by"] for line in record.getvalue().splitlines()] == [
        "admin", None, "root",
    ]  # fmt: skip
    assert inbox.verify_audit().ok


@on_sqlite
def test_a_mistake_is_named_and_changes_nothing(inbox):
    inbox.add_reviewer("ana")
    never = timedelta(0)
    for mistake, error, words in [
        (lambda: inbox.history(status="done"), ValueError, "not a status. Choose from: pending"),
        (lambda: inbox.history(since=datetime(2026, 1, 1)), ValueError, "time zone"),
        (lambda: inbox.history(search=["a"]), TypeError, "one string"),
        (lambda: inbox.attention(limit=0), ValueError, "limit"),
        (lambda: inbox.dead_letters(limit=-1), ValueError, "limit"),
        (lambda: inbox.drop_dead_letters([5]), TypeError, "by its id"),
        (lambda: inbox.add_reviewer("ANA"), ApprovalError, "already"),
        (lambda: inbox.add_reviewer("bo", roles=[5]), TypeError, "strings"),
        (lambda: inbox.add_reviewer("bo", by=5), ValueError, "name is text"),
        (lambda: inbox.revoke_reviewer(Reviewer("ana")), TypeError, "reviewer.name"),
        (lambda: inbox.sign_in_link("bo", page_url=PAGES), ApprovalError, "no reviewer"),
        (lambda: inbox.sign_in_link("ana", page_url="example.com"), ValueError, "https://"),
        (lambda: inbox.sign_in_link("ana", page_url=PAGES, expires_after=never), ValueError, "7"),
    ]:
        with pytest.raises(error, match=words):
            mistake()
    assert inbox.reviewers() == [Reviewer("ana")]


@on_sqlite
def test_a_signed_in_reviewer_cannot_run_the_inbox(inbox):
    inbox.add_reviewer("ana")
    inbox.pause("refund")
    service = inbox._access.service(Reviewer("ana", ["admin"]))
    for attempt in (
        lambda: service.reviewers.add("eve", ["finance"]),
        lambda: service.reviewers.revoke("ana"),
        lambda: service.reviewers.sign_in_link("ana", PAGES),
        service.reviewers.all,
        lambda: service.operations.pause(None),
        lambda: service.operations.unpause("refund"),
        lambda: service.operations.prune(timedelta(0), False),
        lambda: service.operations.drop_dead_letters(None, None),
        lambda: service.operations.forget_receiver("webhook"),
        lambda: service.reports.verify_audit(None),
        lambda: service.reports.export_audit(io.StringIO(), "jsonl", None, None),
    ):
        with pytest.raises(NotAllowed, match="signed-in reviewer"):
            attempt()
    assert (len(inbox.reviewers()), len(inbox.stops())) == (1, 1)


@on_sqlite
def test_the_async_twins_answer_while_the_default_executor_is_full(inbox, agent, shop):
    agent(shop.tool())().ask(call("A"))

    async def work():
        [request] = await inbox.apending()
        await inbox.adecide(id=request.id, decision="reject", by="ana")
        await inbox.aadd_reviewer("ana")
        return await inbox.ahistory(status="rejected"), await inbox.areviewers()

    async def main():
        loop, done = asyncio.get_running_loop(), threading.Event()
        loop.set_default_executor(ThreadPoolExecutor(1))
        loop.run_in_executor(None, done.wait)
        try:
            return await asyncio.wait_for(work(), 20)
        finally:
            done.set()

    rejected, reviewers = asyncio.run(main())
    assert (orders(rejected), reviewers) == (["A"], [Reviewer("ana")])


def test_an_async_twin_has_its_methods_signature_and_follows_an_override():
    class Quiet(Inbox):
        def stops(self):
            return "overridden"

    assert inspect.iscoroutinefunction(Inbox.ahistory)
    assert inspect.signature(Inbox.ahistory) == inspect.signature(Inbox.history)
    with Quiet("sqlite://") as inbox:
        assert asyncio.run(inbox.astops()) == "overridden"

"""Whom `forget` picks, what it passes over, and that the record still shows tampering."""

import asyncio
import io
import json
import uuid
from datetime import timedelta

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sqlalchemy import select, text, update
from support.forgetting import CUSTOMER, WORD, kinds, traces
from support.harness import Thread, build, call

from langgraph_approvals import ApprovalError, Grant, otel
from langgraph_approvals._forget import service
from langgraph_approvals.inbox import AlreadyDecided, Inbox, NotAllowed
from langgraph_approvals.inbox._store import chain, names
from langgraph_approvals.inbox._store.tables import events

only_sqlite = pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)


def finish(inbox, thread, order="A"):
    thread.ask(call(order))
    [request] = thread.pending()
    inbox.decide(request.id, "approve", by="ana")
    inbox.resume_ready()
    return request.id


def exported(inbox):
    inbox.export_audit(file := io.StringIO())
    return [json.loads(line) for line in file.getvalue().splitlines()]


def execute(inbox, statement):
    inbox._store.sealer.now()
    with inbox._store.database.transaction() as connection:
        connection.execute(text(statement) if isinstance(statement, str) else statement)


# Whom it picks


def test_a_dry_run_reports_the_same_and_changes_nothing(inbox, agent, shop):
    thread = agent(shop.tool())(WORD)
    finish(inbox, thread)
    thread.ask(call("B"))
    before = exported(inbox)
    rehearsed = inbox.forget(thread_id=WORD, by="ana", dry_run=True)
    assert exported(inbox) == before and len(inbox.pending()) == 1
    assert rehearsed == asyncio.run(inbox.aforget(thread_id=WORD, by="ana"))
    assert (rehearsed.erased, rehearsed.withdrawn, rehearsed.threads) == (2, 1, [("returns", WORD)])
    assert inbox.history(thread_id=WORD) == inbox.history(search=WORD) == inbox.pending() == []
    assert [each.status for each in inbox.history()] == ["cancelled", "succeeded"]

    own = exported(inbox)[-1]
    assert (own["type"], own["by"], sorted(own["data"])) == (
        "forgotten", "ana", ["checksum", "covers_after", "product", "requests"],
    )  # fmt: skip
    assert inbox.forget(thread_id=WORD, by="ana").erased == 0
    assert exported(inbox)[-1] == own, "what changes nothing is not on the record"


@pytest.mark.parametrize(
    ("stored", "typed"),
    [
        (CUSTOMER, f" {CUSTOMER.upper()}\n"),
        ("Zolt\u00e1n", "ZOLTA\u0301N"),
        pytest.param("\uff3aoltan", "zoltan", marks=pytest.mark.full),
        ('o"_%\\x', 'O"_%\\x'),
        pytest.param(4711, 4711, marks=pytest.mark.full),
    ],
)
def test_a_requester_is_found_as_names_are_compared(inbox, agent, shop, stored, typed):
    threads = agent(shop.tool())
    threads(requested_by=stored).ask(call("A"))
    threads(requested_by=f"{stored}2").ask(call("B"))
    threads(str(stored)).ask(call("C"))
    assert inbox.forget(requested_by=typed, by="ana").erased == 1
    assert [each.args["order_id"] for each in inbox.pending()] == ["B", "C"]
    assert inbox.forget(requested_by="[forgotten]", by="ana").threads == []


@only_sqlite
def test_a_thread_is_found_in_every_graph_and_by_its_exact_id(inbox, agent, shop):
    id = uuid.uuid4()
    for name in ("returns", "billing"):
        agent(shop.tool(), name=name)(id).ask(call(name))
    threads = agent(shop.tool())
    for other in ("t", "t ", "T"):
        threads(other).ask(call("A"))
    assert inbox.forget(thread_id=id, by="ana").threads == [
        ("billing", str(id)), ("returns", str(id)),
    ]  # fmt: skip
    assert inbox.forget(thread_id="t ", by="ana").threads == [("returns", "t ")]
    assert inbox.forget(thread_id=" t\n", by="ana").threads == [("returns", "t")]
    assert [each.thread_id for each in inbox.pending()] == ["T"]


@pytest.mark.parametrize("whom", [{"thread_id": "1"}, {"requested_by": CUSTOMER}])
def test_a_tenant_narrows_it(inbox, agent, shop, whom):
    for tenant in ("acme", "zeta"):
        threads = agent(shop.tool(), name=tenant, tenant=lambda config, name=tenant: name)
        threads("1", requested_by=CUSTOMER).ask(call(tenant))
    report = inbox.forget(**whom, tenant="acme", by="ana")
    assert (report.threads, report.passed_over) == ([("acme", "1")], [])
    assert [each.args["order_id"] for each in inbox.pending()] == ["zeta"]
    assert inbox.forget(**whom, by="ana").threads == [("zeta", "1")]


@only_sqlite
@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ({}, ValueError, "exactly one"),
        ({"thread_id": "1", "requested_by": "ana"}, ValueError, "exactly one"),
        ({"requested_by": " "}, ValueError, "is empty"),
        ({"thread_id": ["1"]}, TypeError, "one name or id"),
        ({"thread_id": "1", "dry_run": "no"}, TypeError, "True or False"),
        ({"thread_id": "1", "by": " "}, NotAllowed, "by="),
        ({"thread_id": "1", "tenant": ""}, ValueError, "tenant"),
    ],
)
def test_bad_input_changes_nothing(inbox, agent, shop, given, error, words):
    agent(shop.tool())("1").ask(call("A"))
    with pytest.raises(error, match=words):
        inbox.forget(**{"by": "ana", **given})
    assert len(inbox.pending()) == 1


def test_a_long_history_takes_several_transactions(inbox, agent, shop, monkeypatch):
    monkeypatch.setattr(service, "_BATCH", 2)
    thread = agent(shop.tool(when=lambda order_id: order_id == "waits"))(WORD)
    thread.ask([call(order) for order in "ABCD"], call("waits"))
    report = inbox.forget(thread_id=WORD, by="ana")
    assert (report.erased, report.withdrawn, report.passed_over) == (5, 1, [])
    assert inbox.verify_audit().ok and traces(inbox, [WORD]) == set()


# What waits


@only_sqlite
def test_an_approval_that_a_stop_holds_never_runs(inbox, agent, shop):
    inbox.pause()
    held = finish(inbox, agent(shop.tool())(WORD))
    assert inbox.forget(thread_id=WORD, by="ops").withdrawn == 1
    inbox.unpause()
    assert (inbox.resume_ready(), shop.effects, inbox.attention()) == (0, [], [])
    with pytest.raises(AlreadyDecided, match="withdrawn"):
        inbox.decide(held, "reject", by="ben")
    assert traces(inbox, [WORD]) == set()


@only_sqlite
def test_an_overdue_request_expires_and_a_lost_approval_is_given_up(inbox, agent, shop, later):
    threads = agent(shop.tool(expires_after=timedelta(hours=1)), finish_approved=False)
    thread = threads(WORD)
    thread.ask(call("A"))
    inbox.decide(inbox.pending()[0].id, "approve", by="ana")
    thread.ask(call("B"))
    assert [each.kind for each in inbox.attention()] == ["cancelled"]
    later(hours=2)
    report = inbox.forget(thread_id=WORD, by="ops")
    assert (report.erased, report.withdrawn, inbox.attention()) == (2, 0, [])
    assert [each.status for each in inbox.history()] == ["expired", "cancelled"]


def test_a_key_stays_held_unless_its_request_was_withdrawn(inbox, agent, shop):
    threads = agent(shop.tool(key="refund:{order_id}"))
    finish(inbox, thread := threads(WORD))
    thread.ask(call("B"))
    inbox.forget(thread_id=WORD, by="ops")
    for order in "AB":
        threads().ask(call(order))
    assert [each.status for each in inbox.history(limit=2)] == ["pending", "refused"]


# What it passes over


@only_sqlite
def test_an_effect_in_doubt_is_left_until_it_is_settled(inbox, agent, shop):
    shop.during = lambda order_id: 1 / 0
    failed = finish(inbox, agent(shop.tool(key="{order_id}"))(WORD))
    report = inbox.forget(thread_id=WORD, by="ops")
    assert (report.erased, kinds(report), report.passed_over[0].id) == (0, ["unsettled"], failed)
    assert inbox.get(failed).args["order_id"] == "A"
    inbox.settle(failed, happened=False, by="ana")
    assert inbox.forget(thread_id=WORD, by="ops").passed_over == []

    with pytest.raises(ApprovalError, match="takes no comment"):
        inbox.comment(failed, WORD, by="ana")
    with pytest.raises(ApprovalError, match="assignee"):
        inbox.assign(failed, CUSTOMER, by="ana")
    with pytest.raises(ApprovalError, match="or note"):
        inbox.settle(failed, happened=True, by="ana", correct=True, note=WORD)
    inbox.settle(failed, happened=True, by="ana", correct=True)
    agent(shop.tool(key="{order_id}"))().ask(call("A"))
    assert inbox.history(limit=1)[0].status == "refused", "the correction took the key back"
    with inbox._store.database.connect() as connection:
        assert connection.exec_driver_sql("SELECT * FROM approvals_wakes").all() == []
    assert inbox.verify_audit().ok and traces(inbox, [WORD]) == set()


@only_sqlite
def test_an_effect_that_waits_on_an_interrupt_is_cancelled_for_somebody_to_settle(
    inbox, agent, shop
):
    shop.during = lambda order_id: interrupt("Sure?")
    paused = finish(inbox, agent(shop.tool())(WORD))
    assert kinds(inbox.forget(thread_id=WORD, by="ops")) == ["unsettled"]
    inbox.settle(paused, happened=False, by="ana")
    assert inbox.forget(thread_id=WORD, by="ops").erased == 1


@only_sqlite
def test_another_s_request_on_the_same_thread_is_reported_and_goes_on(inbox, agent, shop):
    threads = agent(shop.tool())
    finish(inbox, threads("group", requested_by=CUSTOMER))
    threads("group", requested_by="olga").ask(call("B"))
    [other] = inbox.pending()
    inbox.decide(other.id, "approve", by="ana")
    report = inbox.forget(requested_by=CUSTOMER, by="ops")
    assert (report.erased, kinds(report), report.passed_over[0].id) == (
        1,
        ["same_thread"],
        other.id,
    )
    assert (inbox.resume_ready(), shop.effects) == (1, ["A", "B"])


@only_sqlite
def test_a_grant_whose_terms_may_name_the_customer_is_reported(inbox, agent, shop):
    agent(shop.tool())("10", requested_by=CUSTOMER).ask(call("order-77"))

    def give(**where):
        return inbox.grant("refund", Grant(where=where), by="ana").id

    named = [
        give(customer={"one_of": ["olga", CUSTOMER.upper()]}),
        give(order_id={"equals": "order-77"}),
    ]
    give(order_id={"equals": "order-100"}, amount={"max": 10})
    inbox.revoke_grant(named[0], by="ana")
    report = inbox.forget(requested_by=CUSTOMER, by="ops")
    assert [(each.kind, each.id) for each in report.passed_over] == [("grant", id) for id in named]


@pytest.mark.parametrize(
    "act",
    [
        lambda inbox, id, name: inbox.decide(id, "reject", by=name),
        lambda inbox, id, name: inbox.assign(id, name, by="ana"),
        lambda inbox, id, name: inbox.pause(by=name),
        lambda inbox, id, name: inbox.grant("refund", Grant(), by=name),
        lambda inbox, id, name: inbox.add_reviewer(name),
    ],
    ids=["decision", "assignee", "stop", "grant", "reviewer"],
)
@only_sqlite
def test_the_name_is_reported_where_it_stays_as_a_reviewer_s(inbox, agent, shop, act):
    threads = agent(shop.tool())
    threads(requested_by="olga").ask(call("A"))
    [other] = inbox.pending()
    threads(requested_by=CUSTOMER).ask(call("B"))
    act(inbox, other.id, CUSTOMER.upper())
    for dry_run in (True, False, False):
        assert kinds(inbox.forget(requested_by=CUSTOMER, by="ops", dry_run=dry_run)) == ["reviewer"]
    assert inbox.forget(requested_by="refund", by="ops").passed_over == []


def test_of_a_thread_only_its_own_requests_are_searched_for_the_name(inbox, agent, shop):
    threads = agent(shop.tool())
    inbox.add_reviewer(CUSTOMER)
    for thread_id, requester in [("1", CUSTOMER), ("2", CUSTOMER), ("2", None)]:
        threads(thread_id, requested_by=requester).ask(call("A"))
        inbox.withdraw(inbox.pending()[0].id, by=CUSTOMER)
    assert kinds(inbox.forget(thread_id="1", by="ops")) == []
    assert kinds(inbox.forget(thread_id="2", by="ops")) == ["reviewer"]


def test_a_namesake_in_another_tenant_is_not_reported(inbox, agent, shop):
    agent(shop.tool(), tenant=lambda config: "zeta")().ask(call("A"))
    inbox.decide(inbox.pending()[0].id, "reject", by=CUSTOMER)
    inbox.pause(tenant="zeta", by=CUSTOMER)
    inbox.add_reviewer(CUSTOMER, tenants=["zeta"])
    assert kinds(inbox.forget(requested_by=CUSTOMER, tenant="acme", by="ops")) == []
    assert kinds(inbox.forget(requested_by=CUSTOMER, tenant="zeta", by="ops")) == ["reviewer"]


# The record


@pytest.mark.parametrize(("key", "is_pruned_first"), [(None, True), ("a secret", False)])
def test_every_anchor_holds_beside_pruning(inbox_url, shop, key, is_pruned_first):
    with Inbox(inbox_url, audit_key=key) as inbox:
        graph = inbox.attach(build("toolnode", [shop.tool()], InMemorySaver()), name="returns")
        first = finish(inbox, Thread(graph, thread_id=WORD))
        finish(inbox, Thread(graph))
        anchors = [f"{each['seq']}:{each['hash']}" for each in exported(inbox)]
        if is_pruned_first:
            assert inbox.prune(older_than=timedelta(0)) == 2
            assert inbox.get(first).thread_id == WORD
        if key:
            with Inbox(inbox_url) as keyless, pytest.raises(ApprovalError, match="audit key"):
                keyless.forget(thread_id=WORD, by="ops")
        assert inbox.forget(thread_id=WORD, by="ops").erased == 1
        assert inbox.prune(older_than=timedelta(0)) == (0 if is_pruned_first else 1)
        assert all(inbox.verify_audit(anchor=anchor).ok for anchor in anchors)


def erase_names_by_hand(inbox, seq):
    with inbox._store.database.connect() as connection:
        skeleton = connection.scalar(select(events.c.skeleton).where(events.c.seq == seq))
    nameless = names.nameless(skeleton)
    execute(inbox, update(events).where(events.c.seq == seq).values(skeleton=nameless))


def replacing(old, new):
    statement = f"UPDATE approvals_events SET skeleton = replace(skeleton, '{old}', '{new}')"
    return lambda inbox: execute(inbox, statement)


def erase_as_if_pruned(inbox):
    erase_names_by_hand(inbox, 2)
    execute(inbox, "UPDATE approvals_calls SET pruned = true")


@only_sqlite
@pytest.mark.parametrize(
    ("tamper", "found"),
    [
        (replacing("olga", "oleg"), [("changed", 2)]),
        (replacing('{"salt"', '{salt"'), [("changed", 2)]),
        (replacing("[forgotten]", "oleg"), [("changed", 1), ("changed", 2)]),
        (lambda inbox: erase_names_by_hand(inbox, 2), [("missing", 2)]),
        (erase_as_if_pruned, [("missing", 2)]),
    ],
)
def test_tampering_with_names_is_found(inbox, agent, shop, tamper, found):
    threads = agent(shop.tool())
    threads(WORD).ask(call("A"))
    threads("olga").ask(call("B"))
    inbox.forget(thread_id=WORD, by="ops")
    assert inbox.verify_audit().ok
    tamper(inbox)
    assert [(each.kind, each.seq) for each in inbox.verify_audit().findings] == found


@only_sqlite
def test_forgetting_does_not_cover_up_a_name_that_was_changed(inbox, agent, shop):
    agent(shop.tool())(WORD, requested_by="ana").ask(call("A"))
    replacing('"ana"', '"ben"')(inbox)
    inbox.forget(thread_id=WORD, by="ops")
    assert [(each.kind, each.seq) for each in inbox.verify_audit().findings] == [("changed", 1)]


@only_sqlite
def test_names_whose_checksums_cancel_out_cannot_go_unnoticed(inbox, agent, shop, monkeypatch):
    """Among any 257 events, some have checksums that do."""
    monkeypatch.setattr(chain, "names_checksum", lambda hashes: 0)
    finish(inbox, agent(shop.tool())(WORD))
    inbox.prune(older_than=timedelta(0))
    erase_names_by_hand(inbox, 1)
    assert [(each.kind, each.seq) for each in inbox.verify_audit().findings] == [("missing", 1)]


@only_sqlite
def test_no_span_names_the_thread_of_a_request_that_it_expires(inbox, agent, shop, later):
    agent(shop.tool(expires_after=timedelta(hours=1)))(WORD).ask(call("A"))
    later(hours=2)
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    otel.instrument(provider)
    try:
        inbox.forget(thread_id=WORD, by="ops")
    finally:
        otel.uninstrument()
    [span] = exporter.get_finished_spans()
    assert span.attributes["approval.decision"] == "expired" and WORD not in span.to_json()

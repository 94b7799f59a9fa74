"""Writers that overlap, and what each may count on."""

import io
import json
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest
import store_process
from sqlalchemy import select, text, update
from store_process import append, ask, event, read, requested, start
from support import forked
from support.harness import call
from support.slow_link import SlowLink

from langgraph_approvals import _clock
from langgraph_approvals._ledger.protocol import KeyHeld, Stopped
from langgraph_approvals._model import events
from langgraph_approvals.inbox import Inbox
from langgraph_approvals.inbox._store import (
    credentials,
    database,
    deliveries,
    outbox,
    queries,
    sealing,
    tables,
)
from langgraph_approvals.inbox._store.guards import Outdated
from langgraph_approvals.inbox._store.reading import StoredCall
from langgraph_approvals.inbox._store.tenant_scope import TenantScope

on_postgres = pytest.mark.parametrize("inbox_url", ["postgres"], indirect=True)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as made:
        yield made


@pytest.fixture
def queued(inbox, until):
    """Submit a job, and return once it waits for a lock or has ended."""

    def is_waiting():
        waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        with inbox._store.database.connect() as connection:
            return connection.scalar(text(waiting))

    def queued(pool, *job, **options):
        future = pool.submit(*job, **options)
        until(lambda: future.done() or is_waiting())
        return future

    return queued


@contextmanager
def under_way(inbox, call, *new):
    """An append that has passed its guards, and commits when the block ends."""
    with inbox._store.writing() as writer:
        writer.append(call, new)
        yield


def new_call(**fields):
    id = _clock.new_id()
    return StoredCall(id, "returns"), requested(id, **fields)


def approved(inbox):
    return read(inbox, inbox.decide(ask(inbox).id, "approve").id)


def exported(inbox):
    inbox.export_audit(file := io.StringIO())
    return [json.loads(line) for line in file.getvalue().splitlines()]


def query(inbox, function):
    with inbox._store.database.connect() as connection:
        return function(connection)


@on_postgres
def test_a_slow_writer_holds_up_no_other_thread_and_is_missed_by_no_reader(inbox, pool):
    outbox.register(inbox._store, {"hook": (["requested", "decided"], TenantScope.of(None))})
    slow, asked = new_call()
    with under_way(inbox, slow, asked):
        quick = pool.submit(ask, inbox).result(20)
        assert [request.id for request in inbox.pending()] == [quick.id]
        cursor, anchor = query(inbox, queries.cursor), inbox.verify_audit().anchor
    assert [request.id for request in inbox.pending(after=quick.id)] == [slow.id]
    assert query(inbox, queries.cursor) > cursor
    assert inbox.verify_audit(anchor=anchor)
    inbox.decide(slow.id, "approve")
    told = []
    while claim := deliveries.claim_next(inbox._store, "hook"):
        [notification] = claim.notifications
        then = deliveries.call_then(inbox._store, notification)
        told.append((then.id, notification.kind, then.state.current.status))
        claim.finish([])
    assert [each[1:] for each in told if each[0] == slow.id] == [
        ("requested", "pending"), ("decided", "approved"),
    ]  # fmt: skip
    assert len(told) == 3


def test_deciders_look_their_names_up_side_by_side(inbox, agent, shop, pool, monkeypatch):
    start, both = agent(shop.tool()), threading.Barrier(2, timeout=5)
    for order in "AB":
        start().ask(call(order))
    look_up = credentials.is_read_only

    def slowly(*given):
        both.wait()
        return look_up(*given)

    monkeypatch.setattr(credentials, "is_read_only", slowly)
    ids = [each.id for each in inbox.pending()]
    decided = pool.map(lambda id: inbox.decide(id, "approve", by="ana"), ids)
    assert [each.status for each in decided] == ["approved"] * 2


@on_postgres
def test_of_two_appends_to_one_call_the_second_is_outdated(inbox, pool, queued):
    call = approved(inbox)
    with under_way(inbox, call, events.started(call.id, _clock.now(), claim="first")):
        second = queued(pool, start, inbox, call)
    assert isinstance(second.exception(20), Outdated)


@on_postgres
def test_a_key_that_is_being_taken_is_held(inbox, pool, queued):
    with under_way(inbox, *new_call(key="order 1")):
        second = queued(pool, ask, inbox, key="order 1")
    assert isinstance(second.exception(20), KeyHeld)


@on_postgres
def test_pause_returns_only_after_a_start_that_was_under_way(inbox, pool, queued):
    first, second = approved(inbox), approved(inbox)
    with under_way(inbox, first, events.started(first.id, _clock.now(), claim="c")):
        pausing = queued(pool, inbox.pause)
        assert not pausing.done()
    assert pausing.result(20)
    with pytest.raises(Stopped):
        start(inbox, second)
    assert [line["type"] for line in exported(inbox)][-2:] == ["started", "stop_set"]


@on_postgres
def test_no_unsigned_event_follows_the_first_signed_one(inbox, inbox_url, pool, queued):
    with Inbox(inbox_url, audit_key="secret") as signed:
        with under_way(inbox, *new_call()):
            binding = queued(pool, ask, signed)
        binding.result(20)
        report = signed.verify_audit()
    assert (report.findings, report.events, report.signed) == ([], 2, 1)


def test_an_outcome_is_recorded_although_its_key_has_a_new_holder(inbox):
    first = ask(inbox, key="order 1")
    inbox.decide(first.id, "approve")
    first = start(inbox, read(inbox, first.id))
    claim = first.state.effect.started["claim"]
    append(inbox, first, events.unknown(first.id, _clock.now(), claim=claim))
    inbox.settle(first.id, happened=False, by="ana")
    ask(inbox, key="order 1")
    outcome = events.succeeded(first.id, _clock.now(), claim=claim, result=None)
    append(inbox, read(inbox, first.id), outcome)
    assert inbox.get(first.id).status == "succeeded"
    with pytest.raises(KeyHeld):
        ask(inbox, key="order 1")


@pytest.mark.parametrize("held", [False, True])
def test_an_annotation_changes_nothing_else(inbox, agent, shop, held):
    agent(shop.tool(expires_after=timedelta(hours=1)))().ask(call("A"))
    [request] = inbox.pending()
    inbox.decide(request.id, "approve")
    if held:
        inbox.pause()
        inbox.resume_ready()

    def rows(connection):
        kept = [column for column in tables.calls.c if column.name not in ("version", "updated_at")]
        wanted = (select(*kept), select(tables.requests), select(tables.wakes))
        return [connection.execute(each).all() for each in wanted]

    query(inbox, lambda c: c.execute(update(tables.requests).values(stuck="why")))
    before = query(inbox, rows)
    comment = event("comment", request.id, _clock.now(), text="Checked by phone.")
    append(inbox, read(inbox, before[0][0].id), comment)
    assert query(inbox, rows) == before
    inbox.unpause()
    inbox.resume_ready()
    assert shop.effects == ["A"]
    assert inbox.verify_audit()


def test_a_decision_is_three_round_trips(postgres_url, monkeypatch):
    monkeypatch.setattr(sealing, "DELAY", 600)
    monkeypatch.setattr(database, "_TRUSTED", 600)
    with SlowLink(postgres_url) as link, Inbox(link.url) as inbox:
        outbox.register(inbox._store, {"hook": (["decided"], TenantScope.of(None))})
        id, before = ask(inbox).id, link.trips
        inbox.decide(id, "approve")
        assert link.trips - before == 3


def test_a_connection_that_the_server_has_just_ended_is_replaced(
    postgres, postgres_url, monkeypatch
):
    monkeypatch.setattr(database, "_TRUSTED", 600)
    with Inbox(postgres_url) as inbox:
        id = ask(inbox).id
        postgres.restart()
        assert inbox.decide(id, "approve").status == "approved"


@on_postgres
def test_a_connection_that_answers_its_ping_is_kept(inbox, monkeypatch):
    monkeypatch.setattr(database, "_TRUSTED", 0)
    backends = {query(inbox, lambda c: c.scalar(text("SELECT pg_backend_pid()"))) for _ in range(3)}
    assert len(backends) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "inbox_url", ["postgres", pytest.param("sqlite", marks=pytest.mark.full)], indirect=True
)
def test_processes_that_compete_keep_one_order_one_holder_and_the_stop(inbox_url, monkeypatch):
    monkeypatch.setenv("APPROVALS_AUDIT_KEY", "secret")
    command = [sys.executable, store_process.__file__, inbox_url, "compete"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with Inbox(inbox_url) as inbox:
        processes = [forked.Popen(command, **pipes) for _ in range(3)]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            print(file=process.stdin, flush=True)
        exports, anchor, paged = [], None, []
        while True:
            is_last = all(process.poll() is not None for process in processes)
            inbox.pause("refund")
            report = inbox.verify_audit(anchor=anchor)
            assert report.findings == []
            anchor = report.anchor
            inbox.unpause("refund")
            exports.append(exported(inbox))
            paged += [r.id for r in inbox.pending(tool="keyed", after=paged[-1] if paged else None)]
            if is_last:
                break
            time.sleep(0.05)
        for process in processes:
            process.communicate()
    assert [process.returncode for process in processes] == [0] * 3
    whole = exports[-1]
    assert [line["seq"] for line in whole] == list(range(1, len(whole) + 1))
    assert all(each == whole[: len(each)] for each in exports)
    assert paged == [line["request_id"] for line in whole if line["tool"] == "keyed"]
    assert len(paged) == store_process.ROUNDS
    shared = Counter(line["type"] for line in whole if line["tool"] == "shared")
    assert shared == dict.fromkeys(["requested", "decided", "started"], store_process.ROUNDS)
    stopped = False
    for line in whole:
        stopped = {"stop_set": True, "stop_lifted": False}.get(line["type"], stopped)
        assert not (stopped and (line["type"], line["tool"]) == ("started", "refund"))

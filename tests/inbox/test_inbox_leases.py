"""The limits on a worker's tries, and its leases among other workers."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select, update
from support.harness import call, statuses

from langgraph_approvals import _clock
from langgraph_approvals.inbox import Inbox, InboxUnavailable, NotAllowed
from langgraph_approvals.inbox._store import jobs
from langgraph_approvals.inbox._store.tables import wakes

on_sqlite = pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("inbox_url", ["postgres"], indirect=True)


def wake(inbox, thread_ids):
    with inbox._store.writing() as writer:
        for thread_id in thread_ids:
            writer.wake("g", str(thread_id), _clock.now())


@on_sqlite
@pytest.mark.parametrize("where", ["config", "on_resumed"])
def test_a_thread_that_keeps_ending_its_worker_becomes_stuck(agent, inbox, shop, later, where):
    tries = []

    def die(_):
        tries.append(1)
        if len(tries) <= 8:
            raise InboxUnavailable("like a death, this leaves the lease to lapse")

    agent(shop.tool(), **{where: die})().ask(call("A"))
    [request] = inbox.pending()
    inbox.decide(request.id, "approve")
    for _ in range(8):
        with pytest.raises(InboxUnavailable):
            inbox.resume_ready()
        later(minutes=1)
    inbox.resume_ready()
    assert len(tries) == 8
    assert "worker" in inbox.get(request.id).problem
    inbox.retry(request.id)
    inbox.resume_ready()
    assert (len(tries), shop.effects, inbox.get(request.id).problem) == (9, ["A"], None)


@on_sqlite
def test_a_worker_that_lost_the_thread_leaves_the_reply_to_the_next(agent, inbox, shop, later):
    heard = []

    def taken_over(order_id):
        with inbox._store.database.connect() as connection:
            connection.execute(update(wakes).values(worker="another"))

    shop.during = taken_over
    agent(shop.tool(), on_resumed=heard.append)().ask(call("A"))
    inbox.decide(inbox.pending()[0].id, "approve")
    inbox.resume_ready()
    later(minutes=1)
    inbox.resume_ready()
    assert [resumed.reply for resumed in heard] == ["done"]


@on_sqlite
@pytest.mark.parametrize(("idempotent", "starts"), [(False, 1), (True, 8)])
def test_how_often_an_effect_that_raises_is_started(agent, inbox, shop, later, idempotent, starts):
    shop.during = lambda order_id: 1 / 0
    thread = agent(shop.tool(idempotent=idempotent))()
    thread.ask(call("A"))
    [request] = inbox.pending()
    inbox.decide(request.id, "approve")
    for _ in range(10):
        inbox.resume_ready()
        later(minutes=5)
    inbox.settle(request.id, happened=False, by="ana")
    inbox.resume_ready()
    assert len(shop.effects) == starts
    assert statuses(thread.state().values) == ["failed"]
    assert inbox.get(request.id).problem is None


@on_sqlite
@pytest.mark.parametrize("name", [None, "service"])
def test_the_config_of_attach_does_not_replace_who_asked(agent, inbox, shop, name):
    new = agent(shop.tool(), config={"configurable": {"requested_by": name}})
    new(requested_by="eve").ask(call("A"), call("B"))
    inbox.decide(inbox.pending()[0].id, "approve", by="ana")
    inbox.resume_ready()
    with pytest.raises(NotAllowed):
        inbox.decide(inbox.pending()[0].id, "approve", by="eve")


@on_sqlite
def test_a_decision_that_waits_for_a_run_without_end_is_flagged(agent, inbox, shop, later):
    def asked(request):
        inbox.decide(request.id, "approve")
        later(minutes=11)
        inbox._workers.keeper.renew([*inbox._workers.keeper.held])
        inbox.resume_ready()
        problems.append(inbox.get(request.id).problem)

    problems = []
    agent(shop.tool(on_request=asked))().ask(call("A"))
    assert "Another run" in problems[0]
    assert (inbox.resume_ready(), shop.effects, inbox.attention()) == (1, ["A"], [])


def test_a_worker_whose_clock_is_ahead_takes_no_job_over(inbox, monkeypatch):
    wake(inbox, "1")
    assert len(jobs.claim(inbox._store, ["g"], 1)) == 1
    ahead = _clock.now() + timedelta(seconds=70)
    monkeypatch.setattr(_clock, "now", lambda: ahead)
    assert jobs.claim(inbox._store, ["g"], 1) == []


def test_an_idle_worker_takes_no_write_lock(agent, inbox, inbox_url, shop):
    agent(shop.tool())().ask(call("A"))
    tables = "approvals_head, approvals_wakes, approvals_leases, approvals_calls"
    with (
        Inbox(inbox_url) as other,
        ThreadPoolExecutor(1) as pool,
        other._store.database.transaction() as connection,
    ):
        if other._store.database.is_postgres:
            connection.exec_driver_sql(f"LOCK {tables} IN EXCLUSIVE MODE")
        assert pool.submit(inbox.resume_ready).result(timeout=20) == 0


@on_postgres
def test_renewing_leases_waits_for_no_writer(inbox):
    """It would hold some rows meanwhile, and deadlock with a writer that wakes many threads."""
    wake(inbox, "12")
    held = jobs.claim(inbox._store, ["g"], 2)
    with ThreadPoolExecutor(1) as pool, inbox._store.writing() as writer:
        writer.wake("g", "2", _clock.now())
        pool.submit(jobs.renew, inbox._store, held).result(timeout=20)


@on_postgres
def test_a_claim_keeps_to_its_limit_whatever_the_plan(inbox):
    wake(inbox, [0])
    with inbox._store.database.connect() as connection:
        connection.exec_driver_sql("ANALYZE approvals_wakes")  # as after a quiet night
    wake(inbox, range(1, 20))
    assert len(jobs.claim(inbox._store, ["g"], 2)) == 2
    with inbox._store.database.connect() as connection:
        assert len(connection.execute(select(wakes).where(wakes.c.worker.is_not(None))).all()) == 2

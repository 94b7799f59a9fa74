"""The limits on a worker's tries, and its leases among other workers."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select, update
from support.harness import call, statuses

from langgraph_approvals import _clock
from langgraph_approvals.inbox import InboxUnavailable, NotAllowed
from langgraph_approvals.inbox._store.tables import wakes
from langgraph_approvals.inbox._worker import jobs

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
            connection.execute(update(wakes).values(owner="another"))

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
        assert len(connection.execute(select(wakes).where(wakes.c.owner.is_not(None))).all()) == 2

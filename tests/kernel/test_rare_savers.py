"""What the table of checkpointers says, beyond the suite that every ledger runs."""

import time
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from support import savers
from support.harness import Backend, Thread, build, by_order, call, only, statuses

from langgraph_approvals import ApprovalError, pending

pytestmark = pytest.mark.full


@only("shallow", "shallow-async")
def test_a_shallow_saver_keeps_the_whole_ledger(start, shop):
    thread = start(shop.tool())
    ids = by_order(thread.ask([call("A"), call("B")], call("C")))
    thread.resume({ids["A"]: "approve"})
    thread.invoke(None)
    thread.resume({ids["A"]: "approve", ids["B"]: "reject"})
    assert [record.args["order_id"] for record in thread.cancel()] == ["C"]
    assert [record.status for record in thread.history()] == ["succeeded", "rejected", "cancelled"]
    assert shop.effects == ["A"]


@only("mongodb", "pool", "encrypted")
def test_deleting_a_thread_deletes_its_ledger(start, backend, shop):
    thread = start(shop.tool())
    thread.ask(call("A"))
    assert {each.config["configurable"]["checkpoint_ns"] for each in thread.snapshots()} == {""}
    assert len(thread.history()) == 1
    backend.saver.delete_thread(thread.config["configurable"]["thread_id"])
    assert thread.history() == []


@only("pool", "encrypted")
@pytest.mark.parametrize(("strategy", "left"), [("keep_latest", 1), ("delete", 0)])
def test_pruning_keeps_the_ledger_as_long_as_the_thread(start, backend, shop, strategy, left):
    thread = start(shop.tool())
    thread.ask(call("A"))
    thread.answer("approve")
    backend.saver.prune([thread.config["configurable"]["thread_id"]], strategy=strategy)
    assert len(thread.history()) == left


@pytest.mark.parametrize(
    ("backend", "readable"), [("pool", True), ("encrypted", False)], indirect=["backend"]
)
def test_the_ledger_is_encrypted_by_the_checkpointers_serializer(start, backend, shop, readable):
    thread = start(shop.tool())
    thread.ask(call("SECRET"))
    thread.answer({"type": "approve", "by": "SECRET"})
    with backend.saver.conn.connection() as connection:
        rows = [
            row
            for table in ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
            for row in connection.execute(
                f"SELECT * FROM {table} WHERE checkpoint_ns LIKE 'approvals:%'"
            )
        ]
    assert rows
    assert ("SECRET" in repr(rows)) == readable


@pytest.fixture
def expiring(mongodb_url):
    made = Backend(partial(savers.mongodb, mongodb_url, ttl=3600))
    yield made
    made.close()


def expire(saver, before):
    """Age what was written before a moment, and wait for the server to delete it."""
    old = {"created_at": {"$lte": before}}
    collections = (saver.checkpoint_collection, saver.writes_collection)
    for collection in collections:
        collection.update_many(old, {"$set": {"created_at": before - timedelta(days=1)}})
    deadline = time.monotonic() + 60
    while any(collection.count_documents(old) for collection in collections):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def now():
    """A moment that MongoDB, which keeps milliseconds, can tell from the next."""
    moment = datetime.now(UTC)
    time.sleep(0.002)
    return moment


def test_a_ttl_takes_the_record_and_leaves_the_thread_usable(host, expiring, shop):
    thread = Thread(build(host, [shop.tool()], expiring.saver))
    thread.ask(call("A"))
    asked = now()
    thread.answer("approve")
    expire(expiring.saver, asked)
    assert thread.history() == []
    thread.ask(call("B"))
    assert (statuses(thread.answer("approve")), shop.effects) == (["succeeded"] * 2, ["A", "B"])


@pytest.mark.parametrize("lost", ["request", "everything"])
def test_an_old_approval_does_not_rerun_a_call_whose_record_expired(host, expiring, shop, lost):
    # In turn, or a race would decide when what is left of A's record is found.
    thread = Thread(build(host, [shop.tool()], expiring.saver), max_concurrency=1)
    ids = by_order(thread.ask([call("A"), call("B")]))
    moments = {"request": now()}
    thread.resume({ids["A"]: "approve"})
    moments["everything"] = now()
    # A newer checkpoint of the same step outlives the ledger.
    thread.update({"messages": [thread.state().values["messages"][1]]}, "model")
    thread.invoke(None)
    expire(expiring.saver, moments[lost])
    approvals = dict.fromkeys(ids.values(), "approve")
    if (host, lost) == ("toolnode", "request"):  # the rest of A's old record is still there
        with pytest.raises(ApprovalError, match="lost the start"):
            thread.resume(approvals)
    else:
        again = by_order(thread.resume(approvals))
        assert sorted(again) == (["A", "B"] if host == "toolnode" else ["B"])
        assert not set(again.values()) & set(ids.values())
        assert pending(thread.resume(dict.fromkeys(again.values(), "reject"))) == []
    assert shop.effects == ["A"]

"""A checkpointer that lacks a guarantee is worked round, or refused."""

import uuid
from functools import partial

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support import savers, weak_savers
from support.harness import Backend, Thread, at_once, build, call, statuses

from langgraph_approvals import ApprovalError, pending
from langgraph_approvals._flow import drive
from langgraph_approvals._langgraph import return_marks
from langgraph_approvals._langgraph.saver import Saver
from langgraph_approvals._ledger import ballots, places, slots
from langgraph_approvals._ledger.checkpointer import CheckpointerLedger

WEAK = ["LastWins", "Lagging", "ListsOnlyTheRoot", "NeedsBeforeToExist", "CannotList"]
REAL = ["redis", "redis-async", "redis-shallow", "redis-shallow-async"] if savers.REDIS_URL else []
REDIS = ["BaseRedisSaver", *(pytest.param(name, marks=pytest.mark.full) for name in REAL)]


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    """Forget what has been probed. Call it to do so again."""
    monkeypatch.setattr(slots, "_probed", {})
    return slots._probed.clear


@pytest.fixture
def weak(request):
    name = request.param
    if name in REAL:
        opener = partial(savers.redis, savers.REDIS_URL, shallow="shallow" in name)
        made = Backend(opener, is_async="async" in name)
    else:
        made = Backend(lambda backend: getattr(weak_savers, name)())
    yield made
    made.close()


def thread_on(backend, shop, **options):
    return Thread(build("toolnode", [shop.tool()], backend.saver), backend, **options)


@pytest.mark.parametrize("weak", WEAK + REDIS, indirect=True)
def test_a_call_runs_once_and_a_cancelled_one_never(weak, shop, new_process):
    thread = thread_on(weak, shop)
    thread.ask(call("A"))
    assert statuses(thread.answer("approve")) == ["succeeded"]
    [request] = pending(thread.ask(call("B")))
    paused = thread.state().config
    assert len(thread.history()) == 2
    new_process()
    assert [each.id for each in thread.cancel()] == [request.id]
    assert [record.status for record in thread.history()] == ["succeeded", "cancelled"]
    if "Shallow" not in type(weak.saver).__name__:
        assert statuses(thread.resume({request.id: "approve"}, paused))[-1] == "cancelled"
    assert shop.effects == ["A"]


@pytest.mark.parametrize("weak", ["LastWins", *REDIS], indirect=True)
def test_one_of_several_processes_wins_each_slot(weak, monkeypatch):
    monkeypatch.setattr(slots, "_reserve", lambda place, version: True)  # they share no lock
    ledger = partial(CheckpointerLedger, Saver(weak.saver, weak.loop), uuid.uuid4().hex)

    def append(version, writer):
        return drive(ledger().append("call", version, [{"type": "voted", "by": writer}]))

    winners = []
    for version in range(10):
        results = at_once(*(partial(append, version, writer) for writer in range(4)))
        assert (results.count(version + 1), results.count(None)) == (1, 3), results
        winners.append(results.index(version + 1))
    assert [event["by"] for event in drive(ledger().read("call")).events] == winners


@pytest.mark.parametrize(("dies_after", "agreed"), [(1, "second"), (2, "first")])
def test_a_writer_that_dies_holds_nobody_up_and_its_proposal_stands(dies_after, agreed):
    writes = {}

    def publish(task_id, text):
        yield from ()
        writes[task_id] = text
        if len(writes) == dies_after:
            raise ConnectionError
        return writes

    with pytest.raises(ConnectionError):
        drive(ballots.agree(0, "first", publish))
    assert drive(ballots.agree(0, "second", publish)) == agreed


@pytest.mark.parametrize(
    ("weak", "lack"),
    [("LaggingLastWins", "reads lag"), ("KeepsOneWrite", "all the pending writes")],
    indirect=["weak"],
)
def test_a_saver_that_cannot_keep_an_effect_to_once_is_refused(weak, shop, lack, monkeypatch):
    monkeypatch.setattr(slots, "_READ_BACK_WAITS", (0,))
    with pytest.raises(ApprovalError, match=lack):
        thread_on(weak, shop).ask(call("A"))


@pytest.mark.parametrize("weak", ["NeverOverwrites"], indirect=True)
def test_a_saver_that_cannot_keep_a_heartbeat_gets_a_warning(weak, shop, monkeypatch):
    monkeypatch.setattr(slots, "_READ_BACK_WAITS", (0,))
    with pytest.warns(RuntimeWarning, match="slow effect"):
        thread_on(weak, shop).ask(call("A"))


def test_a_write_that_loses_a_race_on_mongodb_is_made_again(shop):
    class Losing(InMemorySaver):
        def put_writes(self, config, writes, task_id, task_path=""):
            where = config["configurable"]
            write = (where["checkpoint_ns"], where["checkpoint_id"], task_id)
            is_ours = places.is_place(where["checkpoint_ns"]) or task_id == return_marks.TASK
            if is_ours and write not in lost:
                lost.append(write)
                raise OSError("E11000 duplicate key error")
            super().put_writes(config, writes, task_id, task_path)

    lost = []
    thread = Thread(build("toolnode", [shop.tool()], Losing()))
    [first] = pending(thread.ask(call("A"), call("B")))
    [second] = pending(thread.answer({"type": "reject", "revise": True}))
    thread.answer("approve")
    assert (second.revises, shop.effects, bool(lost)) == (first.id, ["B"], True)


def test_a_sound_saver_is_probed_once_and_gets_no_way_round(shop):
    saver = InMemorySaver()
    for order in "AB":
        thread = Thread(build("toolnode", [shop.tool()], saver))
        thread.ask(call(order))
        thread.answer("approve")
    ours = [writes for where, writes in saver.writes.items() if where[1].startswith(slots.NS)]
    kinds = [{task_id.split("-")[3] for task_id, _ in writes} for writes in ours if writes]
    assert kinds == [{"0001", "0003"}, {"0001"}]


def test_a_listing_in_memory_outlasts_a_write_beside_it(shop):
    class Busy(InMemorySaver):
        def list(self, config, **options):
            for saved in super().list(config, **options):
                yield saved
                self.storage[config["configurable"]["thread_id"]].setdefault(self.sibling, {})

    saver = Busy()
    saver.sibling = ""
    thread = Thread(build("toolnode", [shop.tool()], saver))
    thread.ask(call("A"))
    saver.sibling = "a sibling's"
    assert len(thread.history()) == 1


@pytest.mark.parametrize("weak", REDIS, indirect=True)
def test_on_redis_a_thread_shows_its_own_calls_and_no_checkpoint_of_ours(weak, shop):
    end = uuid.uuid4().hex
    names = [f"acme:{end}", f"ACME:{end}", f"a b,c@d.é/{end}"]
    threads = [thread_on(weak, shop, thread_id=name) for name in names]
    for order, thread in zip("ABC", threads, strict=True):
        thread.ask(call(order))
    assert [[r.args["order_id"] for r in each.history()] for each in threads] == [*map(list, "ABC")]
    shown = {each.config["configurable"]["checkpoint_ns"] for each in threads[0].snapshots()}
    assert shown == {""} or type(weak.saver).__name__ == "ShallowRedisSaver"


class TestRealRedis:
    __test__ = bool(REAL)
    pytestmark = pytest.mark.full

    @pytest.mark.parametrize("weak", REAL, indirect=True)
    def test_deleting_a_thread_deletes_its_ledger(self, weak, shop):
        thread = thread_on(weak, shop)
        thread.ask(call("A"))
        name = thread.config["configurable"]["thread_id"]
        if weak.is_async:
            weak.wait(weak.saver.adelete_thread(name))
        else:
            weak.saver.delete_thread(name)
        assert thread.history() == []

    def test_the_ledger_has_the_savers_ttl(self, shop):
        backend = Backend(partial(savers.redis, savers.REDIS_URL, ttl={"default_ttl": 60}))
        thread = thread_on(backend, shop)
        thread.ask(call("A"))
        client, name = backend.saver._redis, thread.config["configurable"]["thread_id"]
        [key] = client.keys(f"*{name}*{slots.NS}*")
        assert client.ttl(key) > 0
        backend.close()

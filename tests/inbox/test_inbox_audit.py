import csv
import io
import json
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.types import Command, interrupt
from pydantic import BaseModel
from sqlalchemy import select, text, update
from store_process import event
from support.harness import call, edit, statuses, tool_messages

from langgraph_approvals import ApprovalError, _clock, request_approval
from langgraph_approvals.inbox import Inbox
from langgraph_approvals.inbox._audit import prune as _prune
from langgraph_approvals.inbox._store import chain, emptied
from langgraph_approvals.inbox._store.reading import StoredCall
from langgraph_approvals.inbox._store.tables import events, head, seal

NOW = timedelta(0)


def finish(inbox, thread, order, decision="approve"):
    thread.ask(call(order))
    [request] = thread.pending()
    inbox.decide(request.id, decision, by="ana")
    inbox.resume_ready()
    return request.id


def sql(inbox, *statements):
    inbox._store.sealer.now()
    with inbox._store.database.transaction() as connection:
        for statement in statements:
            connection.execute(text(statement.replace("EVENTS", "approvals_events")))


def rewrite(inbox):
    """Change who decided, and work out every link again without a key."""
    sql(inbox, "UPDATE EVENTS SET skeleton = replace(skeleton, 'ana', 'bo'), key_id = NULL")
    with inbox._store.database.transaction() as connection:
        link = ""
        for row in connection.execute(select(events).order_by(events.c.seq)).mappings().all():
            link = chain.link(link, row, None)
            connection.execute(update(events).where(events.c.seq == row["seq"]).values(hash=link))
        connection.execute(update(head).values(key_id=None))
        connection.execute(update(seal).values(hash=link))


def found(report):
    return [(finding.kind, finding.seq) for finding in report.findings]


def exported(inbox, **options):
    file = io.StringIO()
    inbox.export_audit(file, **options)
    return file.getvalue()


def plant(inbox, count, **args):
    with inbox._store.writing() as writer:
        writer.lock()
        for _ in range(count):
            id, now = _clock.new_id(), _clock.now()
            asked = event(
                "requested", id, now, mode="review", name="refund", thread_id=id, args=args,
                description="d", allowed_decisions=["reject"], editable=[],
            )  # fmt: skip
            rejected = event("decided", id, now, decision={"type": "reject"}, by="ana")
            writer.append(StoredCall(id, "returns"), [asked, rejected])


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ([], []),
        (["UPDATE EVENTS SET skeleton = replace(skeleton, 'ana', 'bo')"], [("changed", 2)]),
        (["UPDATE EVENTS SET content = replace(content, 'amount', 'price')"], [("changed", 1)]),
        (["UPDATE EVENTS SET at = at + 1 WHERE seq = 3"], [("changed", 3)]),
        (["UPDATE EVENTS SET at = 9000000000000000000 WHERE seq = 3"], [("changed", 3)]),
        (["UPDATE EVENTS SET tool = 'other' WHERE seq = 3"], [("changed", 3)]),
        (["DELETE FROM EVENTS WHERE seq = 1"], [("missing", 1)]),
        (["DELETE FROM EVENTS WHERE seq IN (2, 3)"], [("missing", 2)]),
        (["DELETE FROM EVENTS WHERE seq = 5"], [("missing", 5)]),
        (["DELETE FROM EVENTS"], [("missing", 1)]),
        (["UPDATE EVENTS SET content = NULL WHERE seq = 1"], [("missing", 1)]),
        (
            ["UPDATE EVENTS SET content = NULL", "UPDATE approvals_calls SET pruned = true"],
            [("missing", None)],
        ),
        (
            [
                "UPDATE EVENTS SET seq = seq + 100 WHERE seq IN (2, 3)",
                "UPDATE EVENTS SET seq = 105 - seq WHERE seq > 100",
            ],
            [("changed", 2), ("changed", 3), ("changed", 4)],
        ),
    ],
)
def test_verify_names_the_event_that_was_touched(inbox, agent, shop, statements, expected):
    finish(inbox, agent(shop.tool())(), "A")
    sql(inbox, *statements)
    report = inbox.verify_audit()
    assert found(report) == expected
    assert bool(report) is report.ok is (not expected) is (report.anchor is not None)


def test_only_an_anchor_finds_an_unsigned_record_that_was_rewritten(inbox):
    plant(inbox, 2)
    anchor = inbox.verify_audit().anchor
    plant(inbox, 1)
    assert inbox.verify_audit(anchor=anchor)
    rewrite(inbox)
    assert inbox.verify_audit()
    assert found(inbox.verify_audit(anchor=anchor)) == [("anchor", 4)]
    with pytest.raises(ValueError, match="not an anchor"):
        inbox.verify_audit(anchor=anchor[:20])


def test_a_key_finds_a_rewritten_record_and_is_needed_to_check(inbox, inbox_url):
    plant(inbox, 1)
    with Inbox(inbox_url, audit_key="secret") as signed:
        plant(signed, 1)
        report = signed.verify_audit()
        assert (report.ok, report.events, report.signed) == (True, 4, 2)
        with pytest.raises(ApprovalError, match="has none"):
            inbox.verify_audit()
        with Inbox(inbox_url, audit_key="typo") as other, pytest.raises(ApprovalError):
            other.verify_audit()
        rewrite(inbox)
        assert found(signed.verify_audit()) == [("unsigned", None)]


def test_export_has_every_event_and_no_serialized_result(inbox, agent, shop):
    id = finish(inbox, agent(shop.tool())("t"), "A")
    inbox.pause(by="bo")
    lines = [json.loads(line) for line in exported(inbox).splitlines()]
    kinds = ["requested", "decided", "checked", "started", "succeeded", "stop_set"]
    assert [(line["seq"], line["type"]) for line in lines] == list(enumerate(kinds, 1))
    assert [lines[1][name] for name in ("request_id", "thread_id", "by", "decision")] == [
        id, "t", "ana", "approve",
    ]  # fmt: skip
    assert lines[4]["data"] == {"summary": "refunded A"}
    rows = list(csv.DictReader(io.StringIO(exported(inbox, format="csv"))))
    assert [json.loads(row["data"]) for row in rows] == [line["data"] for line in lines]
    middle = datetime.fromisoformat(lines[1]["at"])
    assert exported(inbox, until=middle).count("\n") == 1
    assert exported(inbox, until=middle) + exported(inbox, since=middle) == exported(inbox)
    with pytest.raises(ValueError, match="time zone"):
        exported(inbox, since=datetime(2026, 1, 1))


@pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)
def test_no_csv_cell_opens_as_a_formula(inbox, agent, shop):
    start = agent(shop.tool())
    texts = ["=1+1", "+1", "-1", "@A1", " =1", "\t=1", "\r=1", "a\n=1", "a;=1", 'a;"=1', "\uff1d1"]
    for each in texts:
        start(each).ask(call(each + "\U000e0001"))
        inbox.decide(inbox.pending()[0].id, {"type": "reject", "message": each}, by=each)
    sheet = exported(inbox, format="csv")
    assert sheet.count("\n") == 1 + 2 * len(texts)
    for separator in ",;\t":
        cells = [c for row in csv.reader(io.StringIO(sheet), delimiter=separator) for c in row]
        assert not [c for c in cells if c.lstrip(' "').startswith((*"=+-@\uff1d",))]
    data = [json.loads(row["data"]) for row in csv.DictReader(io.StringIO(sheet))]
    assert [each["args"]["order_id"][:-1] for each in data[::2]] == texts


def test_export_is_strict_json(inbox):
    plant(inbox, 1, amount=float("nan"), text="\ud800\x00")
    first = json.loads(exported(inbox).splitlines()[0], parse_constant=pytest.fail)
    assert first["data"]["args"] == {"amount": "NaN", "text": "\\ud800\x00"}


def test_reading_the_whole_record_takes_no_more_memory_at_five_times_the_size(inbox):
    class Sink:
        write = len

    def peaks():
        for job in (lambda: inbox.export_audit(Sink()), inbox.verify_audit, inbox.stats):
            job()  # the first use compiles its statement
            tracemalloc.start()
            job()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield peak

    plant(inbox, 250)
    small = list(peaks())
    plant(inbox, 1_000)
    assert max(after / before for before, after in zip(small, peaks(), strict=True)) < 1.5


@pytest.mark.parametrize(
    "decision",
    ["approve", edit(order_id="SECRET", amount=3), {"type": "reject", "message": "SECRET"}],
)
def test_a_pruned_request_keeps_its_chain_and_its_key_and_blocks_a_replay(
    inbox, agent, shop, decision
):
    start = agent(shop.tool(key="refund:{order_id}"))
    thread = start()
    thread.ask(call("SECRET", id="1"))
    paused, [request] = thread.state().config, thread.pending()
    inbox.decide(request.id, decision, by="ana")
    inbox.resume_ready()
    effects, anchor, figures = [*shop.effects], inbox.verify_audit().anchor, inbox.stats().total

    assert inbox.prune(older_than=timedelta(days=1)) == 0
    assert inbox.prune(older_than=NOW, dry_run=True) == 1
    assert "SECRET" in exported(inbox)
    assert inbox.prune(older_than=NOW, by="bo") == 1
    assert inbox.prune(older_than=NOW) == 0

    with inbox._store.database.connect() as connection:
        for name in ("events", "calls", "requests"):
            rows = connection.execute(text(f"SELECT * FROM approvals_{name}")).all()
            assert "secret" not in str([tuple(row) for row in rows]).lower()
    assert inbox.verify_audit(anchor=anchor).ok
    assert inbox.stats().total == figures
    assert (inbox.get(request.id).args, inbox.events(request.id)[1].by) == ({}, "ana")
    replayed = thread.invoke(None, paused)
    assert statuses(replayed) == ["succeeded" if effects else "rejected"]
    if effects:
        assert statuses(start().ask(call("SECRET"))) == ["refused"]
    assert shop.effects == effects


def empty_by_hand(inbox, seq):
    sql(
        inbox,
        f"UPDATE EVENTS SET content = NULL WHERE seq = {seq}",
        "UPDATE approvals_calls SET pruned = true",
    )


def test_contents_whose_checksums_cancel_out_cannot_go_unnoticed(inbox, monkeypatch):
    """Among any 257 events, some have checksums that do."""
    monkeypatch.setattr(chain, "checksum", lambda hashes: 0)
    plant(inbox, 2)
    inbox.prune(older_than=NOW)
    plant(inbox, 1)
    assert inbox.verify_audit().ok
    empty_by_hand(inbox, 6)
    assert found(inbox.verify_audit()) == [("missing", None)]


def test_products_take_over_from_a_prune_that_had_only_a_checksum(inbox, agent, shop, monkeypatch):
    monkeypatch.setattr(chain, "checksum", lambda hashes: 0)
    agent(shop.tool())().ask(call("A"))
    plant(inbox, 1)
    with monkeypatch.context() as older:
        older.setattr(emptied.Answer, "fields", lambda _: {"checksum": "0" * 64})
        assert inbox.prune(older_than=NOW) == 1
    inbox.decide(inbox.pending()[0].id, "reject", by="ana")
    inbox.resume_ready()
    for emptied_now in (2, 1):  # the first has events from before the older prune, and after it
        plant(inbox, 1)
        assert inbox.prune(older_than=NOW) == emptied_now
        assert inbox.verify_audit().ok
    plant(inbox, 1)
    empty_by_hand(inbox, inbox.verify_audit().events - 1)
    assert found(inbox.verify_audit()) == [("missing", None)]


def test_prune_leaves_whatever_is_not_finished(inbox, agent, shop):
    start = agent(shop.tool())
    shop.during = lambda order_id: 1 / (order_id != "failed")
    failing = start()
    failing.ask(call("failed"))
    with pytest.raises(ZeroDivisionError):
        failing.answer("approve")
    both = start()
    both.ask([call("done"), call("sibling")])
    start().ask(call("approved"))
    start().ask(call("rejected"))
    ids = {request.args["order_id"]: request.id for request in inbox.pending()}
    both.resume({ids["done"]: "approve"})
    inbox.decide(ids["approved"], "approve")
    inbox.decide(ids["rejected"], "reject")

    assert inbox.prune(older_than=NOW) == 0

    state = both.resume({ids["sibling"]: "reject"})
    assert tool_messages(state)[0].text == "refunded done"
    inbox.settle(failing.history()[0].id, happened=True, by="ana")
    inbox.resume_ready()
    assert inbox.prune(older_than=NOW) == 5


def test_a_node_that_is_replayed_after_a_prune_gets_the_same_data(inbox):
    class Limit(BaseModel):
        most: int = 1_000

    @entrypoint(checkpointer=InMemorySaver())
    def flow(amount):
        most = request_approval("pay", {"amount": amount}, response_schema=Limit).data.most
        return most if interrupt("Go on?") else None

    graph, config = inbox.attach(flow, name="flow"), {"configurable": {"thread_id": "1"}}
    graph.invoke(5, config)
    [request] = inbox.pending()
    inbox.decide(request.id, {"type": "approve", "data": {"most": 3}})
    inbox.resume_ready()
    assert [inbox.prune(older_than=NOW) for _ in range(2)] == [1, 0]
    assert inbox.get(request.id).args == {}
    assert graph.invoke(Command(resume=True), config) == 3
    assert inbox.verify_audit()


async def test_the_async_twins_work_over_several_batches(inbox, monkeypatch):
    monkeypatch.setattr(_prune, "_BATCH", 2)
    plant(inbox, 5)
    assert await inbox.aprune(older_than=timedelta.max) == 0
    assert await inbox.aprune(older_than=NOW) == 5
    report = await inbox.averify_audit()
    assert (report.ok, report.pruned, report.events) == (True, 5, 13)
    assert await inbox.aexport_audit(io.StringIO(), since=datetime(2020, 1, 1, tzinfo=UTC)) == 13
    assert (await inbox.astats()).total.rejected == 5
    with pytest.raises(ValueError, match="negative"):
        await inbox.aprune(older_than=timedelta(days=-1))

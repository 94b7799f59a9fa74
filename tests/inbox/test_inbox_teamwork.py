"""Comments, assignments and early escalation."""

import asyncio
from datetime import timedelta

import pytest
from pydantic import ValidationError
from support.harness import at_once, call, edit, statuses

from langgraph_approvals import ApprovalError, Policy, pending
from langgraph_approvals.inbox import AlreadyDecided, NotAllowed, RequestExpired
from langgraph_approvals.inbox._store.ledger import InboxLedger

on_sqlite = pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)
ESCALATING = Policy(["finance"], escalate_after=timedelta(hours=4), escalate_to=["cfo"])
WORDS = "between us: this customer lies"


@pytest.fixture
def ask(agent, inbox, shop):
    def ask(requested_by=None, **options):
        thread = agent(shop.tool(**options))(requested_by=requested_by)
        thread.ask(call("A"))
        return thread, inbox.pending()[-1].id

    return ask


def test_a_comment_is_on_the_record_and_an_approved_request_still_runs(ask, inbox, shop):
    thread, id = ask()
    inbox.comment(id, WORDS, by="ana")
    assert inbox.resume_ready() == 0
    inbox.decide(id, "approve", by="ben")
    inbox.assign(id, "cy", by="ben")
    request = inbox.comment(id, "on its way", by="ben")
    assert [(c.by, c.text) for c in request.comments] == [("ana", WORDS), ("ben", "on its way")]
    assert inbox.resume_ready() == 1
    assert shop.effects == ["A"]
    assert WORDS not in repr(thread.snapshots())
    assert inbox.verify_audit().ok


def test_a_held_request_stays_held_and_runs_when_the_stop_is_lifted(ask, inbox, shop):
    _, id = ask()
    inbox.pause()
    inbox.decide(id, "approve", by="ben")
    inbox.resume_ready()
    inbox.comment(id, WORDS, by="ana")
    inbox.assign(id, "ana", by="ana")
    assert (inbox.resume_ready(), shop.effects) == (0, [])
    inbox.unpause()
    assert (inbox.resume_ready(), shop.effects) == (1, ["A"])


@on_sqlite
def test_both_follow_a_replacement_and_stay_out_of_its_interrupt(ask, inbox):
    thread, old = ask(policy=Policy(quorum=2))
    inbox.comment(old, WORDS, by="ana")
    inbox.assign(old, "Zebulon", by="ana")
    inbox.decide(old, edit(order_id="A", amount=5), by="ana")
    inbox.resume_ready()
    [new] = inbox.pending(assignee=" zebulon")
    assert (new.replaces, new.assignee) == (old, "Zebulon")
    assert [(c.request_id, c.text) for c in new.comments] == [(old, WORDS)]
    stored = repr(thread.snapshots())
    assert WORDS not in stored
    assert "Zebulon" not in stored
    assert pending(thread.state())[0].comments == []


def test_a_comment_before_every_append_of_a_run_stops_nothing(ask, inbox, shop, monkeypatch):
    def comment_first(ledger, stored, events):
        if len(seen) < 10 and not any(events is each for each in seen):
            seen.append(events)
            inbox.comment(id, "here", by="ana")
        return write(ledger, stored, events)

    def fails_once(order_id):
        if len(shop.effects) == 1:
            raise SystemExit

    thread, id = ask(idempotent=True)
    shop.during, seen, write = fails_once, [], InboxLedger._write
    inbox.decide(id, "approve", by="ben")
    monkeypatch.setattr(InboxLedger, "_write", comment_first)
    with pytest.raises(SystemExit):
        thread.invoke(None)
    assert inbox.get(id).status == "unknown"
    assert statuses(thread.invoke(None)) == ["succeeded"]
    assert len(inbox.get(id).comments) == len(seen) == 4
    assert inbox.verify_audit().ok


def test_comments_that_race_a_decision_and_its_effect_are_all_kept(ask, inbox, shop):
    thread, id = ask()
    shop.during = lambda _: inbox.comment(id, "from inside", by="ana")

    def decide_and_resume():
        inbox.decide(id, "approve", by="ben")
        return inbox.resume_ready()

    writers = [lambda: [inbox.comment(id, "x", by="cy") for _ in range(5)]] * 3
    assert at_once(decide_and_resume, *writers)[0] == 1
    assert (len(inbox.get(id).comments), shop.effects) == (16, ["A"])
    assert statuses(thread.state().values) == ["succeeded"]


def test_pruning_drops_comments_even_those_written_after_an_earlier_prune(ask, inbox, later):
    _, id = ask()
    inbox.decide(id, "reject", by="ben")
    inbox.resume_ready()
    for count in (1, 2):
        inbox.comment(id, WORDS, by="ana")
        later(days=2 * count)
        assert inbox.prune(older_than=timedelta(days=1)) == 1
        assert [c.text for c in inbox.get(id).comments] == ["[pruned]"] * count
        assert inbox.verify_audit().ok


def test_an_assignment_gives_no_right_and_can_be_taken_back(ask, inbox):
    _, id = ask(policy=ESCALATING)
    ask()
    for name in ("sam", "Sam"):
        assert inbox.assign(id, name, by="ana").assignee == "sam"
    assert [r.id for r in inbox.pending(assignee="SAM")] == [id]
    with pytest.raises(NotAllowed):
        inbox.decide(id, "approve", by="sam")
    assert asyncio.run(inbox.aassign(id, None, by="sam")).assignee is None
    assert inbox.pending(assignee="sam") == []
    assert [(e.by, e.data) for e in inbox.events(id)[1:]] == [("ana", {"to": "sam"}), ("sam", {})]


@on_sqlite
def test_bad_input_changes_nothing(ask, inbox):
    _, id = ask()
    for text in ("", " \n", None, 5, "x" * 64_001):
        with pytest.raises(ValidationError, match="A comment is text"):
            inbox.comment(id, text, by="ana")
    for to in ("", " ", 5, "x" * 257):
        with pytest.raises(ValidationError, match="name is text"):
            inbox.assign(id, to, by="ana")
    for by in (None, " "):
        with pytest.raises(NotAllowed, match="by=<name>"):
            inbox.comment(id, "x", by=by)
    with pytest.raises(ApprovalError, match="no policy with `escalate_to`"):
        inbox.escalate(id, by="ana")
    assert len(inbox.events(id)) == 1


def test_escalating_opens_a_request_now_and_only_once(ask, inbox, shop, later):
    _, id = ask(policy=ESCALATING)
    for name in ("ana", "ben"):
        inbox.escalate(id, by=name, roles=["finance"])
    assert [len(inbox.pending(role=role)) for role in ("cfo", "finance", "sales")] == [1, 1, 0]
    later(hours=5)
    inbox.resume_ready()
    assert [e.by for e in inbox.events(id) if e.type == "escalated"] == ["ana"]
    inbox.decide(id, "approve", by="cat", roles=["cfo"])
    with pytest.raises(AlreadyDecided):
        inbox.escalate(id, by="ana", roles=["finance"])
    assert (inbox.resume_ready(), shop.effects) == (1, ["A"])


@on_sqlite
def test_only_somebody_who_may_decide_escalates(ask, inbox, later):
    _, id = ask("eve", policy=ESCALATING, expires_after=timedelta(hours=1))
    for name, role in (("cat", "cfo"), ("sam", "support"), ("eve", "finance")):
        with pytest.raises(NotAllowed):
            inbox.escalate(id, by=name, roles=[role])
    assert inbox.pending(role="cfo") == []
    later(hours=2)
    with pytest.raises(RequestExpired):
        inbox.escalate(id, by="ana", roles=["finance"])

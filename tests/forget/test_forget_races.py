"""Forgetting while a reviewer, a worker or another process is at work on the same thread."""

import json
import sys
import threading
from contextlib import suppress

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support import forked
from support.background import Chat, chat_model
from support.forgetting import CUSTOMER, WORD, kinds, traces
from support.harness import at_once, build, call, obedient_model

from langgraph_approvals import _clock
from langgraph_approvals._model import events
from langgraph_approvals.inbox import AlreadyDecided, Inbox
from langgraph_approvals.inbox._store.store import Store
from langgraph_approvals.inbox._worker.visit import Visit

only_sqlite = pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)


@pytest.fixture
def forget(inbox_url):
    """From another `Inbox`, as an operator's would be. `reports` has what each call gave."""
    with Inbox(inbox_url) as other:

        def forget(*_):
            forget.reports.append(other.forget(thread_id=WORD, by="ops"))
            return forget.reports[-1]

        forget.reports = []
        yield forget


def approved(inbox, tool, *orders, **options):
    graph = build("toolnode", [tool], InMemorySaver(), model=chat_model())
    thread = Chat(inbox, graph, thread_id=WORD, **options)
    thread.ask([call(f"{WORD} {order}", id=order) for order in orders])
    for request in thread.waiting():
        inbox.decide(request.id, "approve", by="ana")
    return thread


def before(monkeypatch, owner, name, action):
    """Do something once, just before a method's next call."""
    method = getattr(owner, name)

    def patched(*args, **kwargs):
        monkeypatch.setattr(owner, name, method)
        action()
        return method(*args, **kwargs)

    monkeypatch.setattr(owner, name, patched)


def test_a_decision_that_was_read_before_is_not_written_after(
    inbox, agent, shop, forget, monkeypatch
):
    agent(shop.tool())(WORD).ask(call("A"))
    [request] = inbox.pending()
    before(monkeypatch, Store, "writing", forget)
    with pytest.raises(AlreadyDecided):
        inbox.decide(request.id, {"type": "approve", "message": WORD}, by="ana")
    assert (inbox.resume_ready(), shop.effects, traces(inbox, [WORD])) == (0, [], set())


@pytest.mark.parametrize("background", [False, True])
def test_a_worker_that_has_read_the_approval_runs_neither_effect_nor_model(
    inbox, shop, forget, monkeypatch, background
):
    thread = approved(inbox, shop.tool(background=background), "A")
    messages = thread.messages()
    before(monkeypatch, Visit, "begin_run", forget)
    assert inbox.resume_ready() == 0
    assert (shop.effects, thread.messages(), thread.replies) == ([], messages, [])
    assert "busy" in kinds(forget.reports[0])
    assert forget().passed_over == [] and traces(inbox, [WORD]) == set()


@only_sqlite
@pytest.mark.parametrize("background", [False, True])
def test_a_run_that_is_in_its_last_check_loses_the_claim(inbox, shop, forget, background):
    def validate():
        if inbox.history(status="approved"):
            forget()

    thread = approved(inbox, shop.tool(background=background, validate=validate), "A")
    inbox.resume_ready()
    assert (shop.effects, thread.replies, thread.notices()) == ([], [], [])
    assert forget.reports[0].withdrawn == 1 and "busy" in kinds(forget.reports[0])
    assert forget().passed_over == [] and traces(inbox, [WORD]) == set()
    assert inbox.verify_audit().ok and inbox.attention() == []


@only_sqlite
@pytest.mark.parametrize("background", [False, True])
def test_a_running_effect_is_passed_over_and_keeps_its_outcome(inbox, shop, forget, background):
    shop.during = forget
    thread = approved(inbox, shop.tool(background=background), "A")
    inbox.resume_ready()
    [report] = forget.reports
    assert (report.erased, kinds(report)) == (0, ["running"])
    assert inbox.get(report.passed_over[0].id).status == "succeeded" and len(thread.replies) == 1
    assert forget().passed_over == [] and traces(inbox, [WORD]) == set()


def test_the_sibling_of_a_running_effect_is_withdrawn_now_and_erased_later(inbox, shop, forget):
    shop.during = forget
    approved(inbox, shop.tool(), "A", "B")  # a checked tool's calls take turns
    inbox.resume_ready()
    [report] = forget.reports
    assert (len(shop.effects), report.withdrawn, kinds(report)) == (1, 1, ["running", "busy"])
    assert forget().erased == 2 and traces(inbox, [WORD]) == set()


@only_sqlite
def test_a_result_that_comes_late_is_recorded_without_its_words(inbox, shop, forget):
    def given_up_for_dead(_):
        request = inbox.history()[0]
        stored = inbox._service().requests._call_of(request.id)
        claim = stored.state.current.started["claim"]
        with inbox._store.writing() as writer:
            writer.append(stored, [events.unknown(request.id, _clock.now(), claim=claim)])
        inbox.settle(request.id, happened=False, by="ana")
        assert forget().erased == 1

    shop.during = given_up_for_dead
    approved(inbox, shop.tool(key="{order_id}"), "A")
    inbox.resume_ready()
    assert [each.status for each in inbox.history()] == ["succeeded"]
    forget()
    assert inbox.verify_audit().ok and traces(inbox, [WORD]) == set()


def test_all_at_once(inbox, shop, forget):
    """Whoever wins, an effect runs at most once, and never after its request was withdrawn."""
    graph = build("toolnode", [shop.tool()], InMemorySaver(), model=obedient_model())
    for round in range(3):
        thread = Chat(inbox, graph, thread_id=WORD)
        thread.ask([call(f"{WORD} {round}{order}", id=order) for order in "AB"])
        requests = thread.waiting()
        inbox.decide(requests[0].id, "approve", by="ana")
        results = at_once(
            lambda id=requests[1].id: inbox.decide(id, "approve", by="ben"),
            inbox.resume_ready,
            forget,
            lambda: inbox.forget(thread_id=WORD, by="ops"),
        )
        errors = [each for each in results if isinstance(each, Exception)]
        assert all(isinstance(each, AlreadyDecided) for each in errors), errors
        inbox.resume_ready()
        for request in requests:
            ran = shop.effects.count(request.args["order_id"])
            assert (inbox.get(request.id).status, ran) in [("succeeded", 1), ("cancelled", 0)]
        assert forget().passed_over == [] and traces(inbox, [WORD]) == set()
    assert inbox.verify_audit().ok


@pytest.mark.slow
@pytest.mark.parametrize(
    "inbox_url", [pytest.param("sqlite", marks=pytest.mark.full), "postgres"], indirect=True
)
def test_two_commands_and_a_worker_at_once(inbox, inbox_url, agent, shop):
    threads = agent(shop.tool())
    for number in range(12):
        threads(f"{WORD}-{number}", requested_by=CUSTOMER).ask(call(str(number)))
    anchor = inbox.verify_audit().anchor
    command = [sys.executable, "-m", "langgraph_approvals._cli", "forget", "--db", inbox_url]
    command += ["--requested-by", CUSTOMER, "--by", "ops", "--json"]
    requests = inbox.pending()
    is_done = threading.Event()

    def review_slowly():
        for request in requests:
            with suppress(AlreadyDecided):
                inbox.decide(request.id, "approve", by="ana")
            inbox.resume_ready()
            is_done.wait(0.1)

    def run():
        done = forked.run(command, capture_output=True, text=True)
        is_done.set()
        report = json.loads(done.stdout)
        assert done.returncode == bool(report["passed_over"])
        return report["erased"]

    reviewed, *erased = at_once(review_slowly, run, run)
    last = inbox.forget(requested_by=CUSTOMER, by="ops")
    assert (reviewed, sum(erased) + last.erased, last.passed_over) == (None, 12, [])
    ran = [each.args["order_id"] for each in requests if inbox.get(each.id).status == "succeeded"]
    assert shop.effects == ran
    assert inbox.verify_audit(anchor=anchor).ok and traces(inbox) == set()

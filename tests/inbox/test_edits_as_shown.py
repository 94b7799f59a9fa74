"""An edit that carries the mark of its preview runs in that form, or is asked about again."""

from typing import Annotated

import pytest
from langchain_core.tools import tool as as_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, RetryPolicy
from pydantic import AfterValidator, ValidationError
from support.harness import Thread, build, call, edit

from langgraph_approvals import Diff, Refused, pending, requires_approval
from langgraph_approvals._model.as_shown import EditPreview, marked
from langgraph_approvals.inbox import Inbox
from langgraph_approvals.middleware import ApprovalMiddleware


class Desk:
    def __init__(self, url):
        self.inbox, self.elsewhere = Inbox(url), Inbox(url)
        self.paid = []
        self.customers = {"A": "Ana", "B": "Bo"}

        def refund(order_id: str, amount: Annotated[float, AfterValidator(round)] = 10) -> str:
            """Refund an order."""
            self.paid.append((order_id, amount))
            return "refunded"

        self.refund = refund
        self.options = {
            "description": "Refund {amount} on {order_id}",
            "details": lambda order_id: {"customer": self.customers[order_id]},
            "preview": lambda order_id: Diff("open\n", "refunded\n", order_id),
            "pin": ["customer", "preview"],
        }

    def ask(self, graph=None, args=None, **options):
        tool = requires_approval(self.refund, **self.options | options)
        graph = graph or build("toolnode", [tool], InMemorySaver(), handle_errors=True)
        Thread(self.inbox.attach(graph, name="shop")).ask(call("A", amount=800, **args or {}))
        [self.request] = self.inbox.pending()

    def preview(self, *, has_app, **args):
        self.edit = edit(**self.request.args | args)
        inbox = self.inbox if has_app else self.elsewhere
        self.shown = inbox._service("ana").edits.preview(self.request.id, self.edit)
        return self.shown

    def send(self):
        self.inbox.decide(self.request.id, marked(self.edit, self.shown.mark), by="ana")
        self.inbox.resume_ready()
        return self.inbox.pending()


@pytest.fixture
def desk(tmp_path):
    desk = Desk(f"sqlite:///{tmp_path}/approvals.db")
    with desk.inbox, desk.elsewhere:
        yield desk


@pytest.mark.parametrize("has_app", [True, False])
def test_an_edit_that_changes_nothing_else_runs_at_once(desk, has_app):
    desk.ask()
    assert desk.preview(has_app=has_app, amount=375.0).is_tried == has_app
    assert desk.send() == []
    assert desk.paid == [("A", 375)]


def test_with_the_application_all_is_shown_first_and_a_pin_does_not_ask_again(desk):
    desk.ask()
    shown = desk.preview(has_app=True, order_id="B", amount=12.6)
    assert shown.values == {"order_id": "B", "amount": 13}
    assert (shown.details, shown.preview.name) == ({"customer": "Bo"}, "B")
    assert shown.description == "Refund 13 on B"
    assert desk.send() == []
    assert desk.paid == [("B", 13)]
    [checked] = [e.data for e in desk.inbox.get(desk.request.id).events if e.type == "checked"]
    assert (checked["details"], checked["preview"]["name"]) == ({"customer": "Bo"}, "B")


@pytest.mark.parametrize(
    ("change", "options", "said", "paid"),
    [
        ({"amount": 12.6}, {}, "reads its values differently", ("A", 13)),
        ({"order_id": "B"}, {"pin": [], "preview": None}, "details are different", ("B", 800)),
        ({"order_id": "B"}, {"pin": [], "details": None}, "preview is different", ("B", 800)),
        ({"order_id": "B"}, {}, "details are different, and its preview", ("B", 800)),
    ],
)
def test_without_it_a_replacement_shows_what_differs(desk, change, options, said, paid):
    desk.ask(**options)
    desk.preview(has_app=False, **change)
    [again] = desk.send()
    assert (desk.paid, again.replaces) == ([], desk.request.id)
    assert said in again.problem
    assert tuple(again.final_args.values()) == paid
    desk.inbox.decide(again.id, "approve", by="ana")
    desk.inbox.resume_ready()
    assert (desk.paid, desk.inbox.pending()) == ([paid], [])


def test_details_that_change_after_the_preview_ask_again(desk):
    desk.ask(pin=[])
    desk.preview(has_app=True, order_id="B")
    desk.customers["B"] = "Cy"
    [again] = desk.send()
    assert (desk.paid, again.details) == ([], {"customer": "Cy"})


def test_a_pinned_detail_that_nobody_could_see_still_asks_again(desk):
    desk.ask(redact=["customer"])
    assert desk.preview(has_app=True, order_id="B").details == {"customer": "[redacted]"}
    [again] = desk.send()
    assert desk.paid == []
    assert again.problem == "This changed after the request was made: customer."


def test_an_idempotent_effect_is_tried_again_under_the_pins_of_its_edit(desk):

    def refund(order_id: str, amount: int) -> str:
        """Refund an order."""
        desk.paid.append(order_id)
        if len(desk.paid) == 1:
            raise ConnectionError
        return "refunded"

    tool = requires_approval(refund, idempotent=True, **desk.options)
    desk.ask(build("toolnode", [tool], InMemorySaver(), retry=RetryPolicy(0, jitter=False)))
    desk.preview(has_app=True, order_id="B")
    desk.send()
    done = desk.inbox.get(desk.request.id)
    assert (desk.paid, done.status) == (["B", "B"], "succeeded")
    assert [e for e in done.events if e.type == "checked"][-1].data["details"] == {"customer": "Bo"}


def test_an_edit_from_code_is_not_asked_about_again(desk):
    desk.ask(pin=[])
    desk.inbox.decide(desk.request.id, edit(order_id="B", amount=12.6))
    desk.inbox.resume_ready()
    assert desk.paid == [("B", 13)]


def test_a_rule_refuses_at_once_and_nothing_is_recorded(desk):
    def at_most_paid(amount):
        if amount > 800:
            raise Refused("only 800 was paid")

    desk.ask(validate=at_most_paid)
    with pytest.raises(ValidationError, match="only 800 was paid"):
        desk.preview(has_app=True, amount=900)
    assert desk.inbox.get(desk.request.id).events == desk.request.events


def test_a_tool_that_the_middleware_gates_is_tried_too(desk):

    gates = [ApprovalMiddleware({"refund": desk.options})]
    desk.ask(build("agent", [as_tool(desk.refund)], InMemorySaver(), middleware=gates))
    assert desk.preview(has_app=True, amount=12.6).values["amount"] == 13


@pytest.mark.parametrize("needs", ["state", "secret", "run"])
def test_a_tool_that_needs_its_run_is_left_to_it(desk, needs):

    def with_state(order_id: str, amount: int, state: Annotated[dict, InjectedState]) -> str:
        """Refund an order."""
        desk.paid.append((order_id, amount))
        return "refunded"

    if needs == "state":
        with_state.__name__, desk.refund = "refund", with_state
    options = {"secret": {"redact": ["order_id"]}, "run": {"validate": lambda: bool(get_store())}}
    desk.ask(**options.get(needs, {}))
    assert not desk.preview(has_app=True, amount=5).is_tried
    assert (desk.send(), desk.paid) == ([], [("A", 5)])


@pytest.mark.parametrize(("amount", "paid"), [(12, [("A", 12)]), (12.6, [])])
def test_the_mark_works_in_a_resume_without_an_inbox(desk, amount, paid):
    graph = build("toolnode", [requires_approval(desk.refund, **desk.options)], InMemorySaver())
    thread = Thread(graph)
    thread.ask(call("A", amount=800))
    [request] = thread.pending()
    args = {"order_id": "A", "amount": amount}
    answer = marked(edit(**args), EditPreview.untried(request, args).mark)
    result = graph.invoke(Command(resume={request.id: answer}), thread.config)
    assert (desk.paid, len(pending(result))) == (paid, 1 - len(paid))


def test_a_mark_that_is_none_is_refused(desk):
    desk.ask()
    with pytest.raises(ValidationError, match="review it again"):
        desk.inbox.decide(desk.request.id, marked(edit(order_id="A"), "x"))

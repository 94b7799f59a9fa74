"""The grants, background requests and tenants that a release stored go on in every later one."""

import shutil
from decimal import Decimal
from pathlib import Path

import pytest
from langgraph.types import Command
from starlette.testclient import TestClient
from stored_shops import config, is_notice, opened, say

from langgraph_approvals import grants
from langgraph_approvals.server import create_app

RELEASES = sorted(Path(__file__).parent.glob("*/shops"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.parent.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "copy")


@pytest.fixture
def shops(folder):
    with opened(folder) as stores:
        yield stores


def notices(shops, thread_id):
    messages = shops.graph.get_state(config(thread_id)).values["messages"]
    return [each.response_metadata["approval"]["status"] for each in filter(is_notice, messages)]


def test_the_first_release_with_them_is_there():
    assert "0.2.0" in [path.parent.name for path in RELEASES]


def test_a_thread_s_grant_has_what_was_left_of_its_budget(shops):
    [given] = grants(shops.alone, config("alone"))
    assert (given.by, given.totals) == ("ana", {"amount": Decimal("0.1")})
    assert say(shops.alone, "alone", "refund C 0.2") == []
    assert len(say(shops.alone, "alone", "refund D 0.1")) == 1
    assert shops.effects == [("refund", "C", 0.2)]


def test_an_inbox_s_grant_has_its_tenant_its_conditions_and_what_was_left(shops):
    asked = [
        len(say(shops.graph, thread_id, f"refund X {amount}"))
        for thread_id, amount in [("zeta:1", 1), ("acme:1", 51), ("acme:2", 2), ("acme:3", 3)]
    ]
    assert (asked, shops.effects) == ([1, 1, 0, 1], [("refund", "X", 2)])


def test_background_requests_run_once_with_their_real_values_and_are_told_once(shops):
    [waiting] = shops.inbox.pending(thread_id="acme:waiting")
    assert (waiting.tenant, waiting.args["card"]) == ("acme", "[redacted]")
    shops.inbox.decide(waiting.id, "approve", by="ana")
    shops.inbox.resume_ready()
    shops.inbox.resume_ready()
    assert sorted(shops.effects) == [("credit", "D", 3, "4111"), ("credit", "W", 4, "4111")]
    assert notices(shops, "acme:waiting") == notices(shops, "acme:decided") == ["succeeded"]


def test_a_waiting_background_call_is_still_the_same_call(shops):
    say(shops.graph, "acme:waiting", "credit W 4")
    assert len(shops.inbox.history(thread_id="acme:waiting")) == 1


def test_a_notice_that_was_held_back_comes_when_the_thread_is_free(shops):
    [paused] = shops.inbox.pending(thread_id="zeta:untold")
    assert notices(shops, "zeta:untold") == []
    shops.graph.invoke(Command(resume={paused.id: "reject"}), config("zeta:untold"))
    shops.inbox.resume_ready()
    assert notices(shops, "zeta:untold") == ["succeeded"]
    assert "U" not in [effect[1] for effect in shops.effects]


def test_keys_stops_and_reviewers_keep_their_tenants(shops, folder):
    say(shops.graph, "zeta:again", "credit U 1")
    say(shops.graph, "acme:again", "credit U 1")
    assert [each.thread_id for each in shops.inbox.pending(tool="credit")] == [
        "acme:waiting",
        "acme:again",
    ]
    assert [stop.tenant for stop in shops.inbox.stops()] == ["stopped"]

    token = (folder / "token.txt").read_text(encoding="utf-8").strip()
    ana = TestClient(create_app(shops.inbox), headers={"Authorization": f"Bearer {token}"})
    answers = {
        (each.tenant, ana.get(f"/api/v1/requests/{each.id}").status_code)
        for each in shops.inbox.pending()
    }
    assert answers == {("acme", 200), ("zeta", 404)}


def test_the_record_verifies_under_both_keys_and_the_outbox_is_delivered(shops):
    assert shops.inbox.verify_audit().ok
    shops.inbox.resume_ready()
    assert "acme:waiting" in [event.request.thread_id for event in shops.heard]
    assert shops.inbox.verify_audit().ok

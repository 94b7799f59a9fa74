"""What the front ends say of an effect that no person settled, or that proved them wrong."""

import pytest
from starlette.testclient import TestClient

from langgraph_approvals import _clock
from langgraph_approvals._cli.app import run
from langgraph_approvals._model import events
from langgraph_approvals.inbox._store import reading
from langgraph_approvals.server import create_app


@pytest.fixture
def page(inbox):
    browser = TestClient(create_app(inbox))
    browser.post("/sign-in", data={"token": inbox.add_reviewer("bo")})
    return lambda path: browser.get(path).text.replace("&#39;", "'")


@pytest.fixture
def approvals(inbox_url, capsys):
    def approvals(*args):
        assert run(["--db", inbox_url, *args]) == 0
        return capsys.readouterr().out

    return approvals


def test_the_tools_own_check_is_not_called_a_reviewer(
    inbox, ask, shop, ana, page, approvals, problem
):
    shop.during = lambda _: 1 / 0
    id = ask(reconcile=lambda: True)
    inbox.decide(id, "approve", by="cy")
    inbox.resume_ready()
    assert inbox.attention() == []
    assert "The tool's own check found that it happened" in page(f"/requests/{id}")
    assert "by the tool's own check: it happened" in approvals("show", id)
    again = problem(ana.post(f"/api/v1/requests/{id}/settle", json={"happened": True}), 409)
    assert again["detail"].startswith("The tool's own check already said")


def test_a_success_after_it_was_ruled_out_needs_a_person(inbox, ask, shop, ana, page, approvals):
    def be_given_up_for_dead(_):
        with inbox._store.database.connect() as connection:
            call = reading.call_of(connection, id)
        lost = events.unknown(id, _clock.now(), claim=call.state.effect.started["claim"])
        with inbox._store.writing() as writer:
            writer.append(call, [lost])
        inbox.settle(id, happened=False, by="cy")

    shop.during, id = be_given_up_for_dead, ask()
    inbox.decide(id, "approve", by="cy")
    inbox.resume_ready()

    [item] = ana.get("/api/v1/attention").json()["items"]
    assert (item["kind"], item["request"]["status"]) == ("overruled", "succeeded")
    metrics = ana.get("/metrics").text
    for kind, count in (("overruled", 1), ("unknown", 0), ("failed", 0)):
        assert f'approvals_needs_attention{{kind="{kind}"}} {count}' in metrics
    assert "and then it succeeded" in approvals("attention")
    for text in (page("/attention"), page(f"/requests/{id}")):
        assert "and then it succeeded" in text
        assert "It did not happen" not in text
    assert "Happened after all" in page("/history")

    assert ana.post(f"/api/v1/requests/{id}/settle", json={"happened": True}).status_code == 200
    assert (inbox.attention(), shop.effects) == ([], ["A"])

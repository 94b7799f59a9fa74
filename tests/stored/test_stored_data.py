"""What each release stored must open and resume in every later one."""

import shutil
from pathlib import Path

import pytest
from langgraph.types import Command
from stored_graphs import ask, config, opened

from langgraph_approvals import history, pending

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/inbox.db"))


@pytest.fixture
def effects():
    return []


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def stored(request, tmp_path, effects):
    with opened(shutil.copytree(request.param, tmp_path / "copy"), effects) as stores:
        yield stores


def test_the_first_release_is_there():
    assert "0.1.0" in [path.name for path in RELEASES]


@pytest.mark.parametrize("name", ["toolnode", "agent", "subgraph", "code"])
def test_a_paused_thread_resumes_and_its_finished_call_does_not_run_again(stored, effects, name):
    graph = stored[0][name]
    [request] = pending(graph.get_state(config(name)))
    assert request.args == {"order_id": "B", "card": "[redacted]", "amount": 10}

    state = graph.invoke(Command(resume={request.id: "approve"}), config(name))

    assert (pending(state), effects) == ([], [("B", "4111", 10)])
    assert {"refunded A", "refunded B"} <= {message.content for message in state["messages"]}
    assert [each.status for each in history(graph, config(name))][-2:] == ["succeeded"] * 2


def test_an_effect_that_paused_inside_has_its_earlier_answer(stored):
    state = stored[0]["toolnode"].invoke(Command(resume="second"), config("inside"))
    assert state["messages"][-2].content == "first second"


def test_an_inbox_keeps_its_votes_decisions_keys_and_chain(stored, effects):
    _, inbox, graph = stored
    assert inbox.verify_audit().ok
    [voted] = inbox.pending()
    assert (voted.thread_id, voted.votes) == ("voted", ["ana"])
    [rejected] = history(graph, config("finished"))
    assert inbox.events(rejected.id)[-1].data["decision"]["message"] == "too late"
    assert ask(graph, "again", "wire P") == [], "the pruned request still holds its key"

    inbox.decide(voted.id, "approve", by="ben", roles=["finance"])
    assert inbox.resume_ready() == 2

    assert sorted(effects, key=str) == [("D", "4111", 3), "V"]
    assert graph.get_state(config("decided")).values["messages"][-1].content == "done"
    assert inbox.verify_audit().ok

"""The calls of 0.1.0's paused threads stay the same calls when their turn is run again."""

import shutil
from pathlib import Path

import pytest
from langgraph.graph import START
from langgraph.types import Command
from stored_graphs import config, opened

from langgraph_approvals import history, pending


@pytest.fixture
def effects():
    return []


@pytest.fixture
def graphs(tmp_path, effects):
    copy = shutil.copytree(Path(__file__).parent / "0.1.0", tmp_path / "copy")
    with opened(copy, effects) as (made, _, _):
        yield made


@pytest.mark.parametrize("name", ["toolnode", "agent"])
def test_a_fork_keeps_the_request_and_the_finished_call(graphs, effects, name):
    graph, where = graphs[name], config(name)
    [request] = pending(graph.get_state(where))
    assert [r.id for r in pending(graph.invoke(None, graph.get_state(where).config))] == [
        request.id
    ]
    graph.invoke(Command(resume={request.id: "approve"}), where)
    assert effects == [("B", "4111", 10)]


def test_once_resumed_they_survive_a_restart_of_their_subgraph(graphs, effects):
    graph, where = graphs["subgraph"], config("subgraph")
    [request] = pending(graph.invoke(None, where))
    graph.update_state(where, {"messages": []}, START)
    graph.invoke(Command(resume={request.id: "approve"}), where)
    assert (effects, len(history(graph, where))) == ([("B", "4111", 10)], 2)


def test_a_subgraph_that_is_restarted_first_thing_says_what_it_may_repeat(graphs, effects):
    graph, where = graphs["subgraph"], config("subgraph")
    paid, _ = history(graph, where)
    graph.update_state(where, {"messages": []}, START)
    again, _ = pending(graph.invoke(None, where))
    assert (f"repeat request {paid.id} (succeeded)" in again.problem, effects) == (True, [])

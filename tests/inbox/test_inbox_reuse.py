"""What a worker does not read or write a second time must not be out of date."""

import operator
from contextlib import suppress
from contextvars import Context
from datetime import timedelta
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from support.harness import call

from langgraph_approvals import NotApproved, _clock
from langgraph_approvals._model import voting
from langgraph_approvals.inbox import ThreadBusy
from langgraph_approvals.inbox._store import jobs

on_sqlite = pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)
ONE = {"configurable": {"thread_id": "1"}}


class Notes(TypedDict):
    notes: Annotated[list, operator.add]


def graph_of(**nodes):
    builder = StateGraph(Notes)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder.compile(InMemorySaver())


def test_a_claim_takes_the_lease_if_it_is_free_and_done_frees_it(inbox, shop):
    store, keeper = inbox._store, inbox._workers.keeper
    with store.writing() as writer:
        for graph, thread_id in (("g", "1"), ("g", "busy"), ("h", "1"), ("served", "1")):
            writer.wake(graph, thread_id, _clock.now())
    assert keeper.lease("g", "busy").try_take()
    claimed = jobs.claim(store, ["g", "h", "served"], 9, leased=["g", "h"])
    found = {(job.graph, job.thread_id): job for job in claimed if job.lease}
    assert (len(claimed), set(found)) == (4, {("g", "1"), ("h", "1")})
    assert len({job.lease[0] for job in found.values()}) == 2
    found["h", "1"].done({}, {}, found["h", "1"].lease[0])
    assert [keeper.lease(graph, "1").try_take() for graph in "gh"] == [False, True]


def test_a_worker_has_the_thread_for_its_run_and_no_longer(agent, inbox, shop):
    def during(order_id):
        with pytest.raises(ThreadBusy):
            Context().run(thread.update, {"messages": []})

    shop.during = during
    thread = agent(shop.tool(), busy_timeout=timedelta(0))()
    thread.ask(call("A"))
    inbox.decide(inbox.pending()[0].id, "approve")
    assert inbox.resume_ready() == 1
    assert [each.status for each in thread.history()] == ["succeeded"]
    thread.update({"messages": []})


@on_sqlite
def test_a_finished_siblings_write_counts_once(inbox, shop):
    refund = shop.tool()
    nodes = {
        "note": lambda _: {"notes": ["noted"]},
        "pay": lambda _: {"notes": [refund.invoke({"order_id": "A"})]},
    }
    graph = inbox.attach(graph_of(**nodes), name="g")
    graph.invoke({"notes": ["first"]}, ONE, durability="sync")
    inbox.decide(inbox.pending()[0].id, "approve")
    inbox.resume_ready()
    assert graph.get_state(ONE).values["notes"].count("noted") == 1


@on_sqlite
@pytest.mark.parametrize("option", ["config", "context"])
def test_an_update_by_a_callable_of_attach_is_kept(agent, inbox, shop, option):
    def note(request):
        first = thread.state().values["messages"][0]
        thread.update({"messages": [first.model_copy(update={"content": "noted"})]})

    thread = agent(shop.tool(), **{option: note})()
    thread.ask(call("A"))
    inbox.decide(inbox.pending()[0].id, "approve")
    inbox.resume_ready()
    assert (thread.state().values["messages"][0].text, shop.effects) == ("noted", ["A"])


@on_sqlite
@pytest.mark.parametrize("news", ["cancel", "pause"])
def test_news_between_the_workers_look_and_the_call_counts(inbox, shop, news):
    refund, todo = shop.tool(), []

    def cancel():
        [stored] = jobs.open_calls(inbox._store, "g", "1").values()
        with inbox._store.writing() as writer:
            writer.append(stored, voting.cancel(stored.state, "no longer wanted", _clock.now()))

    def pay(state):
        while todo:
            todo.pop()()
        with suppress(NotApproved):
            refund.invoke({"order_id": "A"})

    inbox.attach(graph_of(pay=pay), name="g").invoke({"notes": []}, ONE)
    [request] = inbox.pending()
    inbox.decide(request.id, "approve")
    todo.append(cancel if news == "cancel" else inbox.pause)
    assert (inbox.resume_ready(), todo, shop.effects) == (1, [], [])

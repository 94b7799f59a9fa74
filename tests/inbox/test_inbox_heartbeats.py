"""A claim's silence goes by the database's clock, whatever the reader's or the writer's says."""

import time
from datetime import timedelta

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from store_process import ask, read, requested, start

from langgraph_approvals import _clock
from langgraph_approvals._flow import drive, sleep
from langgraph_approvals._langgraph.saver import Saver
from langgraph_approvals._ledger import heartbeat
from langgraph_approvals._ledger.checkpointer import CheckpointerLedger
from langgraph_approvals._ledger.record import Record
from langgraph_approvals._model import events
from langgraph_approvals.inbox._store.ledger import InboxLedger


@pytest.fixture
def skew(monkeypatch):
    now = _clock.now
    return lambda by: monkeypatch.setattr(_clock, "now", lambda: now() + timedelta(seconds=by))


def running(inbox):
    return start(inbox, read(inbox, inbox.decide(ask(inbox).id, "approve").id)).id


def age(inbox, seconds):
    with inbox._store.database.connect() as connection:
        connection.exec_driver_sql(
            f"UPDATE approvals_calls SET alive_at = alive_at - {seconds * 10**6}"
        )


def watch(monkeypatch, ledger, id, beats_after=None):
    """Whether the claim is found dead, and after how many seconds of watching."""
    slept = [0.0]

    def pass_time(seconds):
        slept[0] += seconds
        if beats_after is not None and slept[0] >= beats_after:
            yield from ledger.beat(id, _clock.now().isoformat())
        yield from sleep(0)

    monkeypatch.setattr(heartbeat, "sleep", pass_time)
    record = Record(ledger, id, drive(ledger.read(id)))
    return drive(heartbeat.is_dead(record, record.state.effect.started)), slept[0]


@pytest.mark.parametrize(("writer", "reader"), [(0, 15), (0, 70), (-70, 0), (70, 0)])
def test_silence_is_the_same_on_every_clock(inbox, skew, writer, reader):
    began = time.monotonic()
    skew(writer)
    id = running(inbox)
    skew(reader)
    assert 0 <= read(inbox, id).silence <= time.monotonic() - began
    age(inbox, 1_000)
    assert read(inbox, id).silence >= 1_000
    skew(writer)
    drive(InboxLedger(inbox._store, "returns", id).beat(id, _clock.now().isoformat()))
    skew(reader)
    assert 0 <= read(inbox, id).silence <= time.monotonic() - began


def test_a_claim_that_the_database_finds_silent_gets_time_for_a_heartbeat(inbox, monkeypatch):
    id = running(inbox)
    ledger = InboxLedger(inbox._store, "returns", id)
    age(inbox, 1_000)
    is_dead, watched = watch(monkeypatch, ledger, id)
    assert is_dead
    assert watched < _clock.LEASE / 2
    assert not watch(monkeypatch, ledger, id, beats_after=2 * _clock.HEARTBEAT)[0]


@pytest.mark.parametrize("ahead", [15, 70, 86_400])
def test_a_claim_in_a_checkpointer_is_watched_for_the_whole_lease(monkeypatch, skew, ahead):
    ledger, id = CheckpointerLedger(Saver(InMemorySaver()), "t"), _clock.new_id()
    drive(ledger.append(id, 0, [requested(id), events.started(id, _clock.now(), claim="c")]))
    skew(ahead)
    assert not watch(monkeypatch, ledger, id, beats_after=0.9 * _clock.LEASE)[0]
    assert watch(monkeypatch, ledger, id)[0]

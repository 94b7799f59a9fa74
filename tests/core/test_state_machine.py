"""Random calls, answers, duplicates, replays and crashes: no effect unapproved, and none twice."""

import contextlib
import itertools
from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import ValidationError
from support.harness import HOSTS, Shop, Thread, asking, at_once, build, call, edit

from langgraph_approvals import ApprovalError, _clock, current_approval, pending


class Down(Exception):
    pass


class Mortal(InMemorySaver):
    """Takes so many writes and then none, which is what a crash leaves in a store."""

    writes_left = None

    def _write(self):
        if self.writes_left is not None:
            self.writes_left -= 1
            if self.writes_left < 0:
                raise Down

    def put(self, *args):
        self._write()
        return super().put(*args)

    def put_writes(self, config, writes, task_id, task_path=""):
        self._write()
        super().put_writes(config, writes, task_id, task_path)


DECISIONS = st.sampled_from(["approve", "approve", "reject", "edit", "respond", "nonsense", None])
CRASH = st.none() | st.integers(0, 6)


class Conversation(RuleBasedStateMachine):
    later = None
    seen = Counter()  # noqa: RUF012

    @initialize(host=st.sampled_from(HOSTS), durability=st.sampled_from(["sync", "async", "exit"]))
    def begin(self, host, durability):
        self.saver, self.shop, self.numbers = Mortal(), Shop(), itertools.count()
        self.ran, self.granted, self.sent, self.pauses = [], set(), [], []
        self.shop.during = self.effect
        self.thread = Thread(build(host, [self.shop.tool()], self.saver), durability=durability)
        self.ask(2, "own", None)

    def effect(self, order_id):
        self.ran.append((current_approval().request_id, order_id))
        if order_id.endswith("4"):
            raise Down

    def run(self, input, crash=None, config=None):
        self.saver.writes_left = crash
        try:
            self.thread.invoke(input, config)
        except (Down, ApprovalError, ValidationError):
            pass
        except RuntimeError as error:
            assert "multiple pending interrupts" in str(error)
        finally:
            self.saver.writes_left = None
        if crash is not None:
            self.later(hours=1)

    def decision(self, request, kind):
        order_id = request.args["order_id"]
        if kind == "approve":
            self.granted.add((request.id, order_id))
        elif kind == "edit":
            self.granted.add((request.id, f"{order_id}-edited"))
            return edit(order_id=f"{order_id}-edited")
        return {"type": "respond", "message": "done"} if kind == "respond" else kind

    def waiting(self):
        state = self.thread.state()
        if requests := pending(state):
            self.pauses.append(state.config)
        return requests

    @rule(count=st.integers(1, 3), ids=st.sampled_from(["own", "shared"]), crash=CRASH)
    def ask(self, count, ids, crash):
        def one(position):
            return call(f"O{next(self.numbers)}", id=f"id{position if ids == 'own' else ''}")

        self.run(asking([one(position) for position in range(count)], one(9)), crash)

    @precondition(lambda self: self.waiting())
    @rule(kinds=st.lists(DECISIONS, min_size=3, max_size=3), crash=CRASH, copies=st.integers(1, 2))
    def answer(self, kinds, crash, copies):
        pairs = zip(self.waiting(), kinds, strict=False)
        answers = {request.id: self.decision(request, kind) for request, kind in pairs if kind}
        self.sent.append(answers)
        if crash is None:
            results = at_once(*[lambda: self.run(Command(resume=answers))] * copies)
            assert results == [None] * copies
        else:
            self.run(Command(resume=answers), crash)

    @precondition(lambda self: self.waiting())
    @rule(kind=DECISIONS.filter(bool), crash=CRASH)
    def answer_bare(self, kind, crash):
        requests = self.waiting()
        answer = self.decision(requests[0], kind) if len(requests) == 1 else "approve"
        self.run(Command(resume=answer), crash)

    @precondition(lambda self: self.sent and self.pauses)
    @rule(which=st.integers(0, 99), where=st.none() | st.integers(0, 99), crash=CRASH)
    def deliver_again(self, which, where, crash):
        config = None if where is None else self.pauses[where % len(self.pauses)]
        self.run(Command(resume=self.sent[which % len(self.sent)]), crash, config)

    @precondition(lambda self: self.pauses)
    @rule(where=st.none() | st.integers(0, 99), crash=CRASH)
    def replay(self, where, crash):
        self.run(None, crash, None if where is None else self.pauses[where % len(self.pauses)])

    @rule()
    def cancel(self):
        with contextlib.suppress(ApprovalError):
            self.thread.cancel()

    @invariant()
    def each_effect_has_its_own_approval(self):
        assert set(self.ran) <= self.granted
        assert len({request_id for request_id, _ in self.ran}) == len(self.ran)

    @invariant()
    def the_record_is_true(self):
        ran = {request_id for request_id, _ in self.ran}
        records = {record.id: record.status for record in self.thread.history()}
        assert all(records[each] in ("running", "succeeded", "failed", "unknown") for each in ran)
        assert all(each in ran for each in records if records[each] in ("succeeded", "failed"))
        self.seen.update(records.values())


@pytest.mark.filterwarnings("ignore")
def test_no_effect_runs_without_its_own_approval_or_twice(monkeypatch):
    now, ahead = _clock.now, [timedelta()]
    monkeypatch.setattr(_clock, "now", lambda: now() + ahead[0])
    monkeypatch.setattr(_clock, "HANDOVER", 0.01)
    monkeypatch.setattr("langgraph_approvals._gate.effect._RECORD_WAITS", ())

    @seed(20)
    class Seeded(Conversation):
        def later(self, **span):
            ahead[0] += timedelta(**span)

    limits = settings(
        max_examples=60,
        stateful_step_count=16,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Seeded, settings=limits)
    assert {"succeeded", "rejected", "responded", "cancelled", "running"} <= Seeded.seen.keys()

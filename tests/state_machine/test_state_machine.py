"""The six promises, under random actions on every shape of graph."""

from collections import Counter

import pytest

from . import runner
from .actions import ACTIONS
from .invariants import check_all
from .shapes import SHAPES
from .world import DURABILITIES, LEDGERS, MODES

# Each graph, and then some with background calls, grants and keys.
BRIEF = range(2 * len(SHAPES) + 4)
CHUNKS = 50
STEPS = 100_000


# Each of these once failed a check: the product, or the check itself, was wrong.
TRACES = [
    "agent sync exit inbox keys; message A fresh; outage write 11 after crash; "
    "message A+room_small_X shared; remove_gates_and_roll_back reject",
    "toolnode sync sync inbox background; message late_dying/late_dying same; rules reprice; "
    "fork 4 answer",
    "toolnode sync exit inbox background; message late_B same; outage write 6 before crash; "
    "message late_B/late_B fresh; decide edit 2 resume; work; resend",
    "bare_except sync sync inbox keys; message room_dying/room_dying same; "
    "decide respond 2 by_id; cancel; update_state title",
    "bare_except async exit inbox grants keys; message once+room_small_X same; "
    "outage read 1 after once; message room_Y+room_X+A/room_Y+room_X+A same",
    "catch_all sync sync inbox; message B+A shared; revise 2 by_id; work; update_state title",
    "toolnode async async inbox background plans; message ok+ok+dying; decide approve 0 by_id; "
    "work; stop all; work",
    "functional sync sync cancel_approved grants keys; message room_X same; "
    "remember brief 0 twice_at_once; stop pay; message small+room_dying fresh; "
    "remove_gates_and_roll_back work",
    "toolnode sync exit checkpointer; message small same; outage inbox 5 after lasting; "
    "message small/B+A own; update_state title; resend; message plain shared",
    "swarm sync exit inbox; message A+once/A+once same; fork 4 replay; "
    "decide approve+approve+bad_edit 1 by_id; message once+B/once+B same",
    "agent_with_middleware sync sync checkpointer; message once+A same; rules crash; "
    "message huge same; message A+once same; fork 7 replay",
    "agent_with_middleware sync sync checkpointer; message A own; decide nonsense 0 resume",
    "agent sync sync checkpointer; message A+small shared; cancel",
    "send sync sync checkpointer; message failing+plain+small shared; cancel",
    "subagent sync sync checkpointer; message A+B own; outage read 6 before crash; cancel",
    "toolnode sync sync checkpointer; message A own; outage write 2 after crash; cancel",
    "subagent sync sync checkpointer; message A+once same; update_state title",
    "swarm sync sync checkpointer; message once+A same; fork 2 answer",
    "swarm_with_middleware sync sync checkpointer; message plain+small same",
    "swarm sync sync checkpointer grants; message small+plain shared",
    "swarm sync sync cancel_approved; message plain+A fresh; decide approve 0 bare",
    "swarm sync sync checkpointer; rules crash; message B+plain same",
    "swarm sync sync checkpointer; message plain+dying shared",
    "bare_except sync sync checkpointer; message A same; update_state title; carry_on; "
    "outage read 1 after once; decide respond 0 by_id",
    "batched_toolnode sync exit inbox keys; message room_Y+A+room_X own; cancel; "
    "outage read 5 before once; message A+room_X+small/A+room_X+small fresh",
    "swarm sync sync checkpointer; message plain+B same; remove_gates_and_roll_back carry_on",
    "swarm sync sync checkpointer; message A shared; decide nonsense 1 by_id; "
    "message small+plain own; fork 2 answer",
    "toolnode sync sync checkpointer grants; message A+B own; outage write 5 before lasting; "
    "remember any 0 by_id",
    "toolnode sync sync checkpointer grants; outage write 1 before lasting; message A/A fresh; "
    "resend; remember daily 2 by_id; fork 7 replay",
    "toolnode sync sync checkpointer; outage write 1 before lasting; message A/B fresh; resend; "
    "decide approve 0 by_id; decide approve 0 by_id; fork 7 replay",
    "batched_toolnode sync sync inbox keys; message room_failing+room_Y shared; update_state "
    "title; decide approve 2 bare",
    "toolnode sync sync checkpointer grants; outage inbox 0 after crash; message B same; resend; "
    "fork 0 replay; remember one 2 by_id; fork 6 replay",
    "subgraph sync sync checkpointer grants; outage write 0 after once; message failing own; "
    "resend; remember total 2 resume; fork 5 replay",
    "toolnode sync exit checkpointer; outage write 3 before crash; message once own; resend",
    "toolnode sync exit checkpointer; message plain own; outage write 3 before crash; "
    "message once own; update_state title; resend",
    "toolnode sync sync cancel_approved; message failing own; decide approve 0 by_id; work; "
    "rename_and_roll_back tool",
    "send async sync cancel_approved; message A+failing shared; decide approve+approve 0 by_id; "
    "work; rename_and_roll_back tool",
    "send_to_code sync sync cancel_approved; message B+A same; update_state summarise; "
    "outage write 0 before once; carry_on",
    "toolnode sync sync checkpointer; rules block; message small+B/small own; rules allow; "
    "decide approve 0 by_id; fork 4 replay",
    "batched_toolnode sync sync cancel_approved; message A own; rules crash; "
    "decide approve 0 resume; work",
    "agent sync sync inbox; rules block; message B+A own; decide respond 1 by_id; "
    "outage read 4 before crash; message small own",
    "functional sync exit cancel_approved; outage write 9 before lasting; message dying+B+A same",
    "toolnode sync sync checkpointer grants; message A own; outage inbox 0 after crash; "
    "remember brief 1 by_id",
    "toolnode sync sync inbox background grants; message late_A fresh; withdraw 1 "
    "alone; outage write 0 after once; work; carry_on; update_state summarise",
    "functional sync sync cancel_approved grants; message A fresh; fork 5 update; fork 7 update; "
    "decide edit 1 by_id; message failing same; fork 3 answer; remember daily 0 resume",
    "toolnode sync exit inbox grants; message A/failing+A same; message dying+B "
    "same; fork 1 replay; decide edit 1 by_id; decide reject 1 by_id; remember cheap 1 "
    "twice_at_once",
    "toolnode sync sync inbox grants; message B own; outage write 1 after crash; "
    "remember brief 2 twice_at_once; message_during_work A shared",
    "toolnode sync exit cancel_approved grants; message B own; remember brief 0 resume; "
    "outage inbox 2 after crash; message small/dying same",
    "toolnode sync sync inbox background grants; message B+late_A own; update_state"
    " title; outage write 3 after lasting; remember brief 1 resume",
    "batched_agent sync sync cancel_approved background grants; grant total refund; message late_A "
    "shared; message_during_work dying+A shared; update_state trim",
    "subgraph sync sync cancel_approved grants; message B fresh; message once+B/A+dying same; "
    "fork 2 replay; message once+A/once+A same; update_state title",
    *(
        "toolnode sync exit cancel_approved background; message late_B same; "
        f"decide reject 0 by_id; outage write 0 after lasting; work; {after}"
        for after in ("message A own", "carry_on; update_state summarise")
    ),
    *(
        "toolnode sync sync cancel_approved background grants; grant any refund; "
        f"message late_A own; message late_A fresh; work; fork {where}; work"
        for where in ("5 replay", "6 replay", "7 replay", "5 update")
    ),
    "subagent sync sync cancel_approved background grants; grant any refund; "
    "message late_A/late_A fresh; "
    "work; fork 6 replay; work",
    "functional sync sync checkpointer; message once own; message small+B own; message A own",
    "swarm sync async checkpointer; message plain+B fresh; decide nonsense 0 by_id",
    "subagent async exit checkpointer; message B+A same; outage write 2 after lasting; "
    "message plain shared; resend",
    "bare_except sync async inbox; message A same; decide approve 0 bare",
    "batched_toolnode sync sync inbox; stop pay; message mail+small fresh; fork 0 replay",
    "swarm_with_middleware sync sync checkpointer; message A+plain shared",
    "swarm sync sync checkpointer; message plain+B fresh; update_state title",
    "toolnode sync sync checkpointer; message B+mail shared; cancel",
    "toolnode sync sync inbox background grants keys; message room_dying+late_dying same",
    "agent sync sync cancel_approved background; message B+late_B same; update_state summarise; "
    "remove_gates_and_roll_back reject",
    "batched_toolnode sync sync inbox background keys; message late_room_X+room_X shared; "
    "update_state title",
    "swarm_with_middleware sync exit checkpointer grants; message mail/B+mail shared; "
    "remember cheap 2 resume; message small/B fresh; remember total 1 resume; "
    "message B+small same; fork 4 replay",
    "toolnode sync exit inbox keys; message failing shared; message room_X+room_Y own; "
    "fork 1 update; work; fork 1 replay; update_state summarise; outage read 4 before once; "
    "fork 4 replay; update_state summarise; carry_on; decide approve 0 by_id; message mail shared",
]


# Each of these breaks a promise if one guard is taken out.
GUARDED = [
    "agent sync exit checkpointer; message A+B/small own; revise 0 resume; update_state title; "
    "message small own; decide approve 0 by_id; message small own",
    "subagent sync sync inbox background; message late_A own; revise 0 by_id; work; "
    "fork 7 update; message late_small own",
    "toolnode sync sync inbox background; message late_A own; message late_A/late_A same; "
    "decide edit 0 by_id; work; message late_A own; withdraw 0 alone; work",
    "agent async exit inbox background; message late_A+late_failing own; "
    "decide reject+approve 0 by_id; react_to_notice late_A+B own; work; work",
    "subagent sync sync inbox background; message late_A own; message B own; sleep; work; "
    "decide approve 0 by_id; work",
    "send sync sync inbox background; message late_A own; decide reject 0 by_id; "
    "outage write 4 before crash; work; work",
    "toolnode sync sync inbox background; message late_A own; decide approve 0 by_id; "
    "withdraw 0 alone; work",
    "send async sync checkpointer grants; message A own; remember total 0 resume; "
    "message A+B/A own; list_grants; fork 3 replay; list_grants",
    "agent sync sync checkpointer grants; message A own; remember cheap 0 resume; message B own; "
    "revoke 0 alone; message A own",
    "functional sync sync checkpointer grants; message A own; remember brief 0 resume; sleep; "
    "message A own",
    "toolnode sync sync inbox grants; grant daily pay; grant brief pay; message A/A own; sleep; "
    "message A/A own",
    "toolnode sync sync inbox background grants; grant two refund; message late_A own; "
    "revoke 0 alone; work; remember any 0 by_id; work; message late_B own; revoke 0 alone; work",
    "toolnode sync sync checkpointer; message mail+A+B own; decide approve 0 by_id; "
    "update_state title; fork 0 replay",
    "catch_all async exit checkpointer; message mail+A+failing own; decide approve 0 by_id",
    "subagent sync sync checkpointer; message small+A own; message B own",
    "agent sync sync inbox; message A own; decide reject 0 by_id; remove_gates_and_roll_back work",
    "agent_with_middleware async sync checkpointer; message A own; "
    "remove_gates_and_roll_back reject",
    "batched_toolnode sync sync inbox; message A+B own; decide approve 0 by_id; message small own",
    "send sync sync inbox background keys; message room_X+room_small_X own; "
    "message late_room_Y+room_Y own; delete_thread; message room_Y own",
    "toolnode sync sync inbox background; stop PAY; message A+small+late_small own; "
    "decide approve 0 by_id; work; lift_stop 0; work",
    "agent sync sync inbox background; message A+late_A own; decide approve+approve 0 by_id; "
    "delete_thread; work",
]


def explored(seed, **options):
    trace, covered, error = runner.explore(seed, **options)
    if error:
        trace, error = runner.shrink(trace, error)
        raise AssertionError(runner.report(seed, trace, error)) from error
    return covered


def replayed(trace):
    _, covered, error = runner.replay(runner.parse(trace))
    if error:
        raise AssertionError(runner.report("none", runner.parse(trace), error)) from error
    return covered


def test_the_promises_hold_on_every_shape_under_every_action():
    covered = sum([*map(explored, BRIEF), *map(replayed, GUARDED)], Counter())

    expected = {*SHAPES, *MODES, *LEDGERS, *ACTIONS, "result"}
    expected |= {f"durability {each}" for each in DURABILITIES}
    expected |= {f"outage of {each}" for each in ("read", "write", "inbox")}
    expected |= {"succeeded", "failed", "unknown", "rejected", "responded", "refused", "cancelled"}
    expected |= {"expired", "notice", "repeat", "thread grant used", "inbox grant used"}
    expected |= {"key held", "held", "caught", "closing notice", "cancelled approval"}
    expected |= {"another try"}
    assert sorted(expected - covered.keys()) == []


def test_no_step_of_a_plan_runs_twice_out_of_order_or_after_a_failure():
    covered = sum(
        (explored(seed, setup_for=runner.setup_for_plans) for seed in range(6)), Counter()
    )

    expected = {f"step {each}" for each in ("succeeded", "failed", "unknown", "skipped", "told")}
    expected |= {f"plan {each}" for each in ("succeeded", "failed", "cancelled", "held")}
    assert sorted(expected - covered.keys()) == []


@pytest.mark.parametrize("ledger", ["checkpointer", "inbox"])
def test_plans_that_fail_or_die_half_way(ledger):
    replayed(
        f"toolnode sync sync {ledger} plans; message ok+failing+ok/rows:failing+ok+ok; "
        "decide approve 0 resume; decide skip 0 resume; fork 2 answer; message ok+dying+ok; "
        "decide approve 0 resume; carry_on; fork 1 replay"
    )


@pytest.mark.full
@pytest.mark.parametrize("chunk", range(10))
def test_the_promises_of_plans_hold_for_20_000_steps(chunk):
    for seed in range(100 + chunk, 600, 10):
        explored(seed, setup_for=runner.setup_for_plans)


@pytest.mark.parametrize("trace", TRACES)
def test_the_promises_hold_on_a_trace(trace):
    replayed(trace)


def test_a_broken_promise_is_shrunk_to_a_command_that_replays_it(monkeypatch):
    def nobody_is_asked_about_b(world):
        if any(each.args.get("order") == "B" for each in world.records.values()):
            yield "somebody was"

    monkeypatch.setattr(runner, "check_all", lambda w: check_all(w, [nobody_is_asked_about_b]))
    long = "agent async exit inbox; deploy; message A own; cancel; message once+B/A own; carry_on"

    trace, _, error = runner.replay(runner.parse(long))
    report = runner.report(7, *runner.shrink(trace, error))

    assert report.startswith("Seed 7: Broken: nobody_is_asked_about_b")
    assert report.endswith("-m state_machine 'toolnode sync sync checkpointer; message B own'")


@pytest.mark.full
@pytest.mark.parametrize("chunk", range(CHUNKS))
def test_the_promises_hold_for_100_000_steps(chunk):
    steps, seed = 0, len(BRIEF) + chunk
    while steps < STEPS / CHUNKS:
        steps += explored(seed)["steps"]
        seed += CHUNKS

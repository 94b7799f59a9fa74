"""What must hold after every step. Each check yields what is wrong.

The shop's log and the answers that were sent are the truth. The ledger, and what the model was
told, are held against them.
"""

import re
from collections import Counter

from langgraph_approvals import pending

from .script import marker, message_of, order_of, raises, request_of, turn_of
from .shop import AUTOMATIC, LIMIT
from .world import Broken, is_in_doubt

INVARIANTS = []
_REQUEST = "Its request is "
_KEY_HELD = "another request for the same thing"
_STARTED = ("running", "succeeded", "failed", "unknown")


def invariant(check):
    INVARIANTS.append(check)
    return check


def check_all(world, checks=INVARIANTS):
    for check in checks:
        for problem in check(world):
            raise Broken(check.__name__, problem)
    world.script.prompts.clear()


def sent(world, request_id, *types):
    return [
        each.decision
        for each in world.answers
        if each.request.id == request_id and each.decision["type"] in types
    ]


def is_granted(request):
    return any(event.data.get("grant") for event in request.events[-2:] if event.type == "decided")


def is_refused_for_its_key(request):
    return request.status == "refused" and _KEY_HELD in request.events[-1].data.get("message", "")


@invariant
def checked_first(world):
    for request in world.shop.asked_against_the_rules:
        yield f"a reviewer was asked about {request.args}, which the rules refuse"
    for request in world.records.values():
        if request.args["amount"] > LIMIT and request.status != "refused":
            yield f"{request.args} is {request.status}"
    for effect in world.shop.effects:
        if not effect.rules_allowed_it:
            yield f"{effect.marker} ran while the rules refused it, or were down"


@invariant
def bound(world):
    for effect in world.shop.effects:
        request = world.records.get(effect.request_id)
        if effect.amount <= AUTOMATIC and not (request and request.mode == "review"):
            continue
        if world.grant_of(effect):
            continue  # `grants` has those
        granted = [
            (
                {"marker": world.marker(each.request), **each.request.details},
                each.decision.get("edited_action", {}).get("args", each.request.args),
            )
            for each in world.answers
            if each.request.id == effect.request_id and each.decision["type"] in ("approve", "edit")
        ]
        details = {"marker": effect.marker, "price": effect.price}
        if effect.tool == "ship":
            details = {"marker": world.marker(request)}
        elif request and (
            _took_over(world, effect.marker, request) or _retried(world, effect.marker, request)
        ):
            details["marker"] = world.marker(request)
        if (details, {"order": effect.order, "amount": effect.amount}) not in granted:
            yield f"{effect} ran, and its reviewers approved {granted}"


@invariant
def at_most_once(world):
    _note_retries_taken_over(world)
    for field in ("marker", "request_id"):
        counts = Counter(_counted_as(world, effect, field) for effect in world.shop.effects)
        yield from (f"{key} ran {count} times" for key, count in counts.items() if count > 1)


def _counted_as(world, effect, field):
    own = getattr(effect, field)
    return world.taken_over.get(effect.request_id, own) if field == "marker" else own


def _took_over(world, first, request):
    """Whether a call that never started may be given the request of an equal one later in its turn.

    To the gate the later one was a retry, so a rerun of the first gets its request or its result.
    A model that has that result, and calls once more, is asking for a second effect.
    """
    retry = world.marker(request)
    if not retry or (turn_of(first), order_of(first)) != (turn_of(retry), order_of(retry)):
        return False
    has_run = any(e.marker == first and e.request_id != request.id for e in world.shop.effects)
    return first < retry and not has_run and world.did("fork", "update", "outage", "error")


def _retried(world, retry, request):
    """Whether a call was given the request that an equal, earlier one has on another branch."""
    first = world.marker(request)
    if not first or (turn_of(first), order_of(first)) != (turn_of(retry), order_of(retry)):
        return False
    return first < retry and not world.shop.ran(first) and world.did("fork")


def _note_retries_taken_over(world):
    for said, result in _results(world):
        request = world.records.get(request_of(result))
        if request and request.mode == "outcome":
            request = world.records[request.replaces]
        order = request and request.args["order"]
        is_called = order and any(call["args"].get("order") == order for call in said.tool_calls)
        if is_called and _took_over(world, marker(said, order), request):
            world.taken_over.setdefault(request.id, marker(said, order))


@invariant
def a_real_repeat_is_not_held_up(world):
    was_rerun = world.did("fork", "update", "outage", "error", "race", "rename")
    for request in world.records.values():
        if is_in_doubt(request) and not was_rerun:
            yield f"a person is asked whether {request.args} is a repeat, and nothing was rerun"


@invariant
def closed_on_failure(world):
    """`World.call` lets only the promised kinds of error pass. Here: no effect without a claim."""
    for effect in world.shop.effects:
        request = world.records.get(effect.request_id)
        if request is None or request.status not in _STARTED:
            yield f"{effect.marker} ran, and the ledger says {request and request.status}"


@invariant
def on_the_record(world):
    effects = {effect.request_id: effect for effect in world.shop.effects}
    for request in world.records.values():
        name, effect = world.marker(request) or request.args, effects.get(request.id)
        if request.status in ("succeeded", "failed") and not effect:
            yield f"{name} never ran, and the ledger says {request.status}"
        if request.status == "succeeded" and raises(effect.order):
            yield f"{name} raised, and the ledger says that it succeeded"
        if request.status == "failed" and not raises(effect.order):
            yield f"{name} succeeded, and the ledger says that it failed"
        for event in request.events:
            is_by_a_person = event.type == "decided" and not event.data.get("automatic")
            if is_by_a_person and not sent(world, request.id, event.data["decision"]["type"]):
                yield f"nobody sent {event.data['decision']} for {name}"
    for old in world.previous.values():
        new = world.records.get(old.id)
        if new is None or new.events[: len(old.events)] != old.events:
            yield f"the record of {world.marker(old) or old.args} lost events"


@invariant
def no_message_is_dropped(world):
    if lost := world.accepted - {each.id for each in world.messages()}:
        yield f"the thread no longer holds {sorted(lost)}"


@invariant
def no_decision_is_dropped(world):
    for answer in world.answers:
        if not answer.acknowledged:
            continue
        request = world.records[answer.request.id]
        heard = [e.data["decision"]["type"] for e in request.events if e.type == "decided"]
        was_turned_down = answer.decision["type"] == "edit" and request.problem
        # A batch's question can change under its answer, and then says so.
        was_turned_down = was_turned_down or any(
            "that answer decided nothing" in (each.problem or "") for each in pending(world.state)
        )
        if request.status == "pending" and not (
            answer.decision["type"] in heard or was_turned_down
        ):
            yield f"{answer.decision} for {world.marker(request)} was taken, and left no trace"


@invariant
def endings_have_true_reasons(world):
    for request in world.records.values():
        if world.status_since[request.id] != world.step:
            continue
        name = world.marker(request) or request.args
        if request.status == "cancelled" and not _had_cause_to_cancel(world, request):
            yield f"{name} was cancelled for no cause: {request.events[-1].data}"
        refusals = [each for each in world.shop.refused if order_of(each) == request.args["order"]]
        if request.status == "refused" and not (refusals or is_refused_for_its_key(request)):
            yield f"{name} was refused, and no rule refused it"
        has_slept = world.did("sleep", since=world.first_seen[request.id])
        if request.status == "expired" and not (request.background and has_slept):
            yield f"{name} expired before its time"
        if request.status == "unknown" and not _was_cut_off(world, request):
            yield f"the outcome of {name} is unknown, and nothing went wrong"


def _was_cut_off(world, request):
    # An error in one task makes LangGraph cancel the other tasks of its step.
    since = world.first_seen[request.id]
    if request.args["order"].endswith("dying") or world.did("outage", "error", since=since):
        return True
    # A worker keeps such an error to itself.
    message = (world.marker(request) or "").partition(":")[0]
    return any(
        effect.request_id != request.id
        and raises(effect.order)
        and message in ("", effect.marker.partition(":")[0])
        for effect in world.shop.effects
    )


def _had_cause_to_cancel(world, request):
    asked = world.first_seen[request.id]
    [ended] = [event.data for event in request.events if event.type == "cancelled"]
    if ended.get("replaced_by"):
        return request.details["price"] != world.shop.price
    if request.mode == "outcome" and world.records[request.replaces].status != "unknown":
        return True  # the outcome arrived after all
    if request.mode == "outcome" and world.did("notice", since=asked):
        # A notice closes a turn that an error has ended. The effect still needs a person's word.
        return any(each.request.id == request.replaces for each in world.inbox.attention())
    if ended.get("withdrawn"):
        return world.did("withdrawal", since=world.step)
    if request.id in world.deleted:
        return True
    if request.background:
        return False
    # A fork that only pauses may store no checkpoint, and leave the thread's head where it was.
    if world.did("cancel", since=asked + 1) or world.did("fork", since=asked):
        return True
    if world.did("update that ends the turn", since=asked + 1):
        return True
    if world.shape.is_nested and _was_left_by_a_restart(world, request):
        return True
    is_by_renamed_task = not world.shape.has_state and world.did("rename", since=asked, until=asked)
    if is_by_renamed_task and world.did("fork", until=asked):
        return True  # after a fork it can look like a new one, and the rollback withdraws that
    if world.did("outage", since=asked, until=asked):
        return True  # the run that asked could not store its pause, so there is nothing to resume
    if world.ledger == "inbox" and _was_approved_in_time(world, request):
        return False
    turn = turn_of(world.marker(request) or "t0")
    return world.did("message", since=max(asked, world.script.turns[turn].began + 1))


def _was_left_by_a_restart(world, request):
    """An update restarts a subgraph, which may now stop at a call that it had got past."""
    own = world.marker(request) or ""
    return world.did("update", since=world.first_seen[request.id]) and any(
        world.first_seen[each.id] > world.first_seen[request.id]
        and (other := world.marker(each))
        and turn_of(other) == turn_of(own or other)
        and message_of(other) < message_of(own)
        for each in world.records.values()
    )


def _was_approved_in_time(world, request):
    before = world.previous.get(request.id)
    if is_granted(request):
        return False  # as where `when` is false, it is part of its run, and no worker owes it
    if any(event.type == "held" for event in request.events):
        return False  # the customer is not kept waiting until an emergency stop is lifted
    if world.did("no gates", since=world.step):
        return False  # nothing may run without its gate
    was_reopened = request.events[-2].type == "reopened"
    # A batch is carried out whole, or not at all.
    is_held = world.shape.is_batched and any(
        each.status == "pending"
        or {"reopened", "held"} & {e.type for e in world.records[each.id].events}
        or world.records[each.id].events[-1].data.get("replaced_by")
        for each in world.previous.values()
    )
    is_held |= world.shape.is_batched and any(
        each.mode == "outcome" and each.id not in world.previous for each in world.records.values()
    )
    return before and before.status == "approved" and not was_reopened and not is_held


@invariant
def providers_accept_every_history(world):
    """Each call is answered once, straight after its message."""
    for prompt in world.script.prompts:
        owed = []
        for each in [*prompt, None]:
            if each is not None and each.type == "tool":
                if each.tool_call_id not in owed:
                    yield f"a stray result in {_outline(prompt)}"
                owed.remove(each.tool_call_id)
            elif owed:
                yield f"no result for {owed} in {_outline(prompt)}"
            else:
                owed = [call["id"] for call in getattr(each, "tool_calls", ())]


def _outline(messages):
    return [f"{each.type} {each.text[:24]}" for each in messages]


@invariant
def the_model_is_told_the_truth(world):
    for said, result in _results(world):
        yield from _untruths(world, said, result)


def _results(world):
    for messages in [*world.script.prompts, world.messages()]:
        yield from results_in(messages)


def results_in(messages):
    """Each result, with the model's message that it follows."""
    said = None
    for each in messages:
        if each.type == "ai":
            said = each
        elif each.type == "tool" and said:
            yield said, each


def _untruths(world, said, result):
    # Judged once: what was true when it was written may not be after a fork.
    if (key := (said.text, result.tool_call_id, result.text)) in world.judged:
        return
    world.judged.add(key)
    calls = [call for call in said.tool_calls if call["id"] == result.tool_call_id]
    if calls and all("order" in call["args"] for call in calls):
        markers = [marker(said, call["args"]["order"]) for call in calls]
        markers += [
            world.marker(world.records[retry])
            for retry, first in world.taken_over.items()
            if first in markers
        ]
        markers += _repeated(world, markers, result)
        markers += _same_call_on_another_branch(world, markers, result)
        if not any(_is_true(world, each, result.text) for each in markers):
            yield f"about {' or '.join(markers)}: {result.text!r}"


def _repeated(world, markers, result):
    """A repeat is told what became of the call that it repeats."""
    request = world.records.get(request_of(result))
    first = request and request.background and world.marker(world.first_of(request))
    is_equal = first and order_of(first) in map(order_of, markers)
    return [first] if is_equal and first not in markers and _REQUEST not in result.text else []


def _same_call_on_another_branch(world, markers, result):
    """A call that ended unrun here, and is tried again, gets what a fork has made of it since."""
    request = world.records.get(request_of(result))
    first = request and world.marker(request)
    if not first or not any(event.type == "replayed" for event in request.events):
        return []
    is_retry = any(
        (turn_of(each), order_of(each)) == (turn_of(first), order_of(first)) and first < each
        for each in markers
    )
    has_ended_unrun = first in world.shop.refused or any(
        each.status == "cancelled" and world.marker(each) == first
        for each in world.records.values()
    )
    return [first] if is_retry and has_ended_unrun and world.did("fork") else []


def _ran_under_other_input(world, call):
    """Code is handed the model's message, so after a fork that asks the model again, the gate
    cannot tell that a call is the same. Each branch hears what became of its own request."""
    has_ended_unrun = call in world.shop.refused or any(
        each.status == "cancelled" and world.marker(each) == call for each in world.records.values()
    )
    was_said_again = world.script.times_said[call.partition(":")[0]] > 1
    return world.shape.calls_by_code and has_ended_unrun and was_said_again and world.did("fork")


def _is_its_request(world, call, request, is_repeat):
    """What else a receipt says is judged when it is written, in `background`."""
    if is_repeat and request.args["order"] == order_of(call):
        world.seen["repeat"] += 1
        world.repeats.setdefault(call, (request.id, world.step))
        return True
    return world.marker(request) == call


def _is_true(world, call, text):
    ran, turn = world.shop.ran(call), turn_of(call)
    requests = [each for each in world.records.values() if world.marker(each)]
    if order_of(call) == "mail" and "did not run" in text:
        # With no gate to tell, a call that the model has made anew is another call.
        is_made_anew = world.script.times_said[message_of(call)] > 1
        # Only a deploy without the gates runs a call that a batch holds, and no record says so.
        ran_on_other_branch = world.shape.is_batched and world.did("no gates") and world.did("fork")
        return not ran or is_made_anew or ran_on_other_branch
    if "had already started the same call" in text:
        started = [each for each in requests if any(e.type == "started" for e in each.events)]
        return any(each.args["order"] == order_of(call) for each in started)
    if found := re.search(rf"{_REQUEST}(\w+)", text):
        return _is_its_request(world, call, world.records[found[1]], "repeats" in text)
    if found := re.match(r"did (\S+)", text):
        world.seen["result"] += 1
        return (found[1] == call and ran) or _retries_a_caught_call(world, call, found[1])
    # An effect that was taken over belongs to the earlier call, and this one is another.
    if any(e.marker == call and e.request_id in world.taken_over for e in world.shop.effects):
        own = [e for e in world.shop.effects if _counted_as(world, e, "marker") == call]
        ran = bool(own) if "did not run" in text else ran
    if found := re.search(r"answer to (\w+)", text):
        request = world.records[found[1]]
        about = world.marker(
            world.records[request.replaces] if request.mode == "outcome" else request
        )
        return about in (call, None) or _retries_an_unanswered_call(world, call, about)
    if "a reviewer rejected it" in text:
        # A rejection also holds for the same call until the customer writes again. In the
        # background, that is counted from its notice.
        opening = world.script.turns[turn].opening
        return not ran and any(
            each.background or world.script.turns[turn_of(about)].opening == opening
            for each in requests
            if each.status == "rejected" and order_of(about := world.marker(each)) == order_of(call)
        )
    if re.search("against the rules|the request was cancelled", text):
        ran = ran and not _ran_under_other_input(world, call)
    if "against the rules" in text:
        return not ran and call in world.shop.refused
    if _KEY_HELD in text:
        # After a fork, code that is handed another message makes another call.
        if world.shape.calls_by_code and world.did("fork"):
            ran = ran and world.script.times_said[message_of(call)] == 1
        return not ran and any(
            is_refused_for_its_key(each) and each.args["order"] == order_of(call)
            for each in world.records.values()
        )
    if found := re.match(r"caught (\w+)", text):
        return _may_be_caught(world, call, found[1])
    if "did not run" in text and "cancelled" in text:
        began = world.script.turns[turn].began
        return not ran and world.did("message", "notice", "cancel", "fork", "outage", since=began)
    if re.search("did not run|had no effect|did not take effect", text):
        return not ran
    if re.search("failed, and may have had an effect|did take effect|has already run", text):
        return ran
    if "was approved, and has run" in text:
        return ran and not raises(order_of(call))
    if "nobody knows whether" in text:
        return any(
            each.status == "unknown" and each.args["order"] == order_of(call)
            for each in world.records.values()
        )
    if "_v2 is not a valid tool" in text:  # the model used the name of a deploy that was taken back
        return not ran
    if "is not a valid tool" in text:  # LangGraph's, after a rename: fine if nobody was asked yet
        return not ran and all(world.marker(each) != call for each in requests)
    if "may or may not have run" in text:
        # Never false, but too little where the ledger knows better. It cannot tell which call is
        # meant if code left the id out, or if the model said it anew and no gate has seen that.
        if order_of(call) == "mail":
            return not (ran and _keeps_results(world, call))
        # A refused request has no marker of its own, and may be an earlier message's.
        is_first_message = message_of(call).endswith(".s0")
        certain = [each for each in requests if each.status != "refused" or is_first_message]
        is_known = ran or any(world.marker(each) == call for each in certain)
        said_once = world.script.times_said[call.partition(":")[0]] == 1
        return not (is_known and world.shape.passes_call_ids and said_once)
    return False


def _retries_a_caught_call(world, call, first):
    """On a fork, an outage stopped the first call. An equal one gets what that had done before."""
    is_equal = (turn_of(call), order_of(call)) == (turn_of(first), order_of(first))
    was_caught = world.shape.catches_errors and world.did("outage") and world.did("fork")
    return is_equal and first < call and was_caught and world.shop.ran(first)


def _retries_an_unanswered_call(world, call, first):
    """Closing a turn cannot hand the model the answer to a call that code has made without its id.
    If an update sets that turn going again, an equal call gets the answer."""
    is_equal = (turn_of(call), order_of(call)) == (turn_of(first), order_of(first))
    began = world.script.turns[turn_of(call)].began
    was_set_going = world.did("cancel", since=began) and world.did("update", "fork", since=began)
    return is_equal and first < call and was_set_going and not world.shape.passes_call_ids


def _may_be_caught(world, call, kind):
    """A catch-all gets errors, and never a pause."""
    world.seen["caught"] += 1
    if kind == "Declined":
        return world.shop.ran(call) and raises(order_of(call))
    # The node caught this call's error before it paused. To a worker's run, the call is a new one.
    if kind == "NotRecognised":
        return world.did("outage", "rules down") and not world.shop.ran(call)
    return kind in ("ApprovalError", "InboxUnavailable") and world.did("outage", "rules down")


def _keeps_results(world, call):
    """Whether a turn that is closed has the result of an ungated call that had finished."""
    began = world.script.turns[turn_of(call)].began
    if world.inbox and world.did("no gates", "rename", since=began):
        return False  # a worker's run that does not come back to its call stores nothing
    return not world.did("outage", "rules down", "fork from the past", since=began)

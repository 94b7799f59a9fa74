"""What must hold for calls that wait in the background. Each check yields what is wrong."""

import re
from collections import Counter

from .invariants import invariant, is_refused_for_its_key, sent
from .script import CALLS, raises

_UNFINISHED = ("pending", "approved", "running")


@invariant
def a_withdrawn_request_never_runs(world):
    for request_id in world.withdrawn:
        for effect in world.effects_of(world.records[request_id]):
            yield f"{effect.marker} ran, and its request was withdrawn"


@invariant
def a_repeat_makes_no_second_request(world):
    waiting = Counter(
        (each.args["order"], world.first_of(each).details.get("price"))
        for each in world.records.values()
        if each.background and each.status in _UNFINISHED and each.id not in world.deleted
    )
    yield from (f"{count} requests for {order}" for order, count in waiting.items() if count > 1)
    for call, (request_id, said_in) in world.repeats.items():
        if _is_another_question(world, call, request_id, said_in):
            continue
        first = world.effects_of(world.records[request_id])
        if first and first[0].marker != call and world.shop.ran(call):
            yield f"{call} was taken for a repeat of {first[0].marker}, and both ran"


def _is_another_question(world, call, request_id, said_in):
    """The call was made again, and a person was rightly asked: after a fork at another price, or
    after the first had run, in a turn that an outage had lost."""
    first = world.records[request_id]
    own = [each for each in world.records.values() if world.marker(each) == call]
    prices = {world.first_of(each).details.get("price") for each in [first, *own]}
    if world.did("fork") and len(prices) > 1:
        return True
    ran = world.effects_of(first)
    was_asked_later = ran and own and all(world.first_seen[e.id] > ran[0].step for e in own)
    return was_asked_later and world.did("outage", since=said_in)


@invariant
def a_receipt_is_true(world):
    for result in world.stores.saver.results:
        if not (found := re.search(r"Its request is (\w+)", result.text)):
            continue
        if (request := world.records.get(found[1])) is None:
            yield f"the inbox has no request for {result.text!r}"
            continue
        ran = world.effects_of(request)
        has_started = any(e.type == "started" for r in world.requests_of(request) for e in r.events)
        if "has not run" in result.text and any(each.step < world.step for each in ran):
            yield f"{ran[0].marker} has run: {result.text!r}"
        if "has been started" in result.text and not has_started:
            yield f"{world.marker(request)} has not started: {result.text!r}"


@invariant
def one_true_notice(world):
    """A notice is judged again at each step, since an outcome is final."""
    for request_id, notices in world.notices.items():
        request = world.records[request_id]
        if len(notices) > 1 and not _told_another_branch(world, notices):
            yield f"the thread got {len(notices)} notices about {world.marker(request)}"
        if not _is_true(world, request, notices[0].text):
            yield f"about {world.marker(request)}: {notices[0].text!r}"


def _told_another_branch(world, notices):
    """A crash kept a notice off the record, and a fork has left it behind."""
    copies = sum(each.id == notices[0].id for each in world.messages())
    return copies <= 1 and len(notices) == 2 and world.did("outage") and world.did("fork")


def _is_true(world, request, text):
    ran, ids = world.effects_of(request), [each.id for each in world.requests_of(request)]
    order = request.args["order"]

    def was_sent(kind):
        return any(sent(world, each, kind) for each in ids)

    if request.id not in text or world.records[ids[-1]].status in _UNFINISHED:
        return False
    if "was approved, and has run" in text:
        if not ran or raises(order) or f"did {ran[0].marker}" not in text:
            return False
        if ran[0].amount == CALLS[order][1]:
            return "edited" not in text
        return bool(re.search(f"edited this call.* {ran[0].amount}", text))
    if found := re.search(r"answer to (\w+)", text):
        is_about_outcome = world.records[found[1]].mode == "outcome"
        is_fitting = bool(ran) == is_about_outcome == ("did not run" not in text)
        return found[1] in ids and is_fitting
    cases = {
        "failed, and may have had an effect": ran and raises(order),
        "did take effect": ran,
        "did not take effect|had no effect": not ran,
        "a reviewer rejected it": not ran and was_sent("reject"),
        "was withdrawn": not ran and world.did("withdrawal", since=world.first_seen[request.id]),
        "request expired": not ran and world.did("sleep", since=world.first_seen[request.id]),
        "another request for the same thing": not ran and is_refused_for_its_key(request),
        "against the rules": not ran and world.marker(request) in world.shop.refused,
    }
    return any(holds for words, holds in cases.items() if re.search(words, text))


def every_outcome_is_told(world):
    for request in world.untold():
        yield f"{world.marker(request)} is {request.status}, and has had no notice"


def every_reply_is_reported(world):
    if not world.did("fork", "update", "outage", "error", "cancel"):
        for request in map(world.records.get, world.notices):
            if world.reported.isdisjoint(each.id for each in world.requests_of(request)):
                yield f"`on_resumed` never heard of {world.marker(request)}"


IN_THE_END = [every_outcome_is_told, every_reply_is_reported]

"""The grants that were given, and what must hold for them. Each check yields what is wrong.

Each grant has an author of its own, whose name an effect is handed. So the shop's log says what ran
under it, and that is held against the terms by this file's own arithmetic.
"""

from collections import defaultdict
from dataclasses import dataclass

from .invariants import invariant
from .script import CALLS, order_of


@dataclass(frozen=True)
class Terms:
    largest: int | None = None
    calls: int | None = None
    total: int | None = None
    is_daily: bool = False
    expires: bool = False

    def fields(self, day):
        fields = {
            "where": self.largest and {"amount": {"max": self.largest}},
            "max_calls": self.calls,
            "max_total": self.total and {"amount": self.total},
            "per": self.is_daily and day,
            "expires_after": self.expires and day,
        }
        return {name: value for name, value in fields.items() if value}


TERMS = {
    "any": Terms(),
    "cheap": Terms(largest=500, calls=9),
    "one": Terms(calls=1),
    "two": Terms(calls=2),
    "total": Terms(total=1100),
    "daily": Terms(calls=1, is_daily=True),
    "brief": Terms(expires=True),
}


@dataclass
class Given:
    """A grant that was sent, whether or not that was acknowledged.

    Attributes:
        request_id: For a thread's grant, the request whose approval it came with.
        id: What revokes it, once that is known.
        since: The step at which it was sent, or for a thread's, at which its approval was stored.
        revoked: The step at which its revocation was acknowledged.
        listed: The step of its latest listing, and what that said.
    """

    by: str
    tool: str
    terms: Terms
    request_id: str | None
    since: int | None
    id: str | None = None
    revoked: int | None = None
    listed: tuple = (None, None)

    @property
    def is_for_thread(self):
        return self.request_id is not None


def add(world, tool, terms, request_id=None):
    by, since = f"author{len(world.grants)}", None if request_id else world.step
    world.grants[by] = Given(by, tool.removesuffix("_v2"), TERMS[terms], request_id, since)
    return world.grants[by]


def standing(world):
    return [each for each in world.grants.values() if each.id and not each.revoked]


def _approved_by(world, given):
    return [
        request
        for request in world.records.values()
        if any(event.type == "decided" and event.by == given.by for event in request.events)
    ]


def _effects(world, given):
    return [effect for effect in world.shop.effects if world.grant_of(effect) is given]


@invariant
def a_granted_effect_fits_a_live_grant(world):
    for given in world.grants.values():
        if not given.since and given.request_id in [r.id for r in _approved_by(world, given)]:
            given.since, given.id = world.step, given.request_id
        for effect in _effects(world, given):
            if effect.step == world.step:
                world.seen[f"{'thread' if given.is_for_thread else 'inbox'} grant used"] += 1
                yield from (f"{effect} ran, and {why}" for why in _misfits(world, given, effect))


def _misfits(world, given, effect):
    request, asked = world.records[effect.request_id], world.first_seen[effect.request_id]
    if not given.since:
        yield "the approval that came with its grant was never taken"
    if effect.tool != given.tool or effect.amount > (given.terms.largest or effect.amount):
        yield f"its grant is {given}"
    if effect.amount != CALLS[order_of(effect.marker)][1]:
        yield "the model asked for another amount"
    if effect.price != request.details["price"]:
        yield "the price has changed since it was approved"
    if not given.is_for_thread and asked < given.since:
        yield "it was waiting before the inbox's grant was given"
    if given.terms.expires and world.did("sleep", since=given.since, until=asked):
        yield "its grant had expired"


@invariant
def nothing_starts_after_a_revocation(world):
    for given in world.grants.values():
        for effect in _effects(world, given):
            if given.revoked and effect.step > given.revoked:
                yield f"{effect.marker} ran under {given}"


@invariant
def no_budget_is_passed(world):
    for given in world.grants.values():
        terms, windows = given.terms, defaultdict(list)
        for effect in _effects(world, given):
            steps = world.first_seen[effect.request_id], effect.step
            days = {_day(world, step) if terms.is_daily else 0 for step in steps}
            if len(days) == 1:  # or else it may have been paid for on either
                windows[days.pop()].append(effect.amount)
        for amounts in windows.values():
            is_too_many = terms.calls and len(amounts) > terms.calls
            if is_too_many or (terms.total and sum(amounts) > terms.total):
                yield f"{amounts} ran under {given}"


def _day(world, step):
    return sum(each < step for each in world.happened.get("sleep", ()))


@invariant
def each_call_is_charged_once(world):
    for given in world.grants.values():
        step, listed = given.listed
        if step != world.step or given.terms.is_daily:
            continue
        if given.revoked:
            yield f"{given} is still listed"
        least = [effect.amount for effect in _effects(world, given)]
        most = [r.args["amount"] for r in _approved_by(world, given) if r.id != given.request_id]
        # A thread's budget is spent just before the approval is stored, and may stay spent.
        if given.is_for_thread and world.did("outage", "error", "race", since=given.since):
            most = [CALLS[order_of(each)][1] for each in world.shop.described]
        total = listed.totals.get("amount", sum(least))
        if not (len(least) <= listed.calls <= len(most) and sum(least) <= total <= sum(most)):
            yield f"{given} has run {least}, and may have been charged for {most}"

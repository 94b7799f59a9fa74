"""What a person's word adds to a call's events."""

import unicodedata
from collections.abc import Collection
from datetime import datetime
from typing import Any

from .decisions import Decision, wire
from .edits import BadEdit, edited_args
from .errors import AlreadyDecided, ApprovalError, NotAllowed, RequestExpired, invalid
from .policy import Policy, role_names
from .state import CallState, Event, RequestState, event
from .text import clipped, visible
from .values import same

_PAST = {"approve": "approved", "edit": "edited", "reject": "rejected", "respond": "answered"}


def person(name: str | None) -> str:
    """A name as it is compared: "Ana" and " ana" are one person."""
    return unicodedata.normalize("NFKC", name or "").strip().casefold()


def is_overdue(request: RequestState, now: datetime) -> bool:
    deadline = request.expires_at
    return request.status == "pending" and deadline is not None and now > deadline


def deciding_roles(request: RequestState, now: datetime) -> frozenset[str]:
    """The roles of which any one may decide now. None at all means that anybody may."""
    policy = request.policy
    if policy is None or not policy.roles:
        return frozenset()
    due = request.escalates_at
    escalated = request.escalated or (due is not None and now >= due)
    return frozenset((*policy.roles, *(policy.escalate_to if escalated else ())))


def edit_stands(request: RequestState, policy: Policy | None) -> bool:
    """Whether the editor's word is enough, where `policy` is that of the edited arguments."""
    before = request.policy
    if any(each and each.quorum > 1 for each in (before, policy)):
        return False
    if policy is None or policy == before or not policy.roles:
        return True
    return not set(policy.roles).isdisjoint((request.decided or {}).get("roles", ()))


def recorded(request: RequestState, decision: Decision) -> dict[str, Any]:
    """A decision as the ledger keeps it. Raises ValidationError or BadEdit where it cannot fit."""
    allowed = request.asked["allowed_decisions"]
    if decision.type not in allowed:
        raise invalid([(("type",), f"This request allows only: {', '.join(allowed)}")])
    kept = wire(decision)
    if decision.type == "edit":
        args = edited_args(request.asked, kept["edited_action"])
        kept["edited_action"] = {"name": request.name, "args": args}
    return kept


def vote(
    call: CallState,
    request: RequestState,
    decision: Decision,
    *,
    by: str | None,
    roles: Collection[str] = (),
    now: datetime,
) -> list[Event]:
    """The events that a decision adds: none if it repeats one that is on record.

    Raises:
        AlreadyDecided, RequestExpired, NotAllowed: The decision does not count.
        ValidationError: The request does not allow this kind of decision.
        BadEdit: An edit changes what it may not.
    """
    if request.status == "expired" or is_overdue(request, now):
        raise RequestExpired(
            f"Request {request.id} expired at {request.asked['expires_at']}, and the effect did "
            "not run. The agent has to ask again."
        )
    if request.status != "pending":
        if repeats(request, decision):
            return []
        raise already_decided(call, request)
    roles = role_names(roles)
    _authorize(request, decision, by, roles, now)
    fields = {"decision": recorded(request, decision), "by": by, "roles": list(roles) or None}
    if decision.type == "approve":
        if any(person(earlier.get("by")) == person(by) for earlier in request.votes):
            return []
        if (policy := request.policy) and len(request.votes) + 1 < policy.quorum:
            return [event("voted", request.id, now, **fields)]
    events = [event("decided", request.id, now, **fields)]
    if request.mode == "outcome" and (effect := call.effect):
        happened = decision.type == "respond"
        note = fields["decision"].get("message")  # type: ignore[union-attr]
        events.append(event("settled", effect.id, now, happened=happened, by=by, note=note))
    return events


def repeats(request: RequestState, decision: Decision) -> bool:
    """Whether this is the decision that settled the request, from whomever."""
    try:
        return request.decided is not None and same(recorded(request, decision), request.decision)
    except (BadEdit, ValueError):
        return False


def already_decided(call: CallState, request: RequestState) -> AlreadyDecided:
    by = request.decided.get("by") if request.decided else None
    kind = request.decision.get("type")
    if request.decided and kind:
        who = "automatically" if request.decided.get("automatic") else f"by {by or 'a reviewer'}"
        what = f"was already {_PAST[kind]} {visible(who)} at {request.decided['at']}"
    else:
        what = f"takes no decision: its status is {request.status}"
    newer = call.requests[-1]
    after = f" Request {newer.id} replaces it." if newer is not request else ""
    return AlreadyDecided(
        f"Request {request.id} {what}. This decision changed nothing.{after}",
        request.status,
        by,
        kind,
    )


def _authorize(
    request: RequestState, decision: Decision, by: str | None, roles: Collection[str], now: datetime
) -> None:
    requester = request.asked.get("requested_by")
    approves = decision.type in ("approve", "edit")
    if not person(by) and (request.policy or (requester and approves)):
        raise NotAllowed(f"Request {request.id} needs to know who decides. Pass by=<name>.")
    if approves and requester and person(by) == person(requester):
        raise NotAllowed(
            f"{visible(requester)} asked for request {request.id} and cannot approve it. "
            "Another reviewer has to."
        )
    require_role(request, roles, now)


def require_role(request: RequestState, roles: Collection[str], now: datetime) -> None:
    needed = deciding_roles(request, now)
    if needed and needed.isdisjoint(roles):
        # Quoted, so that a wrong case or two roles typed as one can be seen.
        held = clipped(", ".join(f'"{role}"' for role in sorted(map(str, roles))), 200) or "none"
        raise NotAllowed(
            f"Request {request.id} needs a reviewer with one of these roles: "
            f"{visible(', '.join(sorted(needed)))}. Your roles: {visible(held)}."
        )


def settle(
    call: CallState, *, happened: bool, by: str, note: str | None, now: datetime
) -> list[Event]:
    """A person's word on an effect that is in doubt, and about which no request is waiting."""
    effect = call.effect
    if effect is None or not effect.is_in_doubt:
        raise ApprovalError(
            "Only a failed or unknown effect, or one that was cancelled after it started, can be "
            f"settled, and this one is {call.current.status}."
        )
    if effect.settled is None:
        return [event("settled", effect.id, now, happened=happened, by=by, note=note)]
    if effect.settled["happened"] == happened:
        return []
    earlier = effect.settled.get("by")
    word = "happened" if effect.settled["happened"] else "did not happen"
    raise AlreadyDecided(
        f"{visible(earlier or 'A reviewer')} already said that the effect of request {effect.id} "
        f"{word}. This changed nothing.",
        effect.status,
        earlier,
        "settle",
    )


def cancel(call: CallState, reason: str, now: datetime) -> list[Event]:
    """Cancel the call's open request, if it has one, or an effect that waits on an interrupt."""
    request = call.current
    if request.is_open or request.waiting_inside:
        return [event("cancelled", request.id, now, reason=reason)]
    return []

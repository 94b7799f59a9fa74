"""The ledger's events, and the state that a call's events add up to.

A call has one stream of events and one or more requests, each replacing the one before. Every
event is a JSON object with `v`, `type`, `request_id` and `at`. Fields that are `None` are left
out. The types, with their other fields:

requested  mode, name, thread_id, tool_call_id, position, message_key, checkpoint_id, args,
           parsed_args, defaulted, description, details, pins, allowed_decisions, editable,
           args_schema, data_schema, expires_at, policy, key, requested_by, replaces, problem,
           edit_of. Unless `refused` follows at once, the call has passed its first check.
refused    stage (`before` or `after` the wait), message
voted      decision, by, roles: an approval that does not yet make the quorum
decided    decision, by, roles: the decision that settles the request; or automatic
reopened   problem, by: the decision could not be applied, and the request waits again
escalated, expired
cancelled  reason, replaced_by
checked    the last check passed; after an edit also args, parsed_args, defaulted, key
held       an emergency stop kept the effect from starting
started    claim: the effect is about to run, under this nonce
released   the approval of a `request_approval` was handed to its node
paused     claim, nested, ns: the effect itself is waiting on an interrupt
succeeded  claim, result (serialized; missing where that failed), summary, raised
failed     claim, error, and result where the tool returned an error message
unknown    claim: the claim died, and nobody knows whether the effect happened
settled    happened, by, note: a person's word on an effect that is in doubt
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeAlias

from .errors import ApprovalError
from .policy import Policy, policy_from_json

FORMAT = 1

Event: TypeAlias = dict[str, Any]
Mode: TypeAlias = Literal["review", "automatic", "once", "outcome", "node"]
"""Why a request exists: to ask; `when` was false; `run_once`; to settle an unknown outcome;
`request_approval`."""

STATUSES = (
    "pending", "approved", "running", "succeeded", "failed", "unknown",
    "rejected", "responded", "refused", "expired", "cancelled",
)  # fmt: skip
_DECIDED = {"approve": "approved", "edit": "approved", "reject": "rejected", "respond": "responded"}


def event(kind: str, request_id: str, at: datetime, /, **fields: Any) -> Event:
    made: Event = {"v": FORMAT, "type": kind, "request_id": request_id, "at": at.isoformat()}
    made.update({key: value for key, value in fields.items() if value is not None})
    return made


@dataclass(slots=True)
class RequestState:
    """One question, and what came of it."""

    asked: Event
    status: str = "pending"
    events: list[Event] = field(default_factory=list)
    problem: str | None = None
    votes: list[Event] = field(default_factory=list)
    decided: Event | None = None
    escalated: bool = False
    held: bool = False
    released: bool = False
    checked: Event | None = None
    started: Event | None = None
    paused: Event | None = None
    """The effect's latest pause. It stays set when the effect is entered again."""
    waiting_inside: bool = False
    ended: Event | None = None
    """The event that gave the request its last status, once it is no longer open."""
    settled: Event | None = None

    @property
    def id(self) -> str:
        return str(self.asked["request_id"])

    @property
    def name(self) -> str:
        return str(self.asked["name"])

    @property
    def mode(self) -> Mode:
        mode: Mode = self.asked["mode"]
        return mode

    @property
    def created_at(self) -> datetime:
        return datetime.fromisoformat(self.asked["at"])

    @property
    def expires_at(self) -> datetime | None:
        deadline = self.asked.get("expires_at")
        return datetime.fromisoformat(deadline) if deadline else None

    @property
    def policy(self) -> Policy | None:
        stored = self.asked.get("policy")
        return policy_from_json(stored) if stored else None

    @property
    def escalates_at(self) -> datetime | None:
        policy = self.policy
        return self.created_at + policy.escalate_after if policy and policy.escalate_after else None

    @property
    def decision(self) -> dict[str, Any]:
        """The settling decision as JSON, or nothing."""
        return self.decided["decision"] if self.decided else {}

    @property
    def final(self) -> Event:
        """The event that holds the arguments that run."""
        return self.checked if self.checked and "args" in self.checked else self.asked

    @property
    def is_open(self) -> bool:
        """Whether the request can still be cancelled: nothing has acted on it."""
        return self.status == "pending" or (self.status == "approved" and not self.released)

    @property
    def is_in_doubt(self) -> bool:
        """Whether the effect started and did not succeed, so that only a person can settle it."""
        cut_short = self.status == "cancelled" and self.started is not None
        return cut_short or self.status in ("failed", "unknown")

    def apply(self, new: Event) -> None:
        self.events.append(new)
        self.held = new["type"] == "held"
        match new["type"]:
            case "requested":
                self.problem = new.get("problem")
            case "voted":
                self.votes.append(new)
            case "decided":
                self.decided, self.problem = new, None
                self.status = _DECIDED[new["decision"]["type"]]
                if self.status != "approved":
                    self.ended = new
            case "reopened":
                self.status, self.decided, self.problem = "pending", None, new["problem"]
            case "escalated":
                self.escalated = True
            case "checked":
                self.checked = new
            case "released":
                self.released = True
            case "started":
                self.status, self.started, self.ended = "running", new, None
                self.waiting_inside = False
            case "paused":
                self.paused, self.waiting_inside = new, True
            case "settled":
                self.settled = new
            case "refused" | "expired" | "cancelled" | "succeeded" | "failed" | "unknown":
                self.status, self.ended, self.waiting_inside = new["type"], new, False


@dataclass(slots=True)
class CallState:
    """A tool call's requests, oldest first."""

    requests: list[RequestState] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    def find(self, request_id: str) -> RequestState | None:
        for request in self.requests:
            if request.id == request_id:
                return request
        return None

    @property
    def effect(self) -> RequestState | None:
        """The request under which the effect started, if it did. There is at most one."""
        return next((request for request in self.requests if request.started), None)

    @property
    def current(self) -> RequestState:
        """The request that says where the call stands. An outcome that arrives late wins."""
        effect = self.effect
        return effect if effect and effect.status != "unknown" else self.requests[-1]

    @property
    def held_key(self) -> str | None:
        """The business key, until the effect is known not to have happened."""
        request = self.effect or self.requests[-1]
        if request.started:
            ruled_out = request.settled and not request.settled["happened"]
            holds = request.status == "succeeded" or not ruled_out
        else:
            holds = request.is_open
        return request.final.get("key") if holds else None

    def extend(self, events: Iterable[Event]) -> "CallState":
        for new in events:
            if new["v"] > FORMAT:
                raise ApprovalError(
                    "A newer release of langgraph-approvals wrote this ledger, so nothing was "
                    "run. Upgrade this process."
                )
            if new["type"] == "requested":
                self.requests.append(RequestState(new))
            request = self.find(new["request_id"])
            if request is None:
                raise ApprovalError(
                    f"The ledger has lost the start of request {new['request_id']}, so nothing "
                    "was run. Restore it from a backup."
                )
            request.apply(new)
            self.events.append(new)
        return self


def fold(events: Iterable[Event]) -> CallState:
    return CallState().extend(events)

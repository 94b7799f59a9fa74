"""A request in words: where it stands, what one reviewer can do with it, and its timeline."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from ... import _clock
from ..._model.request import ApprovalEvent, ApprovalRequest
from ..._model.values import same
from ..._model.voting import person
from ...inbox._acting import standing_decision

STATUS_WORDS = {
    "pending": "Waiting", "approved": "Approved", "running": "Running", "succeeded": "Done",
    "failed": "Failed", "unknown": "Outcome unknown", "rejected": "Rejected",
    "responded": "Answered", "refused": "Refused by a rule", "expired": "Expired",
    "cancelled": "Cancelled",
}  # fmt: skip
_DECIDED = {
    "approve": "Approved", "edit": "Edited and approved", "reject": "Rejected",
    "respond": "Answered",
}  # fmt: skip
_OUTCOME = {"respond": "Marked as happened", "reject": "Marked as not happened"}
_EVENTS = {
    "requested": "Requested", "refused": "Refused by a rule", "voted": "Approved",
    "reopened": "Sent back for a new decision", "escalated": "Escalated", "expired": "Expired",
    "cancelled": "Cancelled", "checked": "Passed the last check",
    "held": "Held by an emergency stop", "started": "Effect started",
    "released": "Handed back to the graph", "paused": "Effect paused on a question of its own",
    "succeeded": "Effect finished", "failed": "Effect failed",
    "unknown": "Effect cut off, outcome unknown",
}  # fmt: skip
_NOTES = ("message", "problem", "reason", "error", "note", "summary")
_SOON = timedelta(hours=1)


@dataclass(frozen=True)
class Change:
    name: str
    before: list[Any]
    """The value, or nothing where there was none. Likewise `after`."""
    after: list[Any]


@dataclass(frozen=True)
class Entry:
    title: str
    at: datetime
    by: str | None
    note: str | None
    changes: list[Change]
    data: Any


def changes(old: dict[str, Any], new: dict[str, Any]) -> list[Change]:
    return [
        Change(name, [old[name]] if name in old else [], [new[name]] if name in new else [])
        for name in {**old, **new}
        if name not in old or name not in new or not same(old[name], new[name])
    ]


@dataclass(frozen=True)
class Story:
    """A request as one reviewer sees it."""

    request: ApprovalRequest
    name: str
    roles: Collection[str]

    def last(self, kind: str) -> ApprovalEvent | None:
        return next((e for e in reversed(self.request.events) if e.type == kind), None)

    def is_me(self, name: str | None) -> bool:
        return name is not None and person(name) == person(self.name)

    @property
    def status(self) -> str:
        """Also `expired` where no worker has recorded that yet."""
        deadline, status = self.request.expires_at, self.request.status
        late = status == "pending" and deadline is not None and _clock.now() > deadline
        return "expired" if late else status

    @property
    def status_words(self) -> str:
        if settled := self.last("settled"):
            return "Happened" if settled.data["happened"] else "Did not happen"
        if self.is_outcome and self.status in ("responded", "rejected"):
            return "Happened" if self.status == "responded" else "Did not happen"
        return STATUS_WORDS.get(self.status, self.status)

    @property
    def is_open(self) -> bool:
        return self.status == "pending"

    @property
    def is_outcome(self) -> bool:
        return self.request.mode == "outcome"

    @property
    def is_unsettled(self) -> bool:
        cut_short = self.status == "cancelled" and self.last("started") is not None
        return (cut_short or self.status in ("failed", "unknown")) and not self.last("settled")

    @property
    def is_soon(self) -> bool:
        deadline = self.request.expires_at
        return deadline is not None and deadline - _clock.now() < _SOON

    @property
    def quorum(self) -> int:
        return self.request.policy.quorum if self.request.policy else 1

    @property
    def escalates_at(self) -> datetime | None:
        after = self.request.policy and self.request.policy.escalate_after
        return self.request.created_at + after if after else None

    @property
    def is_escalated(self) -> bool:
        due = self.escalates_at
        return due is not None and (_clock.now() >= due or self.last("escalated") is not None)

    @property
    def needed_roles(self) -> list[str]:
        policy = self.request.policy
        if policy is None or not policy.roles:
            return []
        return sorted({*policy.roles, *(policy.escalate_to if self.is_escalated else ())})

    @property
    def has_role(self) -> bool:
        return not self.needed_roles or not set(self.needed_roles).isdisjoint(self.roles)

    @property
    def has_voted(self) -> bool:
        return any(map(self.is_me, self.request.votes))

    @property
    def is_own(self) -> bool:
        return self.is_me(self.request.requested_by)

    def can(self, decision: str) -> bool:
        """Whether to offer a decision. The inbox has the last word."""
        if not (self.is_open and self.has_role and decision in self.request.allowed_decisions):
            return False
        if decision == "edit":
            return not self.is_own and bool(self.request.editable)
        return decision != "approve" or not (self.is_own or self.has_voted)

    @property
    def waits_for_me(self) -> bool:
        return self.is_open and self.has_role and not self.has_voted and not self.is_own

    @property
    def decided(self) -> ApprovalEvent | None:
        return standing_decision(self.request)

    @property
    def summary(self) -> str:
        """Where it stands, in a few words."""
        if self.is_open:
            count = f"{len(self.request.votes)} of {self.quorum}"
            notes = (
                (self.is_outcome, "Did it happen?"),
                (self.has_voted, f"You approved, {count}"),
                (self.is_own, "Your own request"),
                (not self.has_role, "Needs another role"),
                (self.request.problem, "Asked again"),
                (self.quorum > 1, f"{count} approvals"),
                (self.is_escalated, "Escalated"),
            )
            return next((words for applies, words in notes if applies), "")
        if (event := self.last("settled") or self.decided) is None:
            return self.status_words
        approved = event.data.get("decision", {}).get("type") == "approve"
        who = ", ".join(self.request.votes) if approved and self.quorum > 1 else event.by
        return self.title(event) + (f" by {who}" if who else "")

    @property
    def final_args(self) -> dict[str, Any]:
        """The arguments that ran, or would run."""
        checked = self.last("checked")
        args: dict[str, Any] = (checked.data if checked else {}).get("args", self.request.args)
        return args

    @property
    def returned_edit(self) -> dict[str, Any] | None:
        """The arguments of an edit that the tool's rules sent back."""
        event = self.last("decided") if self.is_open else None
        args: dict[str, Any] | None = _edited(event) if event else None
        return args

    @property
    def edits(self) -> list[Change]:
        edited = _edited(self.decided) if self.decided else None
        return [] if edited is None else changes(self.request.args, edited)

    @property
    def timeline(self) -> list[Entry]:
        return [self._entry(event) for event in self.request.events]

    def title(self, event: ApprovalEvent) -> str:
        if event.type == "settled":
            return _OUTCOME["respond" if event.data["happened"] else "reject"]
        if event.type != "decided":
            return _EVENTS.get(event.type, event.type)
        if event.data.get("automatic"):
            return "Approved automatically"
        return (_OUTCOME if self.is_outcome else _DECIDED)[event.data["decision"]["type"]]

    def _entry(self, event: ApprovalEvent) -> Entry:
        said = {**event.data, **event.data.get("decision", {})}
        asked = event.type == "requested"
        note = None if asked else next((said[key] for key in _NOTES if said.get(key)), None)
        edited = _edited(event)
        return Entry(
            self.title(event),
            event.at,
            self.request.requested_by if asked else event.by,
            None if note is None else str(note),
            [] if edited is None else changes(self.request.args, edited),
            said.get("data"),
        )


def _edited(event: ApprovalEvent) -> Any:
    return event.data.get("decision", {}).get("edited_action", {}).get("args")

"""A request in words: where it stands, what one reviewer can do with it, and its timeline."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from ... import _clock
from ..._model.permissions import Permissions, permissions, person
from ..._model.request import ApprovalEvent, ApprovalRequest, state_of
from ..._model.state import RequestState
from ..._model.values import same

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
    "caught": "The agent's code caught the error and went on",
}  # fmt: skip
_NOTES = ("message", "problem", "reason", "error", "note", "summary")
_SOON = timedelta(hours=1)


@dataclass(frozen=True)
class Change:
    name: str
    before: list[object]
    """The value, or nothing where there was none. Likewise `after`."""
    after: list[object]


@dataclass(frozen=True)
class Entry:
    title: str
    at: datetime
    by: str | None
    note: str | None
    changes: list[Change]
    data: object


def changes(old: Mapping[str, object], new: Mapping[str, object]) -> list[Change]:
    return [
        Change(name, [old[name]] if name in old else [], [new[name]] if name in new else [])
        for name in {**old, **new}
        if name not in old or name not in new or not same(old[name], new[name])
    ]


@dataclass(frozen=True)
class ShownRequest:
    """A request as one reviewer sees it."""

    request: ApprovalRequest
    name: str
    roles: Collection[str]

    @cached_property
    def state(self) -> RequestState:
        return state_of(self.request)

    @cached_property
    def may(self) -> Permissions:
        return permissions(self.state, _clock.now(), self.name, self.roles)

    def last(self, kind: str) -> ApprovalEvent | None:
        return next((e for e in reversed(self.request.events) if e.type == kind), None)

    def is_me(self, name: str | None) -> bool:
        return name is not None and person(name) == person(self.name)

    @property
    def status(self) -> str:
        return self.may.status

    @property
    def status_words(self) -> str:
        if self.is_overruled:
            return "Happened after all"
        if settled := self.state.settled:
            return "Happened" if settled["happened"] else "Did not happen"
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
        return self.state.is_in_doubt and not self.state.settled

    @property
    def is_overruled(self) -> bool:
        return self.state.overruled is not None and self.is_unsettled

    @property
    def doubt(self) -> str:
        """Why a person has to look at the effect."""
        if self.is_overruled:
            return (
                "It was settled as not having happened, and then it succeeded. Check the other "
                "system for whether it was done twice."
            )
        why = "The effect started, and its run stopped before the outcome was recorded."
        if self.status == "failed":
            why = "The effect ended in an error, but may have gone through before that."
        return f"{why} Check the other system."

    @property
    def settled(self) -> ApprovalEvent | None:
        """The word on the effect, unless a later outcome has overruled it."""
        return self.last("settled") if self.state.settled else None

    @property
    def is_soon(self) -> bool:
        deadline = self.request.expires_at
        return deadline is not None and deadline - _clock.now() < _SOON

    def can(self, decision: str) -> bool:
        return self.may.may(decision)

    @property
    def decided(self) -> ApprovalEvent | None:
        return self.last("decided") if self.state.decided else None

    @property
    def summary(self) -> str:
        """Where it stands, in a few words."""
        if self.is_open:
            count = f"{len(self.request.votes)} of {self.may.quorum}"
            notes = (
                (self.is_outcome, "Did it happen?"),
                (self.may.has_voted, f"You approved, {count}"),
                (self.may.is_requester, "Your own request"),
                (not self.may.has_role, "Needs another role"),
                (self.request.problem, "Asked again"),
                (self.may.quorum > 1, f"{count} approvals"),
                (self.may.escalated, "Escalated"),
            )
            return next((words for applies, words in notes if applies), "")
        if self.is_overruled:
            return self.status_words
        if (event := self.settled or self.decided) is None:
            return self.status_words
        approved = event.data.get("decision", {}).get("type") == "approve"
        who = ", ".join(self.request.votes) if approved and self.may.quorum > 1 else event.by
        return self.title(event) + (f" by {who}" if who else "")

    @property
    def final_args(self) -> Mapping[str, object]:
        """The arguments that ran, or would run."""
        return self.state.final["args"]

    @property
    def returned_edit(self) -> Mapping[str, object] | None:
        """The arguments of an edit that the tool's rules sent back."""
        event = self.last("decided") if self.is_open else None
        return _edited(event) if event else None

    @property
    def edits(self) -> list[Change]:
        edited = _edited(self.decided) if self.decided else None
        return [] if edited is None else changes(self.request.args, edited)

    @property
    def timeline(self) -> list[Entry]:
        return [self._entry(event) for event in self.request.events]

    def title(self, event: ApprovalEvent) -> str:
        if event.type == "settled" and event.data.get("automatic"):
            word = "happened" if event.data["happened"] else "did not happen"
            return f"The tool's own check found that it {word}"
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


def _edited(event: ApprovalEvent) -> Mapping[str, object] | None:
    action: Mapping[str, Mapping[str, object]] = event.data.get("decision", {}).get(
        "edited_action", {}
    )
    return action.get("args")

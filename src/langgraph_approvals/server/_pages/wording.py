"""A request as one reviewer sees it on a page: its status from their side, and what they can do."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeAlias

from ... import _clock
from ..._caching import cached_property
from ..._model import feedback, withdrawal
from ..._model.event_types import StoredDecision
from ..._model.misfits import plain_words
from ..._model.permissions import Permissions, is_plain_question, permissions, person
from ..._model.preview import Preview, loaded_preview
from ..._model.readable import first_words
from ..._model.request import ApprovalEvent, ApprovalRequest, public_event
from ..._model.state import RequestState
from ..._model.stored_request import StoredRequest
from ..._model.text import clipped, with_label
from ..._model.told import knows_outcome
from ..._review import plan_words
from ..._review.status import StatusWords
from .timeline import Change, Entry, changes, timeline

_TONES = {
    "approved": "good", "running": "good", "succeeded": "good", "failed": "bad", "refused": "bad",
    "unknown": "warn", "expired": "warn", "cancelled": "warn",
}  # fmt: skip
_MAX_REASON = 300
_SOON = timedelta(hours=1)


LabelOf: TypeAlias = Callable[[str], str]
"""The label of a person whose name, from single sign-on, may be an id."""


def labelled(label_of: LabelOf | None, names: str | Iterable[str]) -> str:
    """One name or several. The name always shows, since people may choose their labels."""
    listed = [names] if isinstance(names, str) else names
    return ", ".join(with_label(name, label_of(name) if label_of else "") for name in listed)


@dataclass(frozen=True)
class ShownRequest:
    """A request as one reviewer sees it."""

    stored: StoredRequest
    name: str
    roles: Collection[str]
    label_of: LabelOf | None = None
    sees: Callable[[str, str | None], bool] | None = None
    """Whether the reviewer of a name can see a tenant's requests."""
    read_only: bool = False

    @property
    def request(self) -> ApprovalRequest:
        return self.stored.public

    @property
    def state(self) -> RequestState:
        return self.stored.state

    @cached_property
    def may(self) -> Permissions:
        return permissions(
            self.state, _clock.now(), self.name, self.roles, read_only=self.read_only
        )

    @cached_property
    def words(self) -> StatusWords:
        # A list has a long plan without its steps. Read them only where somebody has to act.
        needs_steps = self.state.is_plan and self.state.is_in_doubt and not self.state.settled
        return StatusWords(self.stored.whole if needs_steps else self.state, self.may)

    def last(self, kind: str) -> ApprovalEvent | None:
        return next((public_event(e) for e in self.state.events[::-1] if e["type"] == kind), None)

    def is_me(self, name: str | None) -> bool:
        return name is not None and person(name) == person(self.name)

    def who(self, names: str | Collection[str] | None) -> str:
        return labelled(self.label_of, names or ())

    @property
    def assigned(self) -> str:
        if not (name := self.state.assignee):
            return ""
        # Any name can be given, so a label could tell who reviews for other tenants.
        shown = self.who(name) if self.sees and self.sees(name, self.request.tenant) else name
        return f"Assigned to {'you' if self.is_me(name) else shown}"

    @property
    def status(self) -> str:
        return self.may.status

    @property
    def is_open(self) -> bool:
        return self.status == "pending"

    @property
    def is_outcome(self) -> bool:
        return self.request.mode == "outcome"

    @property
    def has_run_in_part(self) -> bool:
        """Whether it is a plan of which a step has run, or may have."""
        return plan_words.has_had_an_effect(self.stored.whole)

    @property
    def steps(self) -> str | None:
        """For a plan, such as `3 steps`."""
        return plan_words.size(self.state) if self.state.is_plan else None

    @property
    def after_an_edit(self) -> str | None:
        """What follows an edit that never runs as it is."""
        return plan_words.EDIT if self.state.is_plan else None

    @property
    def is_lost_approval(self) -> bool:
        return withdrawal.is_lost_approval(self.state)

    @property
    def is_soon(self) -> bool:
        deadline = self.request.expires_at
        return deadline is not None and deadline - _clock.now() < _SOON

    def can(self, decision: str) -> bool:
        return self.may.may(decision)

    @property
    def can_withdraw(self) -> bool:
        is_open = self.state.is_open and self.status != "expired" and not self.is_outcome
        return is_open and not withdrawal.refusal(self.may)

    @property
    def summary(self) -> str:
        """Where it stands, in a few words."""
        if not self.is_open:
            return self.words.summary(self.who)
        if self.is_outcome:
            return "Did it happen?"
        if self.may.has_voted:
            return f"You approved, {self.words.approvals}"
        if self.may.is_requester:
            return "Your own request"
        if not (self.may.has_role or self.read_only):
            return "Needs another role"
        if self.request.problem:
            return self.why_asked
        if self.words.approvals:
            return f"{self.words.approvals} approvals"
        if self.may.escalated:
            return "Escalated"
        return feedback.TITLE if self.request.revises else ""

    @property
    def why_asked(self) -> str:
        """A heading for the `problem` of a request that waits."""
        if self.last("reopened") or not is_plain_question(asked := self.state.asked):
            return "Asked again"
        return "Sample" if "sampled_by" in asked else "Over budget"

    @property
    def tone(self) -> str:
        """The colour of a notice about it: `good`, `warn`, `bad`, or none."""
        if self.words.is_overruled:
            return "bad"
        if self.state.settled:
            return ""
        if self.is_open:
            return "warn" if self.returned else ""
        return "warn" if self.words.hindrance else _TONES.get(self.status, "")

    @property
    def headline(self) -> str:
        """Who decided, and what has come of it if that is not what they meant."""
        if self.is_open:
            return "Sent back for a new decision" if self.returned else self.summary
        if self.state.replaced_by:
            decision = self.words.decision
            if decision and decision.people and self.is_own_edit:
                return f"Edited by {self.who(decision.people)}, and asked again"
            return "Asked again"
        setback = self.words.setback
        return f"{self.summary}, but {setback}" if setback else self.summary

    @property
    def notice(self) -> str:
        """The headline with its reason, and no full stop."""
        why = self.why and clipped(" ".join(self.why.split()), _MAX_REASON).removesuffix(".")
        return f"{self.headline} ({why})" if why else self.headline

    @property
    def why(self) -> str | None:
        """The words of the rule, error or change that kept a decision from having its effect."""
        if self.is_open:
            return self.problem if self.returned else None
        return self.words.reason

    @property
    def problem(self) -> str | None:
        problem = self.request.problem
        return plain_words(problem) if problem and self.returned else problem

    @property
    def awaits_notice(self) -> bool:
        return bool(self.words.agent) and not self.is_open and not knows_outcome(self.state)

    @property
    def description(self) -> str:
        """Of the call as it ran, or will."""
        return first_words(self.request.final_description) or self.request.name

    @property
    def final_args(self) -> Mapping[str, object]:
        return self.request.final_args

    @property
    def is_own_edit(self) -> bool:
        """Whether an edit decided it, so that `request.args` are not what runs."""
        return self.state.decision.get("type") == "edit"

    @property
    def is_edited(self) -> bool:
        """Also true of a request that asks again about an edit."""
        return self.request.original_args is not None

    @property
    def edits(self) -> list[Change]:
        original = self.request.original_args
        return [] if original is None else changes(original, self.final_args)

    def changes_since(self, earlier: "ShownRequest") -> list[Change]:
        """What nobody edited, and yet differs from the request that this one replaces."""
        return [] if earlier.is_own_edit else changes(earlier.final_args, self.final_args)

    @property
    def question(self) -> str | None:
        """The id of the request that asks, or asked, whether this one's effect happened."""
        newest = self.stored.call.requests[-1]
        return newest.id if newest.mode == "outcome" and not self.is_outcome else None

    @property
    def details(self) -> Mapping[str, object]:
        """Those of the values that run, if there are any. Likewise `preview`."""
        return (self.state.described or self.state.asked).get("details") or {}

    @property
    def preview(self) -> Preview | None:
        whole = self.stored.whole
        return loaded_preview((whole.described or whole.asked).get("preview"))

    @property
    def returned(self) -> StoredDecision:
        """The decision that the tool's rules sent back, if the request waits again for that."""
        event = self.last("decided") if self.is_open else None
        decision: StoredDecision = event.data.get("decision", {}) if event else {}
        return decision

    @property
    def returned_edit(self) -> Mapping[str, object] | None:
        action = self.returned.get("edited_action")
        return action["args"] if action else None

    @property
    def timeline(self) -> list[Entry]:
        return timeline(self.state)

"""Deciding, settling and retrying.

A trusted caller may repeat the word that won. A reviewer would take that for their own word being
on record, so they are told who was first.
"""

from collections.abc import Callable

from ..._ledger.protocol import KeyHeld
from ..._model import voting
from ..._model.decisions import Reject, Respond, parse_decision
from ..._model.edits import BadEdit
from ..._model.errors import AlreadyDecided, ApprovalError, NotAllowed
from ..._model.event_types import Event, StoredDecision
from ..._model.permissions import permissions, person
from ..._model.policy import role_names
from ..._model.request import ApprovalRequest
from ..._model.state import CallState, RequestState
from ..._model.text import visible
from ..._model.validation import invalid
from .._store import stuck
from .._store.reading import StoredCall
from .._store.writing import Outdated
from .caller import Calls, Reviewer, checked_name
from .schema_check import require_fit


class Decisions(Calls):
    def decide(self, request_id: str, answer: object) -> ApprovalRequest:
        decision, roles = parse_decision(answer), role_names(self._caller.roles)
        by = checked_name(decision.by) if self._by is None else self._by

        def events(call: CallState, request: RequestState) -> list[Event]:
            now = self._store.now()
            try:
                new = voting.vote(call, request, decision, by=by, roles=roles, now=now)
            except BadEdit as bad:
                where = ("args", bad.argument) if bad.argument is not None else ("name",)
                raise invalid([(("edited_action", *where), str(bad))]) from None
            for event in new:
                if event["type"] == "voted" or event["type"] == "decided":
                    require_fit(request, event["decision"])
            return new

        call = self._append(request_id, events)
        request = call.request(request_id)
        if isinstance(self._caller, Reviewer) and (decided := request.decided):
            voters = request.approvers if decided["decision"]["type"] == "approve" else ()
            if person(by) not in map(person, [decided.get("by"), *voters]):
                raise voting.already_decided(call.state, request)
        return call.public(request_id)

    def preview(self, request_id: str, answer: object) -> StoredDecision:
        """A decision as it would be recorded. Raises ValidationError or BadEdit."""
        request = self._call_of(request_id).request(request_id)
        kept = voting.recorded(request, parse_decision(answer))
        require_fit(request, kept)
        return kept

    def settle(self, request_id: str, happened: bool, note: str | None) -> ApprovalRequest:
        if not isinstance(happened, bool):
            raise TypeError("happened must be True or False.")
        by, roles = self._by or "", role_names(self._caller.roles)
        if not person(by):
            raise NotAllowed("Settling an effect needs to know who says so. Pass by=<name>.")
        answer: Reject | Respond = Reject(message=note)  # which checks the note, too
        if happened:
            words = note if note and note.strip() else "A person confirmed that it took effect."
            answer = Respond(message=words)

        def events(call: CallState, request: RequestState) -> list[Event]:
            now, newest = self._store.now(), call.requests[-1]
            if newest.mode == "outcome" and newest.status == "pending":
                return voting.vote(call, newest, answer, by=by, roles=roles, now=now)
            new = voting.settle(call, happened=happened, by=by, note=note, now=now)
            if new and (
                refusal := permissions(call.effect or request, now, by, roles).missing_role
            ):
                raise NotAllowed(refusal)
            return new

        call = self._append(request_id, events)
        if isinstance(self._caller, Reviewer) and (effect := call.state.effect):
            _require_own_word(effect, by)
        return call.public(request_id)

    def retry(self, request_id: str) -> ApprovalRequest:
        if isinstance(self._caller, Reviewer):
            request = self._call_of(request_id).request(request_id)
            may = permissions(request, self._store.now(), self._by, self._caller.roles)
            if not may.has_role:
                needed = visible(", ".join(sorted(may.needed_roles)))
                raise NotAllowed(f"Trying again needs one of these roles: {needed}.")
        return stuck.retry(self._store, request_id, self._by)

    def _append(
        self, request_id: str, events: Callable[[CallState, RequestState], list[Event]]
    ) -> StoredCall:
        while True:
            call = self._call_of(request_id)
            # Outside the transaction, so that checking a large edit holds up no other writer.
            if not (new := events(call.state, call.request(request_id))):
                return call
            try:
                with self._store.writing() as writer:
                    return writer.append(call, new, wake=new[0]["type"] != "voted")
            except Outdated:
                continue
            except KeyHeld:
                raise ApprovalError(
                    f"Another request holds the business key of request {request_id}, so nothing "
                    "was changed. Finish that one first."
                ) from None


def _require_own_word(effect: RequestState, by: str) -> None:
    if effect.settled and person(first := effect.settled.get("by")) != person(by):
        who = "The tool's own check" if effect.is_reconciled else visible(first or "A reviewer")
        raise AlreadyDecided(
            f"{who} already said the same of the effect of request {effect.id}. This changed "
            "nothing.",
            effect.status,
            first,
            "settle",
        )

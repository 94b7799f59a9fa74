"""Deciding, settling and retrying.

A trusted caller may repeat the word that won. A reviewer would take that for their own word being
on record, so they are told who was first.
"""

from ... import _clock
from ..._model import voting
from ..._model.decisions import parse_decision
from ..._model.errors import AlreadyDecided, NotAllowed
from ..._model.event_types import StoredDecision
from ..._model.permissions import permissions, person
from ..._model.request import ApprovalRequest, state_of
from ..._model.text import visible
from ..._model.validation import invalid
from .. import _deciding
from .caller import Calls, Reviewer


class Decisions(Calls):
    def decide(self, request_id: str, decision: object) -> ApprovalRequest:
        who = self._caller
        request = _deciding.decide(self._store, request_id, decision, who.name, who.roles)
        if isinstance(who, Reviewer) and (decided := state_of(request).decided):
            voters = request.votes if decided["decision"]["type"] == "approve" else ()
            if person(who.name) not in map(person, [decided.get("by"), *voters]):
                call = self._call_of(request_id)
                raise voting.already_decided(call.state, call.request(request_id))
        return request

    def preview(self, request_id: str, decision: object) -> StoredDecision:
        """A decision as it would be recorded. Raises ValidationError or BadEdit."""
        request = self._call_of(request_id).request(request_id)
        kept = voting.recorded(request, parse_decision(decision))
        if problems := _deciding.misfits(request, kept):
            raise invalid(problems)
        return kept

    def settle(self, request_id: str, happened: bool, note: str | None) -> ApprovalRequest:
        who = self._caller
        request = _deciding.settle(
            self._store, request_id, happened, who.name or "", who.roles, note
        )
        effect = self._call_of(request_id).state.effect if isinstance(who, Reviewer) else None
        if (
            effect
            and effect.settled
            and person(first := effect.settled.get("by")) != person(who.name)
        ):
            raise AlreadyDecided(
                f"{visible(first or 'A reviewer')} already said the same of the effect of request "
                f"{effect.id}. This changed nothing.",
                effect.status,
                first,
                "settle",
            )
        return request

    def retry(self, request_id: str) -> ApprovalRequest:
        who = self._caller
        if isinstance(who, Reviewer):
            request = self._call_of(request_id).request(request_id)
            may = permissions(request, _clock.now(), who.name, who.roles)
            if not may.has_role:
                needed = visible(", ".join(sorted(may.needed_roles)))
                raise NotAllowed(f"Trying again needs one of these roles: {needed}.")
        return _deciding.retry(self._store, request_id, who.name)

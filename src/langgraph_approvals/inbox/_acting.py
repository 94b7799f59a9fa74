"""What a signed-in reviewer does, by the same rules in the API, the pages and Slack.

The inbox lets anybody repeat the word that won. A reviewer would take that for their own word
being on record, so here they are told who was first.
"""

from .. import _clock
from .._model import voting
from .._model.errors import AlreadyDecided, NotAllowed
from .._model.request import ApprovalEvent, ApprovalRequest
from .._model.text import visible
from .._model.voting import person
from . import _deciding
from ._reviewers import Reviewer
from ._store import reading
from ._store.reading import StoredCall
from ._store.writing import Store


def standing_decision(request: ApprovalRequest) -> ApprovalEvent | None:
    """The decision that settled a request. One that could not be applied does not stand."""
    last = next((e for e in reversed(request.events) if e.type in ("decided", "reopened")), None)
    return last if last and last.type == "decided" else None


def decide(store: Store, who: Reviewer, request_id: str, decision: object) -> ApprovalRequest:
    request = _deciding.decide(store, request_id, decision, who.name, who.roles)
    if decided := standing_decision(request):
        voters = request.votes if decided.data["decision"]["type"] == "approve" else ()
        if person(who.name) not in map(person, [decided.by, *voters]):
            call = _call(store, request_id)
            raise voting.already_decided(call.state, call.request(request_id))
    return request


def settle(
    store: Store, who: Reviewer, request_id: str, happened: bool, note: str | None
) -> ApprovalRequest:
    request = _deciding.settle(store, request_id, happened, who.name, who.roles, note)
    effect = _call(store, request_id).state.effect
    if effect and effect.settled and person(first := effect.settled.get("by")) != person(who.name):
        raise AlreadyDecided(
            f"{visible(first or 'A reviewer')} already said the same of the effect of request "
            f"{effect.id}. This changed nothing.",
            effect.status,
            first,
            "settle",
        )
    return request


def retry(store: Store, who: Reviewer, request_id: str) -> ApprovalRequest:
    needed = voting.deciding_roles(_call(store, request_id).request(request_id), _clock.now())
    if needed and needed.isdisjoint(who.roles):
        raise NotAllowed(
            f"Trying again needs one of these roles: {visible(', '.join(sorted(needed)))}."
        )
    return _deciding.retry(store, request_id, who.name)


def _call(store: Store, request_id: str) -> StoredCall:
    with store.database.connect() as connection:
        return reading.call_of(connection, request_id)

"""Working together: comments, saying who is on a request, and escalating it early."""

from ..._model import events, voting
from ..._model.decisions import invalid
from ..._model.errors import NotAllowed
from ..._model.event_types import Event
from ..._model.limits import MAX_NAME, MAX_TEXT_BYTES
from ..._model.permissions import person
from ..._model.policy import role_names
from ..._model.state import CallState, RequestState
from ..._model.stored_request import StoredRequest
from ..._model.values import byte_length
from .._store import filter_choices, sso_reviewers
from .._store.tenant_scope import TenantScope
from .caller import Calls
from .colleagues import Colleagues


class Teamwork(Calls):
    def comment(self, request_id: str, text: str) -> StoredRequest:
        by = self._who("A comment")
        if not isinstance(text, str) or not text.strip() or byte_length(text) > MAX_TEXT_BYTES:
            raise invalid([(("text",), "A comment is text of at most 64 kB, and not empty")])

        def new(_: CallState, request: RequestState) -> list[Event]:
            return [events.commented(request.id, self._store.now(), text=text, by=by)]

        return self._append(request_id, new).stored(request_id)

    def assign(self, request_id: str, to: str | None) -> StoredRequest:
        by = self._who("An assignment")
        if to is not None and not (isinstance(to, str) and person(to) and len(to) <= MAX_NAME):
            raise invalid([(("to",), f"A reviewer's name is text of 1 to {MAX_NAME} characters")])
        name = to and to.strip()

        def new(_: CallState, request: RequestState) -> list[Event]:
            if person(request.assignee) == person(name):
                return []
            return [events.assigned(request.id, self._store.now(), to=name, by=by)]

        return self._append(request_id, new).stored(request_id)

    def colleagues(self, request_id: str, *, has_own_sign_in: bool = False) -> Colleagues:
        """Those who can see the request and are not read-only, as far as the inbox knows.

        Args:
            has_own_sign_in: Whether the application signs people in. The inbox then has no list of
                them, as where it has no reviewers, and knows only those who have decided something.
        """
        tenant = self._call_of(request_id).state.tenant
        everybody = sso_reviewers.labelled(self._store)
        listed = [(each, label) for each, label in everybody if not each.read_only]
        labels = {
            each.name: label
            for each, label in listed
            if TenantScope.of(each.tenants).covers(tenant)
        }
        is_complete = bool(listed) and not has_own_sign_in
        others = [self._by] if self._by else []
        if not is_complete:
            with self._store.database.connect() as connection:
                others += filter_choices.recent_reviewers(connection, TenantScope.of(tenant))
        for name in others:
            if person(name) not in map(person, labels):
                labels[name] = ""
        return Colleagues(labels, is_complete)

    def escalate(self, request_id: str) -> StoredRequest:
        by = self._who("An escalation")
        roles = role_names(self._caller.roles)

        def new(call: CallState, request: RequestState) -> list[Event]:
            return voting.escalate(call, request, by=by, roles=roles, now=self._store.now())

        return self._append(request_id, new).stored(request_id)

    def _who(self, what: str) -> str:
        if not (by := self._by) or not person(by):
            raise NotAllowed(f"{what} goes on the record with a name. Pass by=<name>.")
        return by

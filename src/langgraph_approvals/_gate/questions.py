"""The user's rules, and the `requested` event that they add up to."""

import hashlib
import hmac
import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Unpack, cast

from langchain_core.messages import AIMessage

from .. import _clock
from .._flow import Flow
from .._langgraph.task import Task
from .._model import events
from .._model.errors import ApprovalError, Refused
from .._model.event_types import (
    EditedArguments,
    Requested,
    RequestFields,
    StoredMessage,
    StoredPreview,
)
from .._model.json_types import Json, JsonObject
from .._model.policy import Policy, policy_to_json
from .._model.preview import Diff, Preview, loaded_preview, stored_preview, within_limits
from .._model.state import RequestState
from .._model.statuses import Mode
from .._model.text import MASK, call_text, clipped, scrubbed, visible
from .._model.values import digest, jsonable, over_limit, same
from .._tools.arguments import Arguments, Binder
from .._tools.call import Call
from .conversation import kept_conversation, messages_before
from .hooks import Hook, Template, nearest
from .identity import Identity
from .options import Gate

logger = logging.getLogger("langgraph_approvals")

_MAX_DESCRIPTION = 4_000
_MAX_KEY = 1_000
_ARGS_PIN = "args"
_PREVIEW_PIN = "preview"


class Questions:
    """Everything that one call asks of the user's callables."""

    def __init__(
        self, gate: Gate, call: Call, task: Task, binder: Binder, identity: Identity
    ) -> None:
        self._gate = gate
        self._call = call
        self._task = task
        self._binder = binder
        self._identity = identity
        given = binder.given
        hidden = gate.hidden(given, with_unknown=True)
        self._secrets: list[Json] = [jsonable(given[key]) for key in hidden if key in given]
        for name in gate.redact:
            with suppress(KeyError, ValueError):
                self._secrets.append(jsonable(binder.injected[name]))
        self._hides_details = bool(gate.details and set(gate.redact) - gate.signature.names)

    def scrub(self, text: str) -> str:
        return scrubbed(text, self._secrets) if self._secrets else text

    def _values(self, arguments: Arguments) -> dict[str, object]:
        self._secrets += [each for each in arguments.secrets.values() if each not in self._secrets]
        signature = self._gate.signature
        values = {**self._binder.injected, **signature.by_name(arguments.parsed)}
        if signature.config_name:
            values[signature.config_name] = self._call.config
        return values

    def validate(self, arguments: Arguments) -> Flow[None]:
        """Raises Refused."""
        try:
            yield from self._apply_rules(arguments)
        except Refused:
            yield from self.learn_secrets(arguments)
            raise

    def learn_secrets(self, arguments: Arguments) -> Flow[None]:
        """Look the redacted details up, so that a refusal or an error cannot repeat them."""
        if self._hides_details:
            with suppress(ApprovalError, Refused):
                yield from self.facts(arguments)

    def _apply_rules(self, arguments: Arguments) -> Flow[None]:
        values = self._values(arguments)
        for rule in self._gate.validate:
            verdict = yield from rule(values)
            if verdict is False:
                raise Refused("a business rule does not allow it")
            if verdict is not None and verdict is not True:
                raise rule.error(
                    f"returned a {type(verdict).__name__}",
                    "Raise Refused(message) to refuse, or return None to pass",
                )

    def needs_review(self, arguments: Arguments) -> Flow[bool]:
        if (when := self._gate.when) is None:
            return True
        verdict = yield from when(self._values(arguments))
        if not isinstance(verdict, bool):
            raise when.error(f"returned a {type(verdict).__name__}", "Return True or False")
        return verdict

    def policy(self, arguments: Arguments) -> Flow[Policy | None]:
        policy = self._gate.policy
        if not isinstance(policy, Hook):
            return policy
        made = yield from policy(self._values(arguments))
        if made is not None and not isinstance(made, Policy):
            raise policy.error(f"returned a {type(made).__name__}", "Return a Policy")
        return made

    def key(self, arguments: Arguments) -> Flow[str | None]:
        source = self._gate.key
        if source is None:
            return None
        key = yield from self._text(source, self._values(arguments), ())
        # Other threads must arrive at the same text, so this hash cannot have a key.
        secret = self._gate.redact and (
            isinstance(source, Hook) or source.names & {*self._gate.redact}
        )
        return f"sha256:{digest(key)}" if secret or len(key) > _MAX_KEY else key

    def facts(self, arguments: Arguments) -> Flow[tuple[JsonObject, dict[str, str]]]:
        """The details as shown, and a keyed hash of each thing that must not change."""
        gate, details = self._gate, {}
        if hook := gate.details:
            made = yield from hook(self._values(arguments))
            if not isinstance(made, Mapping):
                raise hook.error(f"returned a {type(made).__name__}", "Return a dict")
            if problem := over_limit(dict(made)):
                raise hook.error(f"returned too much ({problem})", "Return less")
            try:
                details = jsonable(made)
            except ValueError as error:
                raise hook.error("returned a value with no JSON form", "Convert it") from error
            for name in gate.pinned_details:
                if name not in details:
                    raise hook.error(
                        f"has no {name!r}, which `pin` names ({nearest(name, details)})",
                        "Return it, as None if there is no value",
                    )
            for name in set(gate.redact) - gate.signature.names - details.keys():
                logger.warning(
                    "`redact` of %s names %r, which is no detail.", self._call.name, name
                )
        pins = {f"details.{name}": self._hash(details[name]) for name in gate.pinned_details}
        if arguments.secrets:
            pins[_ARGS_PIN] = self._hash(arguments.secrets)
        self._secrets += [details[name] for name in gate.redact if name in details]
        masked = {name: MASK if name in gate.redact else value for name, value in details.items()}
        return scrubbed(masked, self._secrets), pins

    def preview(self, arguments: Arguments) -> Flow[tuple[StoredPreview | None, dict[str, str]]]:
        """The preview as shown, and its keyed hash if it is pinned. Raises Refused."""
        if (hook := self._gate.preview) is None:
            return None, {}
        made = yield from hook(self._values(arguments))
        made = [*made] if isinstance(made, tuple) else made
        for part in made if isinstance(made, list) else [] if made is None else [made]:
            if not isinstance(part, str | Diff):
                kind = type(part).__name__
                raise hook.error(f"returned a {kind}", "Return a text, a Diff or a list of those")
        preview = cast(Preview | None, made)
        whole = None if preview is None else stored_preview(preview)
        pins = {_PREVIEW_PIN: self._hash(cast(Json, whole))} if self._gate.pins_preview else {}
        if not preview:
            return None, pins
        masked = loaded_preview(stored_preview(preview, self.scrub))
        assert masked is not None
        return stored_preview(within_limits(masked)), pins

    def conversation(self) -> list[StoredMessage] | None:
        gate = self._gate
        if not gate.conversation:
            return None
        messages, secrets = messages_before(self._task), [*self._secrets]
        for _, message in messages if gate.redact else ():
            for call in message.tool_calls if isinstance(message, AIMessage) else ():
                if call["name"] == self._call.name:  # an earlier try, perhaps with another card
                    hidden = gate.hidden(call["args"])
                    secrets += [value for key, value in call["args"].items() if key in hidden]
        return (
            kept_conversation(messages, gate.conversation, lambda t: scrubbed(t, secrets)) or None
        )

    def changed_pins(self, request: RequestState, arguments: Arguments) -> Flow[list[str]]:
        """What the reviewer relied on that is different now."""
        before = request.asked.get("pins")
        if not before:
            return []
        now = {_ARGS_PIN: self._hash(arguments.secrets)}
        if self._gate.pinned_details:
            now |= (yield from self.facts(arguments))[1]
        if _PREVIEW_PIN in before:
            now |= (yield from self.preview(arguments))[1]
        labels = {_ARGS_PIN: "a redacted argument", _PREVIEW_PIN: "the preview"}
        return [
            labels.get(name) or name.removeprefix("details.")
            for name in before
            if now.get(name) != before[name]
        ]

    def is_the_same_question(self, earlier: RequestState, arguments: Arguments) -> Flow[bool]:
        """Whether a request with these arguments was about the same thing. Raises Refused."""
        if not self._identity.rejected_elsewhere:
            return True
        details, _ = yield from self.facts(arguments)
        return same(details, earlier.asked.get("details") or {})

    def _hash(self, value: Json) -> str:
        return hmac.new(
            self._identity.secret.encode(), digest(value).encode(), hashlib.sha256
        ).hexdigest()

    def _text(
        self, source: Hook | Template, values: dict[str, object], masked: Collection[str]
    ) -> Flow[str]:
        if isinstance(source, Template):
            return source.render(values, masked)
        text = yield from source(values)
        if not isinstance(text, str):
            raise source.error(f"returned a {type(text).__name__}", "Return a string")
        return text

    def request(
        self, mode: Mode, arguments: Arguments, /, **more: Unpack[RequestFields]
    ) -> Flow[Requested]:
        """A new request about these arguments."""
        gate = self._gate
        key = yield from self.key(arguments)
        fields = cast(RequestFields, {**arguments.fixed, "key": key})
        if mode in ("review", "node"):
            details, pins = yield from self.facts(arguments)
            preview, preview_pin = yield from self.preview(arguments)
            policy = yield from self.policy(arguments)
            fields |= {
                "preview": preview,
                "conversation": self.conversation(),
                "details": details or None,
                "pins": pins | preview_pin or None,
                "policy": policy_to_json(policy) if policy else None,
                "allowed_decisions": gate.allowed,
                "editable": gate.editable(arguments.fixed["args"]),
                "args_schema": gate.args_schema,
                "data_schema": gate.data_schema,
            }
            if gate.expires_after:
                fields["expires_at"] = (
                    self._identity.record.now() + gate.expires_after
                ).isoformat()
        fields["description"] = yield from self.description(arguments)
        return self.bare_request(mode, fields | more)

    def description(self, arguments: Arguments) -> Flow[str]:
        gate = self._gate
        if gate.description is None:
            return call_text(self._call.name, arguments.fixed["args"])
        text = yield from self._text(gate.description, self._values(arguments), gate.redact)
        return visible(clipped(self.scrub(text), _MAX_DESCRIPTION))

    def edited(self, arguments: Arguments) -> Flow[EditedArguments]:
        """What the record says of an edit that is about to run."""
        key, fixed = (yield from self.key(arguments)), arguments.fixed
        description = call_text(self._call.name, fixed.get("parsed_args") or fixed["args"])
        if self._gate.description:
            with suppress(ApprovalError, Refused):  # it only words what has been approved
                description = yield from self.description(arguments)
        return cast(EditedArguments, {**fixed, "key": key, "description": description})

    def bare_request(self, mode: Mode, fields: RequestFields) -> Requested:
        call, task = self._call, self._task
        if "description" not in fields:
            fields["description"] = call_text(call.name, fields["args"])
        common: RequestFields = {
            "mode": mode,
            "name": call.name,
            "thread_id": task.thread_id,
            **self.whereabouts(),
            "allowed_decisions": [],
            "editable": [],
            "requested_by": _requester(call),
            "agent": task.context.agent,
        }
        return events.requested(_clock.new_id(), self._identity.record.now(), **(common | fields))

    def whereabouts(self) -> RequestFields:
        """Where in the thread the call was made."""
        task = self._task
        return {
            "tool_call_id": self._call.tool_call_id,
            "position": task.position,
            "message_key": task.message_key,
            "checkpoint_id": task.run.checkpoint_id,
        }


def _requester(call: Call) -> str | None:
    config = call.config
    who = config.get("configurable", {}).get("requested_by")
    if who is None:
        who = config.get("metadata", {}).get("requested_by")
    return None if who is None else str(who)


def require_inbox(gate: Gate, name: str, *, asked_before: bool = False) -> None:
    fix = (
        "Its request is older than the inbox: use cancel_pending(), and let the agent ask again."
        if asked_before
        else 'Nobody was asked. Use graph = Inbox().attach(graph, name="...").'
    )
    for option, value in (("policy", gate.policy), ("key", gate.key)):
        if value is not None:
            raise ApprovalError(f"{name} did not run: its `{option}` needs an inbox. {fix}")

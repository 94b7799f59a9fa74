"""What a tool's own callables say about one set of arguments. This needs no run."""

import hashlib
import hmac
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import cast

from ..._flow import Flow
from ..._model.decimals import DETAILS, decimal_paths
from ..._model.errors import ApprovalError, Refused
from ..._model.event_types import StoredPreview
from ..._model.json_types import Json, JsonObject
from ..._model.limits import MAX_DESCRIPTION
from ..._model.origins import Origins
from ..._model.policy import Policy
from ..._model.preview import Diff, Preview, loaded_preview, stored_preview, within_limits
from ..._model.text import MASK, J, call_text, prose, scrubbed, shortened
from ..._model.values import digest, identical, jsonable, over_limit
from ..._tools.arguments import Arguments, Binder
from .default_pins import diff_pins
from .hooks import ORIGINS, RUN, Hook, Run, Template, nearest
from .options import Gate

_MAX_KEY = 1_000
ARGS_PIN = "args"
PREVIEW_PIN = "preview"


class ToolRules:
    """It remembers each redacted value that it meets, and masks it from then on."""

    def __init__(self, gate: Gate, name: str, binder: Binder, config: object, secret: str) -> None:
        self._gate = gate
        self._name = name
        self._binder = binder
        self._config = config
        self._secret = secret
        given = binder.given
        hidden = gate.hidden(given, with_unknown=True)
        self._secrets: list[Json] = [jsonable(given[key]) for key in hidden if key in given]
        for name in gate.redact:
            with suppress(KeyError, ValueError):
                self._secrets.append(jsonable(binder.injected[name]))
        self._decimal_details: list[str] = []
        self._hidden_details = set(gate.redact) - gate.signature.names - given.keys()
        """The names in `redact` that are no arguments. Only `details` can show them to be right."""
        self._detail_names: set[str] | None = None

    def scrub(self, value: J) -> J:
        return scrubbed(value, self._secrets) if self._secrets else value

    def _note_secrets(self, arguments: Arguments) -> None:
        self._secrets += [each for each in arguments.secrets.values() if each not in self._secrets]

    def _values(self, arguments: Arguments) -> dict[str, object]:
        self._note_secrets(arguments)
        signature = self._gate.signature
        values = {**self._binder.injected, **signature.by_name(arguments.parsed)}
        values[RUN] = Run(self._config, self._binder.tool_call_id)
        if (origins := self.origins(arguments)) is not None:
            values[ORIGINS] = origins
        if signature.config_name:
            values[signature.config_name] = self._config
        return values

    def origins(self, arguments: Arguments) -> Origins | None:
        """Where these values come from. None unless the tool has that option."""
        return None

    def call(self, hook: Hook, arguments: Arguments) -> Flow[object]:
        """Ask a feature's callable about the arguments."""
        return hook(self._values(arguments))

    def validate(self, arguments: Arguments) -> Flow[None]:
        """Raises Refused."""
        try:
            yield from self._apply_rules(arguments)
        except Refused:
            yield from self.learn_secrets(arguments)
            raise

    def learn_secrets(self, arguments: Arguments) -> Flow[None]:
        """Look the redacted details up, so that a refusal or an error cannot repeat them."""
        if self._gate.details and set(self._gate.redact) - self._gate.signature.names:
            with suppress(ApprovalError, Refused):
                yield from self.facts(arguments)

    def _require_known_redactions(self) -> None:
        """Raises if the details have shown a name in `redact` to fit nothing."""
        if self._detail_names is None:
            return
        for name in sorted(self._hidden_details - self._detail_names):
            known = self._gate.signature.names | self._detail_names
            raise ApprovalError(
                f"{self._name} did not run, and nobody was asked: `redact` names {name!r}, which "
                f"is neither an argument nor a detail. {nearest(name, known)} If only some calls "
                "have that detail, return it as None for the others. Then resume the thread."
            )

    def refused_arguments(self) -> JsonObject:
        """What the record of a refused call may show of its arguments."""
        self._require_known_redactions()
        shown = self._binder.masked(self._binder.given, refused=True)
        if self._hidden_details and self._detail_names is None:
            return dict.fromkeys(shown, MASK)  # any of them may be what a misspelt name means
        return shown

    def _apply_rules(self, arguments: Arguments) -> Flow[None]:
        self._note_secrets(arguments)
        if not self._gate.validate:
            return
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

    def unmasked_details(self, arguments: Arguments) -> Flow[object]:
        """What `details` returns, neither checked nor masked. It must not be stored or shown."""
        if self._gate.details is None:
            return None
        return (yield from self._gate.details(self._values(arguments)))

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
            self._decimal_details = decimal_paths(made, DETAILS)
            for name in gate.pinned_details:
                if name not in details:
                    raise hook.error(
                        f"has no {name!r}, which `pin` names ({nearest(name, details)})",
                        "Return it, as None if there is no value",
                    )
            self._detail_names = set(details)
        pins = {f"details.{name}": self._hash(details[name]) for name in gate.pinned_details}
        if arguments.secrets:
            pins[ARGS_PIN] = self._hash(arguments.secrets)
        self._secrets += [details[name] for name in gate.redact if name in details]
        masked = {name: MASK if name in gate.redact else value for name, value in details.items()}
        return scrubbed(masked, self._secrets), pins

    def decimals(self, arguments: Arguments) -> list[str]:
        """The paths of the Decimals in the arguments, and in the details that `facts` last gave."""
        signature = self._gate.signature
        own = {
            signature.key(name, arguments.supplied): value
            for name, value in arguments.parsed.items()
            if name not in signature.injected
        }
        if identical(own, arguments.fixed["args"]):  # all is JSON already
            return [*self._decimal_details]
        in_args = [path for path in decimal_paths(own) if not path.startswith(DETAILS)]
        return in_args + self._decimal_details

    def preview(self, arguments: Arguments) -> Flow[tuple[StoredPreview | None, dict[str, str]]]:
        """The preview as shown, and keyed hashes of what is pinned in it. Raises Refused."""
        if (hook := self._gate.preview) is None:
            return None, {}
        made = yield from hook(self._values(arguments))
        made = [*made] if isinstance(made, tuple) else made
        for part in made if isinstance(made, list) else [] if made is None else [made]:
            if not isinstance(part, str | Diff):
                kind = type(part).__name__
                raise hook.error(f"returned a {kind}", "Return a text, a Diff or a list of those")
        preview = cast("Preview | None", made)
        whole = None if preview is None else stored_preview(preview)
        pins = diff_pins(preview, self._hash) if self._gate.pins_by_default else {}
        if self._gate.pins_preview:
            pins[PREVIEW_PIN] = self._hash(cast(Json, whole))
        if not preview:
            return None, pins
        masked = loaded_preview(stored_preview(preview, self.scrub))
        assert masked is not None
        return stored_preview(within_limits(masked)), pins

    def description(self, arguments: Arguments) -> Flow[str]:
        gate = self._gate
        if gate.description is None:
            return call_text(self._name, arguments.fixed["args"])
        text = yield from self._text(gate.description, self._values(arguments), gate.redact)
        return prose(shortened(self.scrub(text), MAX_DESCRIPTION))

    def _text(
        self, source: Hook | Template, values: dict[str, object], masked: Collection[str]
    ) -> Flow[str]:
        if isinstance(source, Template):
            return source.render(values, masked)
        text = yield from source(values)
        if not isinstance(text, str):
            raise source.error(f"returned a {type(text).__name__}", "Return a string")
        return text

    def _hash(self, value: Json) -> str:
        return hmac.new(self._secret.encode(), digest(value).encode(), hashlib.sha256).hexdigest()

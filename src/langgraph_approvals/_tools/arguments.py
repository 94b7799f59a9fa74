"""Fixing a call's arguments when it asks, and arriving at the same values when it runs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from .._model.state import Event
from .._model.text import MASK
from .._model.values import jsonable, same
from .objects import detached
from .signature import BadArguments, Signature


class ArgumentRules(Protocol):
    """What a gate's options say about a tool's arguments."""

    signature: Signature

    def hidden(self, given: Iterable[str] = (), *, with_unknown: bool = False) -> set[str]: ...


@dataclass(frozen=True, slots=True)
class Arguments:
    supplied: dict[str, Any]
    """Before the tool's validators, without the injected ones."""
    parsed: dict[str, Any]
    """What the tool's body gets."""
    fixed: dict[str, Any]
    """For the ledger: `args`, `parsed_args` and `defaulted`, as JSON with masks."""
    secrets: dict[str, Any]
    """The redacted values, as JSON."""


class Changed(Exception):
    """The tool no longer gives the values that the reviewer saw. `now` is what it gives."""

    def __init__(self, now: Arguments) -> None:
        self.now = now


@dataclass(frozen=True, slots=True)
class Binder:
    """One call's live arguments, and the ways from them or from the ledger to `Arguments`."""

    gate: ArgumentRules
    given: dict[str, Any]
    injected: dict[str, Any]
    tool_call_id: str | None

    def masked(self, args: Mapping[str, Any], *, refused: bool = False) -> dict[str, Any]:
        hidden = self.gate.hidden(args, with_unknown=refused)
        return {key: MASK if key in hidden else _json(value) for key, value in args.items()}

    def fresh(self) -> Arguments:
        return self._describe(self.given, self._parse(self.given))

    def as_recorded(self, record: Event, *, edited: bool) -> Arguments:
        """The values that a `requested` or `checked` event shows."""
        expected: Any = record.get("parsed_args", record["args"])
        tries = self._tries(record["args"], record.get("defaulted", ()), as_given=not edited)
        found = self._reach(tries, expected, whole=True)
        fixed = {key: record.get(key) for key in found.fixed}
        return Arguments(found.supplied, found.parsed, fixed, found.secrets)

    def after_edit(self, asked: Event, args: dict[str, Any]) -> Arguments:
        """An edit's values. A default that the reviewer left alone stays as it was fixed."""
        old = asked["args"]
        kept = [k for k in asked.get("defaulted", ()) if k in args and same(args[k], old[k])]
        shown: Any = asked.get("parsed_args", old)
        expected = {key: shown[key] for key in kept if key in shown}
        for key in self._derived(args, kept, expected):
            del expected[key]
            args = {name: value for name, value in args.items() if name != key}
        return self._reach(self._tries(args, kept, as_given=False), expected, whole=False)

    def _derived(self, args: dict[str, Any], kept: list[str], was: dict[str, Any]) -> list[str]:
        """The defaults that the tool works out from values that the edit has changed."""
        if not was:
            return []
        try:
            edited = next(self._tries(args, kept, as_given=False))
            after = self._shown(self._describe(edited, self._parse(edited)))
            moved = [key for key in was if not same(after.get(key), was[key])]
            before = self._shown(self.fresh()) if moved else {}
        except BadArguments:
            return []
        return [key for key in moved if same(before.get(key), was[key])]

    def _tries(
        self, args: dict[str, Any], defaulted: Any, *, as_given: bool
    ) -> Iterator[dict[str, Any]]:
        if as_given:
            yield self.given
        hidden = self.gate.hidden(args)
        full = {}
        for key, value in args.items():
            if key in self.given and (key in hidden or same(_json(self.given[key]), value)):
                full[key] = self.given[key]  # code may have passed an object, and not JSON
            elif key not in hidden:
                full[key] = value
        # Pydantic does not validate a default, so passing it in can give another result.
        yield {key: value for key, value in full.items() if key not in defaulted}
        if defaulted:
            yield full

    def _reach(
        self, tries: Iterator[dict[str, Any]], expected: dict[str, Any], *, whole: bool
    ) -> Arguments:
        """Parse each try until one gives the expected values. Failing that, put them back."""

        def fits(found: Arguments) -> bool:
            shown = self._shown(found)
            return same(shown if whole else {key: shown.get(key) for key in expected}, expected)

        nearest: Arguments | None = None
        failure: BadArguments | None = None
        for supplied in tries:
            try:
                found = self._describe(supplied, self._parse(supplied))
            except BadArguments as error:
                failure = failure or error
                continue
            if fits(found):
                return found
            nearest = found
        if nearest is None:
            assert failure
            raise failure
        # A validator that reads the clock, say, or one that a deploy has changed.
        signature = self.gate.signature
        parsed, shown = dict(nearest.parsed), self._shown(nearest)
        try:
            for name in parsed.keys() - signature.injected:
                key = signature.key(name, nearest.supplied)
                if key in expected and not same(shown[key], expected[key]):
                    parsed[name] = signature.restore(name, parsed[name], expected[key])
                    is_plain_default = not (key in nearest.supplied or name in signature.generated)
                    if is_plain_default and parsed[name] is not None:
                        self._parse({**nearest.supplied, key: parsed[name]})  # is it still allowed?
        except Exception:
            raise Changed(nearest) from None
        if not fits(restored := self._describe(nearest.supplied, parsed)):
            raise Changed(nearest)
        return restored

    def _parse(self, supplied: dict[str, Any]) -> dict[str, Any]:
        # A copy, since validators and effects may change lists and dicts in place.
        return self.gate.signature.parse({**detached(supplied), **self.injected}, self.tool_call_id)

    def _shown(self, found: Arguments) -> dict[str, Any]:
        shown: dict[str, Any] = found.fixed["parsed_args"]
        return found.fixed["args"] if shown is None else shown

    def _describe(self, supplied: dict[str, Any], parsed: dict[str, Any]) -> Arguments:
        key_of, injected = self.gate.signature.key, self.gate.signature.injected
        own = {key_of(name, supplied): v for name, v in parsed.items() if name not in injected}
        result = self.masked(own)
        args = _filled(self.masked(supplied), result)
        hidden = self.gate.hidden(own)
        return Arguments(
            supplied,
            parsed,
            {
                "args": args,
                "parsed_args": None if same(args, result) else result,
                "defaulted": [key for key in own if key not in supplied] or None,
            },
            {key: _json(value) for key, value in own.items() if key in hidden},
        )


def _json(value: Any) -> Any:
    try:
        return jsonable(value)
    except ValueError:  # a validator may turn an id into any object
        return f"<{type(value).__name__}>"


def _with_defaults(given: Any, result: Any) -> Any:
    """Add the keys that parsing added, at any depth, where it took none away."""
    if isinstance(given, dict) and isinstance(result, dict) and given.keys() <= result.keys():
        return _filled(given, result)
    if isinstance(given, list) and isinstance(result, list) and len(given) == len(result):
        return list(map(_with_defaults, given, result))
    return given


def _filled(given: dict[str, Any], result: dict[str, Any]) -> dict[str, Any]:
    kept = {key: _with_defaults(value, result.get(key)) for key, value in given.items()}
    return kept | {key: value for key, value in result.items() if key not in given}

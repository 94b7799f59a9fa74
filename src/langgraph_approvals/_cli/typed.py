"""Reading the values that a reviewer types, as the request's schema wants them."""

import copy
import json
import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from .._model.request import ApprovalRequest
from .._model.schema import resolved
from .._model.text import clipped, shown
from .._model.values import MAX_DIGITS, over_limit

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)")
_LIKE_A_NUMBER = re.compile(r"[+-]?[\d.,' _\u00a0\u202f]*\d[\d.,]*")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_KINDS = {
    bool: "boolean", int: "number", float: "number", list: "array", dict: "object", str: "string",
}  # fmt: skip


class Form:
    """The fields of an edit's arguments or of a decision's data, and their values so far."""

    def __init__(self, schema: Any, root: Mapping[str, Any], values: Mapping[str, Any]) -> None:
        self._root = root
        self._schema = schema
        self.values = copy.deepcopy(dict(values))

    @classmethod
    def for_args(cls, request: ApprovalRequest) -> "Form":
        action = _decision_fields(request, "edit").get("edited_action", {})
        schema = action.get("properties", {}).get("args", {})
        return cls(schema, request.response_schema or {}, request.args)

    @classmethod
    def for_data(cls, request: ApprovalRequest) -> "Form":
        fields = _decision_fields(request, "approve") or _decision_fields(request, "edit")
        return cls(fields.get("data", {}), request.response_schema or {}, {})

    @property
    def names(self) -> list[str]:
        options = self._options(self._schema)
        return [name for option in options for name in option.get("properties", {})]

    def requires(self, name: str) -> bool:
        return any(name in option.get("required", ()) for option in self._options(self._schema))

    def hint(self, name: str) -> str:
        """What a field takes, in a few words."""
        options = self._options(self._inside(self._schema, name))
        choices = [str(value) for option in options for value in option.get("enum", ())]
        return " or ".join(choices or sorted(self._kinds(self._inside(self._schema, name), None)))

    def fill(self, entries: Iterable[str]) -> None:
        """Apply entries of the forms `NAME=VALUE`, `NAME:=JSON` and `{"NAME": JSON, ...}`."""
        seen: set[str] = set()
        for entry in entries:
            name, equals, text = entry.partition("=")
            if entry.lstrip().startswith("{"):
                pairs = [(key, value, True) for key, value in _json(entry, "The object").items()]
            elif not equals or not name.strip(" :"):
                raise ValueError(
                    f"{clipped(shown(entry), 60)} is not NAME=VALUE. Put no space around the "
                    'sign, and quote a value that has spaces: reason="wrong size".'
                )
            elif name.endswith(":"):
                pairs = [(name[:-1].strip(), _json(text, name[:-1]), True)]
            else:
                pairs = [(name.strip(), text, False)]
            for name, value, is_json in pairs:
                if name in seen:
                    raise ValueError(f"{name} is given twice. Give it once.")
                seen.add(name)
                self.set(name, value, is_json=is_json)

    def set(self, name: str, value: Any, *, is_json: bool = False) -> None:
        """Set a field from typed text. A dotted name reaches into an object or a list."""
        *outer, last = [name] if name in self.values or name in self.names else name.split(".")
        holder: Any = self.values
        schema = self._schema
        for part in outer:
            holder, schema = holder[_key(holder, part, name, True)], self._inside(schema, part)
        key = _key(holder, last, name, False)
        known = [n for option in self._options(schema) for n in option.get("properties", {})]
        is_new = isinstance(holder, dict) and key not in holder
        if is_new and known and key not in known and not self._takes_extras(schema):
            raise ValueError(f"There is no {clipped(name, 60)}. Choose from: {', '.join(known)}.")
        old = None if is_new else holder[key]
        described = self._inside(schema, last)
        if isinstance(value, str) and not is_json:
            value = _read(value, self._kinds(described, old), old, name)
        else:
            value = self._from_json(value, described, old, name)
        holder[key] = value

    def _from_json(self, value: Any, schema: Any, old: Any, name: str) -> Any:
        """The inbox and the tool would both read a number out of a JSON string, at any depth."""
        if isinstance(value, str):
            kinds = self._kinds(schema, old)
            is_numeric = not kinds.isdisjoint({"number", "integer"})
            return _read(value, kinds, old, name) if is_numeric else value
        if isinstance(value, list):
            inner = self._inside(schema, "")
            return [self._from_json(item, inner, None, name) for item in value]
        if isinstance(value, dict):
            return {
                key: self._from_json(item, self._inside(schema, key), None, f"{name}.{key}")
                for key, item in value.items()
            }
        return value

    def _options(self, schema: Any, depth: int = 0) -> list[Mapping[str, Any]]:
        schema = resolved(schema, self._root)
        if not isinstance(schema, Mapping) or depth > 10:
            return []
        inner = [each for word in ("anyOf", "oneOf", "allOf") for each in schema.get(word, ())]
        return [schema, *(found for each in inner for found in self._options(each, depth + 1))]

    def _takes_extras(self, schema: Any) -> bool:
        return any(option.get("additionalProperties") for option in self._options(schema))

    def _inside(self, schema: Any, name: str) -> Any:
        found = [
            option.get("properties", {}).get(name)
            or option.get("items")
            or option.get("additionalProperties")
            for option in self._options(schema)
        ]
        return {"anyOf": found}

    def _kinds(self, schema: Any, old: Any) -> frozenset[str]:
        kinds: list[str] = []
        for option in self._options(schema):
            named = option.get("type", [])
            kinds += [named] if isinstance(named, str) else named
            if not named:
                kinds += [_KINDS.get(type(value), "null") for value in option.get("enum", ())]
        return frozenset(kinds or [_KINDS.get(type(old), "string")])


def _decision_fields(request: ApprovalRequest, kind: str) -> dict[str, Any]:
    options = [each["properties"] for each in (request.response_schema or {}).get("oneOf", ())]
    return next((fields for fields in options if fields["type"]["const"] == kind), {})


def _key(holder: Any, part: str, name: str, must_exist: bool) -> Any:
    if isinstance(holder, dict) and (part in holder or not must_exist):
        return part
    if isinstance(holder, list) and re.fullmatch("[0-9]{1,9}", part) and int(part) < len(holder):
        return int(part)
    raise ValueError(f"There is no {clipped(name, 60)}. Check the name, or give the whole as JSON.")


def _read(text: str, kinds: frozenset[str], old: Any, name: str) -> Any:
    word = text.strip()
    is_numeric = not kinds.isdisjoint({"number", "integer"})
    if "string" in kinds:
        if not (is_numeric and _LIKE_A_NUMBER.fullmatch(word)):
            return text
        if not _NUMBER.fullmatch(word) or _MAYBE_THOUSANDS.fullmatch(word):
            _number(word, name)
        # A Decimal takes both, and text keeps its digits.
        return _number(word, name) if type(old) is int and word.isdigit() else word
    if "null" in kinds and word.lower() in ("null", "none"):
        return None
    if "boolean" in kinds and word.lower() in _TRUTHS:
        return _TRUTHS[word.lower()]
    if not kinds.isdisjoint({"array", "object"}) and (word[:1] in "[{" or not is_numeric):
        return _json(word, name)
    if is_numeric:
        return _number(word, name)
    raise ValueError(f"{name} takes {'true or false' if 'boolean' in kinds else 'only null'}.")


def _number(word: str, name: str) -> int | float:
    if _MAYBE_THOUSANDS.fullmatch(word):
        raise _ambiguous(word, name)
    if len(word) > MAX_DIGITS or not _NUMBER.fullmatch(word):
        raise ValueError(
            f"{name} takes a number, and {clipped(shown(word), 60)} is not a plain one. Write "
            "digits, with a point before any decimals and no separators: 1500 or 1.5."
        )
    return _exact_float(word, name) if "." in word else int(word)


def _ambiguous(word: str, name: str) -> ValueError:
    return ValueError(
        f"{name}: {word} has two readings. Write {word.replace('.', '')} for the whole number, or "
        f"{word}0 for the one with decimals."
    )


def _exact_float(word: str, name: str) -> float:
    number = float(word)
    if not math.isfinite(number) or Decimal(repr(number)) != Decimal(word):
        raise ValueError(f"{name}: {clipped(word, 60)} would be rounded. Give fewer digits.")
    return number


def _json(text: str, name: str) -> Any:
    def decimal(word: str) -> float:
        # A program writes 1.125 and means it, but none writes 1.000 or 2.500.
        if _MAYBE_THOUSANDS.fullmatch(word) and word.endswith("0"):
            raise _ambiguous(word, name)
        return _exact_float(word, name)

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError(f"{name} has a key twice. Give each once.")
        return found

    def constant(word: str) -> None:
        raise ValueError(f"{name}: {word} is not a number that JSON has.")

    try:
        value = json.loads(
            text, parse_float=decimal, object_pairs_hook=members, parse_constant=constant
        )
    except (json.JSONDecodeError, RecursionError) as error:
        why = getattr(error, "msg", "nested too deep")
        raise ValueError(
            f"{name} must be JSON ({why}). In a shell, put it in single quotes: "
            """'["a", "b"]' or '{"a": 1}'."""
        ) from None
    if problem := over_limit(value):
        raise ValueError(f"{name} is too much: {problem}.")
    return value

"""Reading typed numbers and JSON. What could mean two things is refused, never guessed."""

import json
import math
import re
from decimal import Decimal, InvalidOperation
from typing import Any

from ..._model.text import visible
from ..._model.values import MAX_DIGITS, over_limit

_PLAIN = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+(?:"|\\?\Z)', re.DOTALL)
_NUMBER = re.compile(r"-?[0-9][0-9.eE+-]*|NaN|-?Infinity")
_NOT_ASCII = re.compile(r"[^\x20-\x7e\n]")


class Unreadable(ValueError):
    """The message tells the reviewer what to type."""


def exact_decimal(typed: str) -> Decimal:
    text = typed.strip().replace("\N{MINUS SIGN}", "-")
    if len(text) > MAX_DIGITS:
        raise Unreadable(f"A number may have at most {MAX_DIGITS:,} digits.")
    if "," in text:
        raise Unreadable(
            "A comma can mean decimals or thousands. Use a point for decimals and nothing "
            "between thousands, like 1000.50."
        )
    if _GROUPED.fullmatch(text):
        raise Unreadable(
            f"{text} can be read in two ways. Type {text.replace('.', '')} if the point "
            f"separates thousands, or {text}0 if it starts the decimals."
        )
    if not _PLAIN.fullmatch(text):
        raise Unreadable("Type a plain number, like 1000.50, with no spaces, units or separators.")
    try:
        return Decimal(text)
    except InvalidOperation:
        raise Unreadable("This number is out of range.") from None


def number(typed: str, *, whole: bool = False) -> int | float:
    exact = exact_decimal(typed)
    if whole or typed.strip().lstrip("+-\N{MINUS SIGN}").isdigit():
        if exact != exact.to_integral_value():
            raise Unreadable("Type a whole number.")
        if exact.adjusted() >= MAX_DIGITS:
            raise Unreadable(f"A number may have at most {MAX_DIGITS:,} digits.")
        return int(exact)
    value = float(exact)
    if not math.isfinite(value) or Decimal(repr(value)) != exact:
        raise Unreadable("This number cannot be stored exactly. Type it with fewer digits.")
    return value


def json_text(value: Any, indent: int | None = None) -> str:
    """JSON in which every character can be seen, and which reads back as the same value."""

    def escape(found: re.Match[str]) -> str:
        char = found.group()
        return char if visible(char) == char else json.dumps(char)[1:-1]

    return _NOT_ASCII.sub(escape, json.dumps(value, ensure_ascii=False, indent=indent))


def json_value(typed: str, before: str = "") -> Any:
    """Read JSON. A number that stands in `before` is the model's, and is not questioned."""
    known = set(_NUMBER.findall(_STRING.sub('""', before)))
    if re.search("[0-9],[0-9]", _STRING.sub('""', typed)):
        raise Unreadable(
            "A comma between digits can mean one number or two. Use a point for decimals, and "
            "put a space after a comma that separates items."
        )

    def fraction(text: str) -> float:
        return float(text if text in known else number(text))

    try:
        value = json.loads(
            typed, parse_float=fraction, parse_constant=fraction, object_pairs_hook=_once_each
        )
    except json.JSONDecodeError as error:
        raise Unreadable(
            f"This is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})."
        ) from None
    except Unreadable:
        raise
    except (ValueError, RecursionError):
        raise Unreadable("This JSON is nested too deeply, or a number in it is too long.") from None
    if problem := over_limit(value):
        raise Unreadable(f"This is too much: {problem}.")
    return value


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made: dict[str, Any] = {}
    for key, value in pairs:
        if key in made:
            raise Unreadable(f"The key {json_text(key[:80])} appears twice. Remove one.")
        made[key] = value
    return made

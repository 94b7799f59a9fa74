"""What an edit may change."""

import json
from collections.abc import Mapping
from typing import Any

from .event_types import Requested, StoredEdit
from .json_types import JsonObject
from .schema import allows_text
from .text import MASK, clipped, shown
from .values import jsonable, over_limit, same


class BadEdit(ValueError):
    """The edit cannot be applied. The message is the request's `problem`."""

    def __init__(self, message: str, argument: str | None = None) -> None:
        super().__init__(message)
        self.argument = argument


def edited_args(asked: Requested, action: StoredEdit) -> JsonObject:
    """The arguments after an edit, as JSON, with masks in place of redacted values."""
    if action["name"] != asked["name"]:
        raise BadEdit(f"An edit cannot change the tool: keep the name {asked['name']}.")
    old, editable = asked["args"], asked["editable"]
    schema = asked.get("args_schema") or {}
    new = {}
    for name, sent in jsonable(action["args"]).items():
        value = _from_text(sent, old.get(name), schema, name)
        if name in old and (same(value, old[name]) or _is_text_of(sent, old[name])):
            new[name] = old[name]
        elif name in editable:
            new[name] = value
        else:
            choice = ", ".join(editable) or "nothing"
            label = clipped(shown(name), 80)
            raise BadEdit(f"{label} cannot be edited. An edit may change: {choice}.", name)
    for name, value in old.items():
        if name not in editable or name in (asked.get("defaulted") or ()):
            new.setdefault(name, value)
    return new


def _is_text_of(sent: Any, old: Any) -> bool:
    # LangChain's review pages turn every value into text, touched or not.
    if not isinstance(sent, str) or isinstance(old, str):
        return False
    try:
        return same(json.loads(sent), old)
    except (ValueError, RecursionError):
        return False


def _from_text(sent: Any, old: Any, schema: Mapping[str, Any], name: str) -> Any:
    if not isinstance(sent, str) or sent == MASK:
        return sent
    described = schema.get("properties", {}).get(name)
    if allows_text(described, schema) if described is not None else isinstance(old, str):
        return sent
    try:
        value = json.loads(sent)
    except (ValueError, RecursionError):
        return sent
    return sent if over_limit(value) else value


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """What differs between two sets of arguments, a phrase each."""

    def show(args: Mapping[str, Any], name: str) -> str:
        return clipped(shown(args[name]), 500) if name in args else "nothing"

    return [
        f"{name} from {show(old, name)} to {show(new, name)}"
        for name in {**old, **new}
        if name not in old or name not in new or not same(old[name], new[name])
    ]

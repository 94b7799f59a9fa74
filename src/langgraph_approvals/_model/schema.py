"""The JSON Schema of the decisions that a request allows."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from .event_types import Requested

Schema = dict[str, Any]
_INDEX = re.compile("0|[1-9][0-9]{0,8}")
_TEXT = {"type": "string"}
_OPTIONAL_TEXT = {"type": ["string", "null"]}


def decision_schema(asked: Requested) -> Schema:
    """Build it from a `requested` event's name, allowed decisions and two stored schemas."""
    options: list[Schema] = []
    for kind in asked["allowed_decisions"]:
        here = f"/oneOf/{len(options)}/properties"
        fields: Schema = {"type": {"const": kind}}
        required = ["type"]
        if kind == "edit":
            args = _embedded(
                asked.get("args_schema") or {"type": "object"},
                f"{here}/edited_action/properties/args",
            )
            action = {"name": {"const": asked["name"]}, "args": args}
            fields["edited_action"] = _object(action, ["name", "args"])
            required.append("edited_action")
        elif kind == "respond":
            fields["message"] = _TEXT
            required.append("message")
        elif kind == "reject":
            fields["message"] = _OPTIONAL_TEXT
        if kind in ("approve", "edit") and (data := asked.get("data_schema")):
            fields["data"] = _embedded(data, f"{here}/data")
            if data.get("required"):
                required.append("data")
        fields["by"] = _OPTIONAL_TEXT
        options.append({"title": kind.capitalize(), **_object(fields, required)})
    return {"title": "Decision", "oneOf": options}


def edit_schema(tool_schema: Schema, editable: Collection[str], redact: Collection[str]) -> Schema:
    """The schema of an edit's arguments. Those that cannot be edited are read-only and optional."""
    fields = {}
    for name, described in tool_schema.get("properties", {}).items():
        if name in editable:
            fields[name] = described
        elif name in redact or not isinstance(described, dict):
            fields[name] = {"readOnly": True}  # no type, so that a mask fits; and no default
        else:
            fields[name] = {**described, "readOnly": True}
    required = [name for name in tool_schema.get("required", ()) if name in editable]
    kept: Schema = {key: tool_schema[key] for key in ("$defs", "definitions") if key in tool_schema}
    return {"type": "object", "properties": fields, "required": required, **kept}


def resolved(described: Any, root: Mapping[str, Any]) -> Any:
    """Follow a reference within `root`. One that leads elsewhere gives an empty schema."""
    for _ in range(20):
        if not isinstance(described, Mapping) or not isinstance(ref := described.get("$ref"), str):
            return described
        described = root if ref.startswith("#") else {}
        for part in ref.split("/")[1:]:
            described = _member(described, part.replace("~1", "/").replace("~0", "~"))
    return {}


def _member(holder: Any, key: str) -> Any:
    if isinstance(holder, list) and _INDEX.fullmatch(key) and int(key) < len(holder):
        return holder[int(key)]
    return holder.get(key, {}) if isinstance(holder, Mapping) else {}


def allows_text(described: Any, root: Mapping[str, Any], depth: int = 0) -> bool:
    described = resolved(described, root)
    if not isinstance(described, Mapping) or depth > 10:
        return True
    if options := described.get("anyOf") or described.get("oneOf"):
        return any(allows_text(option, root, depth + 1) for option in options)
    if "enum" in described:
        return any(isinstance(value, str) for value in described["enum"])
    return "string" in described.get("type", "string")


def _object(fields: Schema, required: list[str]) -> Schema:
    return {
        "type": "object",
        "properties": fields,
        "required": required,
        "additionalProperties": False,
    }


def _embedded(schema: Any, pointer: str) -> Any:
    """Copy a schema that is to stand at `pointer`, so that its references still resolve."""
    if isinstance(schema, list):
        return [_embedded(item, pointer) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: f"#{pointer}{value[1:]}"
        if key == "$ref" and isinstance(value, str) and value.startswith("#")
        else _embedded(value, pointer)
        for key, value in schema.items()
    }

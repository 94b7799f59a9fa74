"""What a JSON Schema says about one field."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._caching import cached_property
from .._model.json_types import Json
from .._model.schema import resolved

_MAX_DEPTH = 10
_UNIONS = ("anyOf", "oneOf", "allOf")
_TYPES = {
    bool: "boolean", int: "number", float: "number", list: "array", dict: "object", str: "string",
}  # fmt: skip


def type_of(value: object, otherwise: str) -> str:
    return _TYPES.get(type(value), otherwise)


@dataclass(frozen=True)
class FieldSchema:
    """The schemas of which any may describe a value, and the one in which references lead."""

    schemas: Sequence[Json]
    root: Mapping[str, Json]

    @classmethod
    def whole(cls, schema: Mapping[str, Json] | None) -> "FieldSchema":
        return cls([schema], schema or {})

    @cached_property
    def _parts(self) -> list[Mapping[str, Any]]:
        # Each once, or a recursive union would double them at every level.
        found: dict[int, Mapping[str, Any]] = {}

        def visit(schema: Json, depth: int) -> None:
            target = resolved(schema, self.root) if depth <= _MAX_DEPTH else None
            part: Mapping[str, Any] = target if isinstance(target, Mapping) else {}
            if id(part) not in found:
                found[id(part)] = part
                for inner in (each for word in _UNIONS for each in part.get(word, ())):
                    visit(inner, depth + 1)

        for schema in self.schemas:
            visit(schema, 0)
        return list(found.values())

    @property
    def _options(self) -> list[Mapping[str, Any]]:
        return [part for part in self._parts if not any(map(part.get, _UNIONS))]

    @cached_property
    def types(self) -> frozenset[str]:
        """The JSON types that it names, or that its listed values have."""
        return frozenset(kind for part in self._parts for kind in _types(part))

    @property
    def is_typed(self) -> bool:
        """Whether each of its options names a type."""
        return bool(self._options) and all("type" in option for option in self._options)

    @property
    def is_numeric(self) -> bool:
        return not self.types.isdisjoint({"number", "integer"})

    @property
    def listed(self) -> list[Json]:
        """The values that it spells out, whatever else it takes."""
        return [value for part in self._parts for value in part.get("enum", ())]

    @property
    def choices(self) -> list[Json]:
        """All the values that it takes, if they are few."""
        some = [_choices(option) for option in self._options]
        return [value for each in some for value in each] if all(some) else []

    @property
    def names(self) -> list[str]:
        return list({name: 0 for part in self._parts for name in part.get("properties", {})})

    @property
    def takes_extras(self) -> bool:
        return any(part.get("additionalProperties") for part in self._parts)

    @property
    def has_pattern(self) -> bool:
        return any("pattern" in part for part in self._parts)

    def requires(self, name: str) -> bool:
        return any(name in part.get("required", ()) for part in self._parts)

    def says(self, keyword: str, otherwise: object = None) -> object:
        """A keyword beside its type, such as its title or its default."""
        own = (each for each in self.schemas if isinstance(each, Mapping) and keyword in each)
        return next((each[keyword] for each in own), otherwise)

    @property
    def sole(self) -> Mapping[str, Json]:
        """Its one option but null, with its format and limits. Empty if it has several."""
        others = [option for option in self._options if option.get("type") != "null"]
        return others[0] if len(others) == 1 else {}

    def member(self, key: str | int) -> "FieldSchema":
        """The schema of one member of an object, or of one item of a list."""
        inner = [each for part in self._parts for each in _members(part, key)]
        return FieldSchema([each for each in inner if isinstance(each, Mapping)], self.root)


def _members(part: Mapping[str, Any], key: str | int) -> Iterator[Json]:
    if isinstance(key, int):
        items = part.get("items")
        fixed = items if isinstance(items, list) else part.get("prefixItems", ())
        yield fixed[key] if key < len(fixed) else items
    elif key in part.get("properties", {}):
        yield part["properties"][key]
    else:
        yield part.get("additionalProperties")
        yield from part.get("patternProperties", {}).values()


def _types(part: Mapping[str, Any]) -> list[str]:
    if named := part.get("type"):
        return [str(each) for each in named] if isinstance(named, list) else [str(named)]
    return [type_of(value, "null") for value in part.get("enum", ())]


def _choices(option: Mapping[str, Any]) -> list[Json]:
    if "const" in option:
        return [option["const"]]
    if isinstance(option.get("enum"), list):
        return list(option["enum"])
    few: dict[str, list[Json]] = {"boolean": [True, False], "null": [None]}
    types = _types(option)
    return [value for kind in types for value in few[kind]] if set(types) <= few.keys() else []

"""What is known of a tool's arguments: their types from its schema, and the values of its calls.

Proposals, the reading of typed terms and the cautions about them all go by this.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from .._caching import cached_property
from .._model.event_types import Requested
from .._review.field_schema import FieldSchema
from .model.call_values import (
    ASSESSOR,
    DETAILS,
    MISSING,
    RISK,
    UNREADABLE,
    CallValues,
    Kind,
    is_argument,
    is_path_part,
    kind_of,
    values_of,
)
from .model.conditions import equal
from .model.path_names import Namer, namer

ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9].*)?")
_INDEX = re.compile("[0-9]{1,9}")
_KINDS: dict[str, Kind] = {
    "array": "json",
    "boolean": "boolean",
    "integer": "number",
    "number": "number",
    "object": "json",
    "string": "text",
}


@dataclass(frozen=True)
class Field:
    """One path of a tool's calls.

    Attributes:
        values: What the calls had there, newest first.
        is_redacted: Whether each call that had it hides it.
        origins: Every origin that a value there has had. None if no call has traced one.
    """

    schema: FieldSchema
    values: Sequence[object] = ()
    is_redacted: bool = False
    origins: Sequence[str] | None = None

    @property
    def exists(self) -> bool:
        return bool(self.values or self.schema.schemas or self.is_redacted)

    @cached_property
    def kinds(self) -> frozenset[Kind]:
        """Empty where nothing says."""
        seen = {kind for value in self.values if (kind := kind_of(value))}
        if any(isinstance(value, Decimal) for value in self.values):
            return frozenset(seen)  # its schema also takes text, which the tool reads as a number
        return frozenset(seen | {_KINDS[each] for each in self.schema.types if each in _KINDS})

    @property
    def takes_null(self) -> bool:
        return "null" in self.schema.types or None in self.values

    @cached_property
    def choices(self) -> Sequence[object]:
        """All the values that it can have, if the schema lists them and the calls bear that out."""
        listed = self.schema.choices
        is_true = all(any(equal(value, each) for each in listed) for value in self.values)
        return listed if is_true else []

    @cached_property
    def texts(self) -> list[str]:
        """The texts that it has had or can have."""
        known = [*self.values, *self.choices]
        return list(dict.fromkeys(each for each in known if isinstance(each, str)))

    @property
    def holds_dates(self) -> bool:
        if self.texts:
            return all(map(ISO_DATE.fullmatch, self.texts))
        return self.schema.sole.get("format") in ("date", "date-time")

    def has_had(self, wanted: object) -> bool:
        return any(equal(value, wanted) for value in self.values)


class Outline:
    """A tool, as some of its calls and its newest schema show it.

    Attributes:
        calls: Newest first.
        schema: Empty for a tool that allows no edit, since its requests keep none.
    """

    def __init__(self, calls: Sequence[CallValues], schema: FieldSchema) -> None:
        self.calls = calls
        self.schema = schema
        self._fields: dict[str, Field] = {}

    @classmethod
    def of(cls, requests: Sequence[Requested]) -> Self:
        schema = requests[0].get("args_schema") if requests else None
        return cls([values_of(each) for each in requests], FieldSchema.whole(schema))

    @cached_property
    def arguments(self) -> list[str]:
        """Their names, also of those that every call has left out."""
        given = (name for call in self.calls for name in call.args)
        return list(dict.fromkeys([*self.schema.names, *given]))

    @cached_property
    def paths(self) -> list[str]:
        """Those that take a condition: the arguments, their members, the details and the risk."""
        inner = (path for call in self.calls for path in call.paths())
        found = dict.fromkeys([*filter(is_path_part, self.arguments), *inner])
        fields = {path: self.field(path) for path in found}
        readable = [path for path, each in fields.items() if not each.is_redacted or each.origins]
        assessed = [RISK, ASSESSOR] if self.field(ASSESSOR).exists else []
        return [*sorted(readable, key=lambda path: path.startswith(DETAILS)), *assessed]

    @cached_property
    def label(self) -> Namer:
        return namer([*self.arguments, *self.paths])

    @property
    def numbers(self) -> list[str]:
        """The paths that can be added up."""
        return [path for path in self.paths if path != RISK and "number" in self.field(path).kinds]

    def field(self, path: str) -> Field:
        if path not in self._fields:
            had = list(self._values_at(path))
            values = [each for each in had if each is not UNREADABLE]
            is_redacted = bool(had) and not values
            traced = [each for call in self.calls for each in call.sources(path)]
            origins = sorted({origin for each in traced for origin in each}) if traced else None
            self._fields[path] = Field(self._schema_at(path), values, is_redacted, origins)
        return self._fields[path]

    def _values_at(self, path: str) -> Iterator[object]:
        for call in self.calls:
            if (value := call.at(path)) is not MISSING:
                yield value

    def _schema_at(self, path: str) -> FieldSchema:
        if not is_argument(path):
            return FieldSchema([], {})
        schema = self.schema
        for part in path.split("."):
            schema = schema.member(int(part) if _INDEX.fullmatch(part) else part)
        return schema

"""Form fields made from a JSON Schema, and the values that a filled-in form stands for."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ..._model.schema import resolved
from ..._model.text import visible
from ..._model.values import same
from . import reading
from .reading import Unreadable, json_text

ABSENT: Any = object()
Kind = Literal["text", "integer", "number", "either", "choice", "json"]
"""`either` takes a number or text, as a Decimal does."""

_LOOKS_NUMERIC = re.compile(r"[-+\u2212\s.,'\u2019_]*\d[\d\s.,'\u2019_]*-?")


@dataclass
class Field:
    """One control. Its `key` is a position, since a name may hold anything."""

    key: str
    name: str
    kind: Kind
    old: Any = ABSENT
    label: str = ""
    help: str = ""
    required: bool = False
    nullable: bool = False
    default: Any = ABSENT
    choices: list[Any] = field(default_factory=list)
    schema: Mapping[str, Any] = field(default_factory=dict)
    root: Mapping[str, Any] = field(default_factory=dict)
    """The schema within which the references of `schema` lead."""
    text: str = ""
    """What the control holds."""
    error: str | None = None

    def text_of(self, value: Any) -> str:
        if value is ABSENT or (value is None and self.kind not in ("json", "choice")):
            return ""
        if self.kind in ("json", "choice"):
            return json_text(value, indent=2 if self.kind == "json" else None)
        return lines(value) if isinstance(value, str) else json_text(value)

    @property
    def is_optional(self) -> bool:
        return self.old is ABSENT and not self.required

    @property
    def options(self) -> list[tuple[str, str]]:
        def label(value: Any) -> str:
            if isinstance(value, bool):
                return "Yes (true)" if value else "No (false)"
            plain = all(isinstance(each, str) and each for each in self.choices)
            return str(value) if plain else json_text(value)

        blank = [("", "Choose…")] if self.old is ABSENT else []
        return blank + [(json_text(value), label(value)) for value in self.choices]

    @property
    def rows(self) -> int:
        """0 for a one-line control, which would drop line ends."""
        texts = self.text + self.text_of(self.old)
        if self.kind != "json" and "\n" not in texts and len(self.text) <= 60:
            return 0
        return min(max(self.text.count("\n") + 1, len(self.text) // 70 + 1, 3), 18)

    @property
    def hint(self) -> str:
        hints = {"integer": "A whole number.", "number": "A number, like 1000.50."}
        said = [self.help, hints.get(self.kind, "")]
        if self.kind == "json":
            is_text = isinstance(self.old, str)
            said.append("As JSON, so keep the quotes and escapes." if is_text else "As JSON.")
        if self.old is ABSENT and self.default not in (ABSENT, None, ""):
            said.append(f"Left empty, it is {json_text(self.default)}.")
        elif self.old is not ABSENT and self.nullable and self.kind not in ("json", "choice"):
            said.append("Empty means null.")
        return " ".join(part for part in said if part)

    def value(self) -> Any:
        """What the control's text stands for. Raises Unreadable."""
        text = self.text
        if self.old is not ABSENT and text == self.text_of(self.old):
            return self.old
        if not (text if self.kind == "text" and self.old is not ABSENT else text.strip()):
            if self.is_optional:
                return ABSENT
            if self.nullable:
                return None
            if self.old is ABSENT or self.kind != "text":
                raise Unreadable("Fill this in.")
        match self.kind:
            case "integer" | "number":
                return reading.number(text, whole=self.kind == "integer")
            case "either" if _LOOKS_NUMERIC.fullmatch(text):
                if isinstance(self.old, int | float):
                    return reading.number(text)
                reading.exact_decimal(text)
                return text.strip().replace("\N{MINUS SIGN}", "-")
            case "choice":
                for choice in self.choices:
                    if json_text(choice) == text:
                        return choice
                raise Unreadable("Choose one of the listed values.")
            case "json":
                value = reading.json_value(text, self.text_of(self.old))
                # The model's own are not questioned, wherever in the value they have moved.
                for quoted in self._quoted_numbers(value) - self._quoted_numbers(self.old):
                    reading.exact_decimal(quoted)
                return value
        had_crlf = isinstance(self.old, str) and "\r\n" in self.old
        return text.replace("\n", "\r\n") if had_crlf else text

    def _quoted_numbers(self, value: Any) -> Counter[str]:
        return Counter(_read_as_numbers(value, [self.schema], self.root))


def lines(text: str) -> str:
    """Browsers send every line end as CR LF, whatever it was."""
    return text.replace("\r\n", "\n")


def edit_fields(asked: Mapping[str, Any], tried: Mapping[str, Any] | None = None) -> list[Field]:
    """The editable arguments. `tried` is an earlier edit that the tool's rules sent back."""
    schema, args = asked.get("args_schema", {}), asked["args"]
    fields = []
    for position, name in enumerate(asked["editable"]):
        made = _field(f"arg-{position}", name, schema, args.get(name, ABSENT))
        made.label = name
        if tried and name in tried and _fits(made.kind, tried[name]):
            made.text = made.text_of(tried[name])
        fields.append(made)
    return fields


def data_fields(asked: Mapping[str, Any]) -> list[Field]:
    """What the tool's `response_schema` asks the reviewer to add."""
    schema = asked.get("data_schema", {})
    names = resolved(schema, schema).get("properties", {})
    return [_field(f"data-{at}", name, schema, ABSENT) for at, name in enumerate(names)]


def read(fields: Sequence[Field], form: Mapping[str, str]) -> dict[str, Any]:
    """The values by name. Each field keeps what was typed, and its error if it has one."""
    values = {}
    for each in fields:
        each.text = lines(form.get(each.key, each.text_of(each.old)))
        try:
            if (value := each.value()) is not ABSENT:
                values[each.name] = value
        except Unreadable as error:
            each.error = str(error)
    return values


def _field(key: str, name: str, root: Mapping[str, Any], old: Any) -> Field:
    top = resolved(root, root)
    described = top.get("properties", {}).get(name)
    described = described if isinstance(described, Mapping) else {}
    options = _options(described, root)
    types = {kind for option in options for kind in _types(option)}
    made = Field(
        key,
        name,
        _kind(types - {"null"}, old),
        old,
        label=str(described.get("title") or name),
        help=str(described.get("description") or ""),
        required=name in top.get("required", ()),
        nullable="null" in types,
        default=described.get("default", ABSENT),
        schema=described,
        root=root,
    )
    listed = [_choices(option) for option in options]
    if all(listed) and types != {"null"}:
        made.kind, made.choices = "choice", [value for some in listed for value in some]
        if old is not ABSENT:
            made.choices = [each for each in made.choices if not same(each, old)]
            made.choices.insert(0, old)
    elif not _fits(made.kind, old):
        made.kind = "json"
    made.text = made.text_of(old)
    return made


def _options(described: Any, root: Mapping[str, Any], depth: int = 0) -> list[Mapping[str, Any]]:
    described = resolved(described, root)
    if not isinstance(described, Mapping) or depth > 3:
        return [{}]
    inner = described.get("anyOf") or described.get("oneOf")
    if not inner and len(described.get("allOf", ())) == 1:
        inner = described["allOf"]
    if not inner:
        return [described]
    return [option for each in inner for option in _options(each, root, depth + 1)]


def _read_as_numbers(value: Any, schemas: Sequence[Any], root: Mapping[str, Any]) -> Iterator[str]:
    """The strings within a value that the tool may take for numbers, as it does for a Decimal."""
    if not isinstance(value, str | dict | list):
        return
    # Each once, or a recursive union would double them at every level.
    options = {id(o): o for each in schemas for o in _options(each, root) if o}.values()
    if isinstance(value, str):
        is_numeric = any(kind in ("integer", "number") for o in options for kind in _types(o))
        if is_numeric and _LOOKS_NUMERIC.fullmatch(value):
            yield value
    elif options:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            inner = [each for option in options for each in _within(option, key)]
            yield from _read_as_numbers(item, inner, root)


def _within(option: Mapping[str, Any], key: str | int) -> list[Any]:
    """The schemas that may describe one member of an object or a list."""
    if isinstance(key, int):
        items = option.get("items")
        fixed = items if isinstance(items, list) else option.get("prefixItems", ())
        return [fixed[key] if key < len(fixed) else items]
    if key in option.get("properties", {}):
        return [option["properties"][key]]
    return [option.get("additionalProperties"), *option.get("patternProperties", {}).values()]


def _types(option: Mapping[str, Any]) -> list[str]:
    kind = option.get("type", "any")
    return [str(each) for each in kind] if isinstance(kind, list) else [str(kind)]


def _choices(option: Mapping[str, Any]) -> list[Any]:
    if "const" in option:
        return [option["const"]]
    if isinstance(option.get("enum"), list):
        return list(option["enum"])
    few: dict[str, list[Any]] = {"boolean": [True, False], "null": [None]}
    types = _types(option)
    return [value for kind in types for value in few[kind]] if set(types) <= few.keys() else []


def _kind(types: set[str], old: Any) -> Kind:
    if types == {"string"} or (types == {"any"} and isinstance(old, str)):
        return "text"
    if types == {"integer"}:
        return "integer"
    if types and types <= {"integer", "number"}:
        return "number"
    return "either" if types and types <= {"integer", "number", "string"} else "json"


def _fits(kind: Kind, value: Any) -> bool:
    """Whether a control of this kind can hold the value, and give it back."""
    if value is ABSENT or value is None or kind in ("json", "choice"):
        return True
    if isinstance(value, str):
        plain = lines(value)
        return visible(plain) == plain and value in (plain, plain.replace("\n", "\r\n"))
    return kind != "text" and type(value) in (int, float)

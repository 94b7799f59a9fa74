"""Form fields made from a JSON Schema, and the values that a filled-in form stands for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..._model.event_types import Requested
from ..._model.field_schema import FieldSchema
from ..._model.input import Unreadable, json_text, read_json, read_text
from ..._model.text import visible
from ..._model.values import same

ABSENT = object()
Kind = Literal["text", "integer", "number", "either", "choice", "json"]
"""`either` takes a number or text, as a Decimal does."""


@dataclass
class Field:
    """One control. Its `key` is a position, since a name may hold anything."""

    key: str
    name: str
    kind: Kind
    schema: FieldSchema
    old: object = ABSENT
    label: str = ""
    help: str = ""
    required: bool = False
    nullable: bool = False
    default: object = ABSENT
    choices: Sequence[object] = field(default_factory=list)
    text: str = ""
    """What the control holds."""
    error: str | None = None

    def text_of(self, value: object) -> str:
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
        def label(value: object) -> str:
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

    def value(self) -> object:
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
        if self.kind == "json":
            return read_json(text, self.schema, self.old)
        if self.kind == "choice":
            for choice in self.choices:
                if json_text(choice) == text:
                    return choice
            raise Unreadable("Choose one of the listed values.")
        if isinstance(self.old, str) and "\r\n" in self.old:
            text = text.replace("\n", "\r\n")
        return text if self.kind == "text" else read_text(text, self.schema, self.old)


def lines(text: str) -> str:
    """Browsers send every line end as CR LF, whatever it was."""
    return text.replace("\r\n", "\n")


def edit_fields(asked: Requested, tried: Mapping[str, object] | None = None) -> list[Field]:
    """The editable arguments. `tried` is an earlier edit that the tool's rules sent back."""
    schema, args = FieldSchema.whole(asked.get("args_schema")), asked["args"]
    fields = []
    for position, name in enumerate(asked["editable"]):
        made = _field(f"arg-{position}", name, schema, args.get(name, ABSENT))
        made.label = name
        if tried and name in tried and _fits(made.kind, tried[name]):
            made.text = made.text_of(tried[name])
        fields.append(made)
    return fields


def data_fields(asked: Requested) -> list[Field]:
    """What the tool's `response_schema` asks the reviewer to add."""
    schema = FieldSchema.whole(asked.get("data_schema"))
    return [_field(f"data-{at}", name, schema, ABSENT) for at, name in enumerate(schema.names)]


def read(fields: Sequence[Field], form: Mapping[str, str]) -> dict[str, object]:
    """The values by name. Each field keeps what was typed, and its error if it has one."""
    values: dict[str, object] = {}
    for each in fields:
        each.text = lines(form.get(each.key, each.text_of(each.old)))
        try:
            if (value := each.value()) is not ABSENT:
                values[each.name] = value
        except Unreadable as error:
            each.error = str(error)
    return values


def _field(key: str, name: str, whole: FieldSchema, old: object) -> Field:
    schema = whole.member(name)
    made = Field(
        key,
        name,
        _kind(schema, old),
        schema,
        old,
        label=str(schema.says("title") or name),
        help=str(schema.says("description") or ""),
        required=whole.requires(name),
        nullable="null" in schema.types,
        default=schema.says("default", ABSENT),
    )
    if schema.choices and schema.types != {"null"}:
        others = [each for each in schema.choices if not same(each, old)]
        made.kind, made.choices = "choice", others if old is ABSENT else [old, *others]
    elif not _fits(made.kind, old):
        made.kind = "json"
    made.text = made.text_of(old)
    return made


def _kind(schema: FieldSchema, old: object) -> Kind:
    types = schema.types - {"null"}
    if not schema.is_typed:
        return "text" if isinstance(old, str) and types <= {"string"} else "json"
    if types == {"string"}:
        return "text"
    if types == {"integer"}:
        return "integer"
    if types and types <= {"integer", "number"}:
        return "number"
    return "either" if types and types <= {"integer", "number", "string"} else "json"


def _fits(kind: Kind, value: object) -> bool:
    """Whether a control of this kind can hold the value, and give it back."""
    if value is ABSENT or value is None or kind in ("json", "choice"):
        return True
    if isinstance(value, str):
        plain = lines(value)
        return visible(plain) == plain and value in (plain, plain.replace("\n", "\r\n"))
    return kind != "text" and type(value) in (int, float)

"""A tool's arguments: their names, their schema, and how the tool itself parses them."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, Tool
from langchain_core.utils.pydantic import get_fields, model_json_schema
from pydantic import TypeAdapter, ValidationError
from pydantic.v1 import ValidationError as ValidationErrorV1

from .._rules.schema import Schema
from .._rules.text import clipped
from .._runtime.toolnode import injected_names

_SHOWN_ERRORS = 10


class BadArguments(Exception):
    """The arguments do not fit the tool's schema."""

    def __init__(self, problems: Iterable[tuple[Iterable[Any], str]]) -> None:
        lines = [
            f"{'.'.join(map(str, where)) or 'arguments'}: {clipped(why, 300)}"
            for where, why in problems
        ]
        super().__init__("; ".join(lines[:_SHOWN_ERRORS]))


class Signature:
    """Arguments that nothing describes, such as those of `request_approval`: taken as given."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.keys = {name: name for name in names}
        """For each parameter that the model supplies, the key under which it does."""
        self.injected: frozenset[str] = frozenset()
        self.config_name: str | None = None
        self.generated: frozenset[str] = frozenset()
        self.takes_others = True

    @property
    def names(self) -> set[str]:
        """What a callable may ask for."""
        return {*self.keys, *self.injected, *filter(None, [self.config_name])}

    def parse(self, args: dict[str, Any], tool_call_id: str | None) -> dict[str, Any]:
        """The keyword arguments that the tool's body gets. Raises BadArguments."""
        return dict(args)

    def schema(self) -> Schema:
        return {"type": "object"}

    def restore(self, name: str, shown: Any) -> Any:
        """A parameter's value from its JSON form, without the tool's validators."""
        return deepcopy(shown)

    def by_name(self, parsed: dict[str, Any]) -> dict[str, Any]:
        return parsed

    def spellings(self, name: str, given: Iterable[str] = ()) -> set[str]:
        """Every key under which a parameter can arrive."""
        return {name, self.keys.get(name, name)}

    def from_text(self, text: str) -> dict[str, Any]:
        return {next(iter(self.keys.values()), "input"): text}


class _ToolSignature(Signature):
    def __init__(self, tool: BaseTool) -> None:
        super().__init__()
        self._tool = tool
        self.injected = injected_names(tool)
        self._body = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
        self.config_name = _config_parameter(self._body)


class _ModelSignature(_ToolSignature):
    """A Pydantic schema, given or inferred from `_run`."""

    def __init__(self, tool: BaseTool) -> None:
        super().__init__(tool)
        self._model: Any = tool.get_input_schema()
        self._fields: Mapping[str, Any] = get_fields(self._model)
        self.keys = {
            name: _alias(field) or name
            for name, field in self._fields.items()
            if name not in self.injected
        }
        self.generated = frozenset(name for name in self.keys if self._fields[name].default_factory)
        self.takes_others = tool.args_schema is None

    def parse(self, args: dict[str, Any], tool_call_id: str | None) -> dict[str, Any]:
        try:
            if self._tool.args_schema is None:
                return self._check_only(args)
            parsed = self._tool._parse_input(dict(args), tool_call_id)
        except (ValidationError, ValidationErrorV1) as error:
            raise BadArguments((each["loc"], each["msg"]) for each in error.errors()) from error
        assert isinstance(parsed, dict)
        return parsed

    def _check_only(self, args: dict[str, Any]) -> dict[str, Any]:
        # LangChain hands such a tool its arguments unparsed, so they stay as they are.
        checked = self._model.model_validate(args)
        parameters = inspect.signature(self._body).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()) and (
            unknown := args.keys() - parameters.keys()
        ):
            raise BadArguments(([name], "the tool has no such argument") for name in unknown)
        variadic = [n for n, p in parameters.items() if p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        missing = [name for name in self.keys if name not in args and name not in variadic]
        return {**args, **{name: getattr(checked, name) for name in missing if name in parameters}}

    def schema(self) -> Schema:
        shown: Any = self._tool.tool_call_schema
        return dict(model_json_schema(shown))

    def restore(self, name: str, shown: Any) -> Any:
        if shown is None or name not in self._fields:
            return deepcopy(shown)
        return TypeAdapter(self._fields[name].annotation).validate_python(deepcopy(shown))


class _JsonSignature(_ToolSignature):
    """A JSON Schema, which LangChain itself does not check."""

    def __init__(self, tool: BaseTool, schema: Schema) -> None:
        super().__init__(tool)
        try:
            from jsonschema import Draft202012Validator, validators
            from referencing import Registry
        except ImportError as error:
            raise ImportError(
                f"{tool.name} has a JSON Schema, and checking its arguments needs the "
                "`jsonschema` extra, which brings the package jsonschema. Install that."
            ) from error
        self._schema = schema
        kind = validators.validator_for(schema, default=Draft202012Validator)
        self._validator = kind(schema, registry=Registry())  # empty, so no reference is fetched
        fields = {k: v for k, v in schema.get("properties", {}).items() if k not in self.injected}
        self.keys = {name: name for name in fields}
        self._defaults = {
            name: field["default"]
            for name, field in fields.items()
            if isinstance(field, dict)
            and "default" in field
            and self._validator.evolve(schema=field).is_valid(field["default"])
        }

    def parse(self, args: dict[str, Any], tool_call_id: str | None) -> dict[str, Any]:
        own = {name: value for name, value in args.items() if name not in self.injected}
        if errors := list(self._validator.iter_errors(own)):
            raise BadArguments((error.absolute_path, error.message) for error in errors)
        missing = {name: value for name, value in self._defaults.items() if name not in args}
        return {**args, **deepcopy(missing)}

    def schema(self) -> Schema:
        return self._schema


class _SingleSignature(_ToolSignature):
    """The single-string `Tool`. Its one argument goes by several names."""

    def __init__(self, tool: BaseTool) -> None:
        super().__init__(tool)
        try:
            own = list(inspect.signature(self._body).parameters)[:1]
        except ValueError:  # a builtin
            own = []
        self._aliases = {"tool_input", "__arg1", *own}

    @property
    def names(self) -> set[str]:
        return super().names | self._aliases

    def parse(self, args: dict[str, Any], tool_call_id: str | None) -> dict[str, Any]:
        if len(args) != 1:
            raise BadArguments([((), "the tool takes exactly one argument")])
        return dict(args)

    def by_name(self, parsed: dict[str, Any]) -> dict[str, Any]:
        return dict.fromkeys(self._aliases, next(iter(parsed.values())))

    def spellings(self, name: str, given: Iterable[str] = ()) -> set[str]:
        return {*self._aliases, *given} if name in self._aliases else {name}

    def from_text(self, text: str) -> dict[str, Any]:
        return {"tool_input": text}


def signature_of(tool: BaseTool) -> Signature:
    if isinstance(tool.args_schema, dict):
        return _JsonSignature(tool, tool.args_schema)
    if tool.args_schema is None and isinstance(tool, Tool):
        return _SingleSignature(tool)
    return _ModelSignature(tool)


def _alias(field: Any) -> str | None:
    alias = getattr(field, "validation_alias", None) or field.alias
    return alias if isinstance(alias, str) else None


def _config_parameter(body: Callable[..., Any]) -> str | None:
    try:
        hints = get_type_hints(getattr(body, "func", body))
    except (NameError, TypeError):
        return None
    return next((name for name, hint in hints.items() if hint is RunnableConfig), None)

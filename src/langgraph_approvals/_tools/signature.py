"""A tool's arguments: their names, their schema, and how the tool itself parses them."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, cast, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, Tool, ToolException
from langchain_core.utils.pydantic import get_fields, model_json_schema
from pydantic import BaseModel, ValidationError
from pydantic.v1 import ValidationError as ValidationErrorV1

from .._langgraph.toolnode import injected_names, injected_state_keys
from .._model.errors import ApprovalError
from .._model.json_types import Json
from .._model.schema import Schema, alternatives, properties, resolved
from .objects import detached, field_keys, restored

_SHOWN_ERRORS = 10


class BadArguments(Exception):
    """The arguments do not fit the tool's schema."""

    def __init__(self, problems: Iterable[tuple[Iterable[object], str]]) -> None:
        lines = [f"{'.'.join(map(str, where)) or 'arguments'}: {why}" for where, why in problems]
        super().__init__("; ".join(lines[:_SHOWN_ERRORS]))


class Signature:
    """Arguments that nothing describes, such as those of `request_approval`: taken as given."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.keys = {name: name for name in names}
        """For each parameter that the model supplies, the key under which it does."""
        self.injected: frozenset[str] = frozenset()
        self.state_keys: dict[str, str] = {}
        """For each parameter that is injected from one key of the state, that key."""
        self.tool: BaseTool | None = None
        self.only_in_body: frozenset[str] = frozenset()
        """The injected ones that only `_run` declares, where ToolNode does not look."""
        self.config_name: str | None = None
        self.generated: frozenset[str] = frozenset()
        self.takes_others = True
        self.uses_own_parser = False
        """`parse` has been through the tool's `_parse_input`, which must not run again."""

    @property
    def names(self) -> set[str]:
        """What a callable may ask for."""
        return {*self.keys, *self.injected, *filter(None, [self.config_name])}

    def parse(self, args: dict[str, object], tool_call_id: str | None) -> dict[str, object]:
        """The keyword arguments that the tool's body gets. Raises BadArguments."""
        return dict(args)

    def schema(self) -> Schema:
        return {"type": "object"}

    def restore(self, name: str, value: object, shown: Json) -> object:
        """Make a parameter's value what was shown as JSON, without the tool's validators."""
        return deepcopy(shown)

    def by_name(self, parsed: dict[str, object]) -> dict[str, object]:
        """The values for a user's callable. If it changes them, the effect does not see it."""
        return {k: v if k in self.injected else detached(v) for k, v in parsed.items()}

    def key(self, name: str, supplied: Mapping[str, object]) -> str:
        """The key under which a parameter arrived, or would have."""
        return name

    def spellings(self, name: str, given: Iterable[str] = ()) -> set[str]:
        """Every key under which a parameter can arrive."""
        return {name, self.keys.get(name, name)}

    def from_text(self, text: str) -> dict[str, object]:
        return {next(iter(self.keys.values()), "input"): text}


class _ToolSignature(Signature):
    def __init__(self, tool: BaseTool) -> None:
        super().__init__()
        self.tool = self._tool = tool
        self.injected = injected_names(tool)
        self.state_keys = injected_state_keys(tool)
        self._body = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
        self.config_name = _config_parameter(self._body)
        if self._body == tool._run and tool.args_schema is not None:
            self.only_in_body = self.injected - get_fields(tool.get_input_schema()).keys()


class _ModelSignature(_ToolSignature):
    """A Pydantic schema, given or inferred from `_run`."""

    def __init__(self, tool: BaseTool) -> None:
        super().__init__(tool)
        self._model: Any = tool.get_input_schema()
        self._fields: Mapping[str, Any] = get_fields(self._model)
        self.uses_own_parser = tool.args_schema is not None
        self._for_host = self.injected | {self.config_name}
        self._accepted = {
            name: field_keys(self._model, name)
            for name in self._fields
            if name not in (self.injected if self.uses_own_parser else self._for_host)
        }
        self.keys = {
            name: name if name in keys or not keys else keys[0]
            for name, keys in self._accepted.items()
        }
        self.generated = frozenset(name for name in self.keys if self._fields[name].default_factory)
        self.takes_others = (
            not self.uses_own_parser
            or getattr(self._model, "model_config", {}).get("extra") == "allow"
            or any(len(keys) != 1 for keys in self._accepted.values())
        )
        self._is_plain = not self.injected and _parses_plainly(tool)

    def key(self, name: str, supplied: Mapping[str, object]) -> str:
        arrived = (key for key in self._accepted.get(name, ()) if key in supplied)
        return next(arrived, self.keys.get(name, name))

    def spellings(self, name: str, given: Iterable[str] = ()) -> set[str]:
        return {name, *(field_keys(self._model, name, paths=True) if name in self._fields else ())}

    def parse(self, args: dict[str, object], tool_call_id: str | None) -> dict[str, object]:
        if not self.uses_own_parser:
            return self._check_only(args)
        if tool_call_id is None and "tool_call_id" in self.injected:  # code called `func`
            tool_call_id = cast("str | None", args.get("tool_call_id"))
        try:
            parsed: object
            if self._is_plain:
                model = self._model.model_validate(args)
                parsed = {name: getattr(model, name) for name in self._fields}
            else:
                parsed = self._tool._parse_input(dict(args), tool_call_id)
            if not isinstance(parsed, dict):
                raise ApprovalError(
                    f"{self._tool.name} did not run: its `_parse_input` gives no dict, so a "
                    "reviewer cannot be shown its arguments. Gate a function that calls it."
                )
            # Pydantic checks an `Iterable` lazily, and showing it would use it up.
            lazy = [k for k, v in parsed.items() if k in self.keys and isinstance(v, Iterator)]
            return parsed | {name: list(parsed[name]) for name in lazy}
        except (ValidationError, ValidationErrorV1) as error:
            raise BadArguments((each["loc"], each["msg"]) for each in error.errors()) from error
        except ToolException as error:
            raise BadArguments([((), str(error))]) from None

    def _check_only(self, args: dict[str, object]) -> dict[str, object]:
        # LangChain hands such a tool its arguments unparsed, so they stay as they are.
        try:
            self._model(**args)
        except (ValidationError, ValidationErrorV1) as error:
            errors: list[Any] = list(error.errors())
            if own := [e for e in errors if self._for_host.isdisjoint(e["loc"][:1])]:
                raise BadArguments((each["loc"], each["msg"]) for each in own) from error
        parameters = inspect.signature(self._body).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()) and (
            unknown := args.keys() - parameters.keys()
        ):
            raise BadArguments(([name], "the tool has no such argument") for name in unknown)
        return args | {
            name: each.default
            for name, each in parameters.items()
            if name in self.keys and name not in args and each.default is not each.empty
        }

    def schema(self) -> Schema:
        shown: Any = self._tool.tool_call_schema
        whole = dict(model_json_schema(shown))
        # LangChain leaves aliases out of the model's schema, and an edit has to use them.
        fields = whole.get("properties", {})
        whole["properties"] = {self.keys.get(name, name): each for name, each in fields.items()}
        whole["required"] = [self.keys.get(name, name) for name in whole.get("required", ())]
        return whole

    def restore(self, name: str, value: object, shown: Json) -> object:
        field = self._fields.get(name) if self.uses_own_parser else None
        return restored(value, shown, field.annotation) if field else deepcopy(shown)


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
        self.keys = {k: k for k in properties(schema) if k not in self.injected}

    def parse(self, args: dict[str, object], tool_call_id: str | None) -> dict[str, object]:
        own = {name: value for name, value in args.items() if name not in self.injected}
        if errors := list(self._validator.iter_errors(cast(Json, own))):
            raise BadArguments((error.absolute_path, error.message) for error in errors)
        full = cast(dict[str, object], self._with_defaults(own, self._schema))
        # A default is only a note in JSON Schema, and may clash with what the model has given.
        if full != own and not self._validator.is_valid(cast(Json, full)):
            full = own
        return full | {name: value for name, value in args.items() if name in self.injected}

    def _with_defaults(self, value: object, described: Json) -> object:
        described = resolved(described, self._schema)
        if not isinstance(value, dict | list) or not isinstance(described, Mapping):
            return value
        if len(fitting := [it for it in alternatives(described) if self._fits(value, it)]) == 1:
            value = self._with_defaults(value, fitting[0])
        if isinstance(value, list):
            return [self._with_defaults(item, described.get("items")) for item in value]
        assert isinstance(value, dict)
        fields = properties(described)
        given = {name: self._with_defaults(item, fields.get(name)) for name, item in value.items()}
        return given | {
            name: deepcopy(field["default"])
            for name, field in fields.items()
            if name not in value
            and isinstance(field, Mapping)
            and "default" in field
            and self._fits(field["default"], field)
        }

    def _fits(self, value: object, described: Json) -> bool:
        return bool(self._validator.evolve(schema=described).is_valid(cast(Json, value)))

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

    def parse(self, args: dict[str, object], tool_call_id: str | None) -> dict[str, object]:
        if len(args) != 1:
            raise BadArguments([((), "the tool takes exactly one argument")])
        return dict(args)

    def by_name(self, parsed: dict[str, object]) -> dict[str, object]:
        return dict.fromkeys(self._aliases, detached(next(iter(parsed.values()))))

    def spellings(self, name: str, given: Iterable[str] = ()) -> set[str]:
        return {*self._aliases, *given} if name in self._aliases else {name}

    def from_text(self, text: str) -> dict[str, object]:
        return {"tool_input": text}


def signature_of(tool: BaseTool) -> Signature:
    if isinstance(tool.args_schema, dict):
        return _JsonSignature(tool, tool.args_schema)
    if tool.args_schema is None and isinstance(tool, Tool):
        return _SingleSignature(tool)
    return _ModelSignature(tool)


def hints_of(body: Callable[..., object]) -> dict[str, object]:
    try:
        return get_type_hints(body.func if isinstance(body, partial) else body, include_extras=True)
    except (NameError, TypeError):  # LangChain too goes on without them
        return {}


def _config_parameter(body: Callable[..., object]) -> str | None:
    hints = {name: getattr(hint, "__origin__", hint) for name, hint in hints_of(body).items()}
    return next((name for name, hint in hints.items() if hint is RunnableConfig), None)


def _parses_plainly(tool: BaseTool) -> bool:
    """Whether LangChain would give the body just the validated fields, all of them."""
    model = tool.args_schema
    return (
        type(tool)._parse_input is BaseTool._parse_input
        and isinstance(model, type)
        and issubclass(model, BaseModel)
        and model.model_config.get("extra") != "allow"
        and not model.model_computed_fields
        and not model.__pydantic_decorators__.model_serializers
        and model.model_fields.keys().isdisjoint(("args", "kwargs"))
        and not any(
            field.alias or field.exclude or getattr(field, "exclude_if", None)
            for field in model.model_fields.values()
        )
    )

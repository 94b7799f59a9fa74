"""Doing once, at decoration, the introspection that LangChain repeats on every call.

It pays for most of what the ledger costs. Each shortcut applies only to LangChain's own methods.
"""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import get_type_hints

from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools.base import FILTERED_ARGS
from pydantic import BaseModel


def quicker_methods(tool: BaseTool, names: set[str]) -> dict[str, object]:
    """Overrides for the gated copy's class, which behave as the originals do."""
    kind, methods = type(tool), dict[str, object]()
    if kind._run is StructuredTool._run and (run := _with_hints_resolved(StructuredTool._run)):
        methods["_run"] = run
    if kind._filter_injected_args is BaseTool._filter_injected_args:
        every = dict.fromkeys({*names, *FILTERED_ARGS})
        hidden = every.keys() - tool._filter_injected_args(every).keys()
        methods["_filter_injected_args"] = lambda self, tool_input: {
            key: value for key, value in tool_input.items() if key not in hidden
        }
    return methods


def _with_hints_resolved(function: Callable[..., object]) -> object:
    try:
        hints = get_type_hints(function)
    except NameError:
        return None
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    copy.__annotations__, vars(copy)["__signature__"] = hints, inspect.signature(function)
    return copy


def parses_plainly(tool: BaseTool) -> bool:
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

"""Doing once, at decoration, the introspection that LangChain repeats on every call.

It pays for most of what the ledger costs. Each shortcut applies only to LangChain's own methods.
"""

import inspect
from collections.abc import Callable
from typing import get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools.base import FILTERED_ARGS
from pydantic import BaseModel


def quicker_methods(tool: BaseTool, names: set[str]) -> dict[str, object]:
    """Overrides for the gated copy's class, which behave as the originals do."""
    kind, methods = type(tool), dict[str, object]()
    if isinstance(tool, StructuredTool) and kind._run is StructuredTool._run and tool.func:
        methods["_run"] = _quicker_run(tool.func)
    if kind._filter_injected_args is BaseTool._filter_injected_args:
        every = dict.fromkeys({*names, *FILTERED_ARGS})
        hidden = every.keys() - tool._filter_injected_args(every).keys()
        methods["_filter_injected_args"] = lambda self, tool_input: {
            key: value for key, value in tool_input.items() if key not in hidden
        }
    return methods


def _quicker_run(body: Callable[..., object]) -> object:
    try:
        parameters = inspect.signature(body).parameters
        hints = map(repr, get_type_hints(body).values())
        is_plain = "callbacks" not in parameters and not any("RunnableConfig" in h for h in hints)
    except (ValueError, NameError, TypeError):  # a builtin, or hints that cannot be resolved
        is_plain = False

    def run(self, *args, config: RunnableConfig, run_manager=None, **kwargs):  # type: ignore[no-untyped-def]
        if is_plain and getattr(self.func, "__wrapped__", None) is body:
            return self.func(*args, **kwargs)
        return StructuredTool._run(self, *args, config=config, run_manager=run_manager, **kwargs)

    # LangChain reads the hints and the signature on every call, so both are kept short.
    vars(run)["__signature__"] = inspect.signature(run)
    return run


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

"""langchain-quickjs, which calls tools with whatever arguments the model's script has made."""

from types import FrameType

from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import _get_all_injected_args

from .toolnode import injected_names

_DEPTH = 3


def left_to_a_script(tool: BaseTool, caller: FrameType | None) -> frozenset[str]:
    """If the interpreter is calling, the injected arguments that it does not overwrite."""
    for _ in range(_DEPTH):
        if caller is None:
            break
        if caller.f_globals.get("__name__", "").startswith("langchain_quickjs"):
            found = _get_all_injected_args(tool)
            return injected_names(tool) - {*found.state, found.runtime}
        caller = caller.f_back
    return frozenset()

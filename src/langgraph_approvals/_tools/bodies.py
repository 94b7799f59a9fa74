"""Whether a tool can run under the sync driver, the async one, or both."""

import dis
import functools
from types import CodeType
from typing import cast

from langchain_core.tools import BaseTool, StructuredTool, Tool


def lacks_body(tool: BaseTool, kind: type[BaseTool], *, sync: bool) -> bool:
    """Whether the tool is sure to fail under this driver, which it must not do after approval."""
    entry, body = ("invoke", "_run") if sync else ("ainvoke", "_arun")
    if getattr(kind, body) in (StructuredTool._run, Tool._run):
        return cast(Tool, tool).func is None and kind.invoke is BaseTool.invoke
    if any(getattr(kind, way) is not getattr(BaseTool, way) for way in (entry, body[1:])):
        return False
    code = getattr(getattr(kind, body), "__code__", None)
    return code is not None and _only_raises(code)


@functools.lru_cache(maxsize=256)
def _only_raises(code: CodeType) -> bool:
    returns = ("RETURN_VALUE", "RETURN_CONST")
    return "NotImplementedError" in code.co_names and not any(
        each.opname in returns for each in dis.get_instructions(code)
    )


def is_sync_only(tool: BaseTool) -> bool:
    if type(tool)._arun in (StructuredTool._arun, Tool._arun):
        return cast(Tool, tool).coroutine is None
    return type(tool)._arun is BaseTool._arun

"""A place in an agent's ToolNode that comes after all of its middleware."""

import threading
from collections.abc import Callable
from typing import Any

from langgraph.prebuilt import ToolNode

_lock = threading.Lock()


def override_tools(loop: Any, owner: object, change: Callable[[Any], Any]) -> None:
    """Pass every request that the running agent's ToolNode executes through `change`.

    `create_agent` makes a ToolNode for each agent, so no other agent is touched.
    """
    node = loop.nodes["tools"].bound if loop and "tools" in loop.nodes else None
    if not isinstance(node, ToolNode):
        return
    with _lock:
        owners = vars(node).setdefault("_approvals_owners", [])
        if not any(each is owner for each in owners):
            owners.append(owner)
            for method in ("_execute_tool_sync", "_execute_tool_async"):
                setattr(node, method, _after(change, getattr(node, method)))


def _after(change: Callable[[Any], Any], execute: Callable[..., Any]) -> Callable[..., Any]:
    return lambda request, *args, **kwargs: execute(change(request), *args, **kwargs)

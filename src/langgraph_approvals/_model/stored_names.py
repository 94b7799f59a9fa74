"""The names under which the public classes are stored.

A checkpointer stores an object with its class's module, and applications put that module on the
serializer's allowlist. So a class that a thread's state can hold keeps its module's name for good.
"""

from collections.abc import Callable
from typing import TypeVar

ClassT = TypeVar("ClassT", bound=type)


def stored_in(module: str) -> Callable[[ClassT], ClassT]:
    """Name the module of `_rules` that exports the class."""

    def rename(kind: ClassT) -> ClassT:
        kind.__module__ = f"langgraph_approvals._rules.{module}"
        return kind

    return rename

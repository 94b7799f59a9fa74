"""The permit that takes one approved call past the gate at each of its tool's ways in."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TypeGuard

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool

_RUNS = frozenset({"run", "arun"})
_SYNC_WAYS = frozenset({"invoke", "run"})


@dataclass(frozen=True, slots=True)
class Permit:
    seal: object
    """Stands for a gated tool and its copies."""
    supplied: dict[str, object]
    parsed: dict[str, object]
    tool_call_id: str | None
    live: list[bool]
    """Emptied when the effect ends: a task that the effect started keeps a copy of its context."""
    used: frozenset[str] = frozenset()


_permit: ContextVar[Permit | None] = ContextVar("approval_permit", default=None)
_effect: ContextVar[tuple[Permit, BaseTool] | None] = ContextVar("approval_effect", default=None)


@contextmanager
def holding(permit: Permit | None) -> Iterator[None]:
    token = _permit.set(permit)
    try:
        yield
    finally:
        _permit.reset(token)


@contextmanager
def spending(permit: Permit, tool: BaseTool) -> Iterator[None]:
    """Hold a new permit for its one effect, after which it is void everywhere."""
    token = _effect.set((permit, tool))
    try:
        with holding(permit):
            yield
    finally:
        permit.live.clear()
        _effect.reset(token)


def running_tool() -> BaseTool | None:
    """The gated tool inside whose effect this code runs."""
    effect = _effect.get()
    return effect[1] if effect and effect[0].live else None


def held(seal: object) -> Permit | None:
    permit = _permit.get()
    return permit if permit and permit.seal is seal and permit.live else None


def admitted(
    seal: object, way: str, tool_input: object = None, *, last: bool = False
) -> Permit | None:
    """The permit, if this entry is the approved call on its way down to the tool's body.

    `last` says that no code of the tool's own stands between this way and its sync body.
    """
    permit = held(seal)
    if permit is None or way in permit.used:
        return None
    if is_tool_call(tool_input):
        if permit.tool_call_id not in (None, tool_input.get("id")):
            return None
        tool_input = tool_input["args"]
    # An `_arun` may hand its call on to `run`. Any other call needs its own approval.
    if permit.used & _RUNS and not _is_same_call(permit, tool_input):
        return None
    return replace(permit, used=permit.used | {way} | (_SYNC_WAYS if last else frozenset()))


def _is_same_call(permit: Permit, tool_input: object) -> bool:
    if isinstance(tool_input, str):
        return [tool_input] == list(permit.parsed.values())
    return tool_input in (permit.supplied, permit.parsed)


def is_tool_call(value: object) -> TypeGuard[ToolCall]:
    return isinstance(value, dict) and value.get("type") == "tool_call"

"""The tools that a model is offered, checked against a middleware's keys."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from langchain_core.tools import BaseTool

from .._langgraph.agent import RunningAgent
from .._langgraph.task_queue import shown_by
from .._model.batch import requests_in
from .._model.errors import ApprovalError
from .._tools.by_name import NamedGates, named_gates
from .._tools.wrapper import Gated
from .gate_search import gates_named

OfferedTool: TypeAlias = BaseTool | Mapping[str, object]


def check_offered(named: NamedGates, objects: set[str], tools: Sequence[OfferedTool]) -> None:
    """Raises ApprovalError for a tool that a key gates, and that cannot have a gate.

    `objects` collects the names that were offered as tool objects for this call of the model.
    """
    objects.update(tool.name for tool in tools if isinstance(tool, BaseTool))
    for tool in tools:
        if isinstance(tool, BaseTool):
            if not named.has_met(tool.name):
                named.gated(tool.name, tool)
        elif isinstance(tool, Mapping) and (keys := named.selection.keys_for(name := _name(tool))):
            agent = RunningAgent.current()
            # A dict may also describe, in a provider's own form, a tool that the agent runs.
            if name not in objects and not (agent and name in agent.tools):
                raise ApprovalError(
                    f"{name} cannot be gated, though the key {keys[0]!r} of ApprovalMiddleware "
                    "covers it, so the agent did not run. It is given as a dict, and the model's "
                    "provider or other middleware runs it. Give it as a tool object, remove it, or "
                    f"let it run unasked with {{{name!r}: False}}."
                )


def _name(tool: Mapping[str, object]) -> str:
    function = tool.get("function")
    described = function if isinstance(function, Mapping) else tool
    return str(described.get("name") or tool.get("type") or next(iter(tool), ""))


def check_still_exempt(named: NamedGates, tool: BaseTool) -> None:
    """A callable may exempt a tool that it gated before the pause. A rejection must hold."""
    if isinstance(tool, Gated) or not named.selection.keys_for(tool.name):
        return
    if (agent := RunningAgent.current()) and agent.has_asked_about(tool.name):
        raise now_exempt(tool.name)


def check_never_asked(tool: BaseTool, call_id: str | None) -> None:
    """The same for a new key, and the tool that is left after all middleware."""
    if isinstance(tool, Gated) or (agent := RunningAgent.current()) is None:
        return
    asked = (each for value in shown_by(agent.context) for each in requests_in(value))
    if not any((each["tool_call_id"], each["name"]) == (call_id, tool.name) for each in asked):
        return
    # Another middleware may gate it, or it may hand its call on to a gated tool of its name.
    is_exempt = all(each.gated(tool.name, tool) is tool for each in named_gates(agent.nodes))
    if is_exempt and not gates_named(tool, tool.name):
        raise now_exempt(tool.name)


def now_exempt(name: str) -> ApprovalError:
    return ApprovalError(
        f"{name} did not run: a reviewer was asked about this call, and the application now "
        "exempts the tool. Gate it again until this message's requests are decided, or call "
        "cancel_pending."
    )

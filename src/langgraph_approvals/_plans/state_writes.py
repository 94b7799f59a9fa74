"""What a plan's steps write to the graph's state.

The graph takes the writes only when the plan has ended. A later step, and its rules, must see them
before that, or two steps that each spend from one balance would both start from the old one.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from itertools import chain
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.channels import LastValue
from langgraph.types import Command
from pydantic import BaseModel

from .._gate import handoff
from .._gate.entrance import KNOWN_CALL
from .._gate.steps import CallContext
from .._langgraph.hosts import HOSTS
from .._langgraph.reducers import as_one_write, value_after


class StateWrites:
    """Those of one start of a plan, in order."""

    def __init__(self, context: CallContext) -> None:
        run = context.task.context
        # A background call runs in a graph of its own, which has no reducers.
        graph = run.configurable[HOSTS] if KNOWN_CALL in run.configurable else run.loop
        self._channels = graph.channels
        self._messages_key = context.task.messages_key
        self._commands: list[Command[Any]] = []
        self._handoffs: list[tuple[ToolMessage | None, Command[Any]]] = []
        self._unapplied: list[tuple[str, object]] = []
        self._values: dict[str, object] = {}

    def add(self, result: object, own: ToolMessage | None) -> None:
        """`own` is the step's message in its result."""
        for each in result if isinstance(result, list) else [result]:
            if isinstance(each, Command):
                self._commands.append(_in_place_of(own, [], each))
                if each.graph == Command.PARENT:
                    self._handoffs.append((own, each))
                self._unapplied += _update(each).items()

    def applied_to(self, state: object) -> object:
        """The node's state as the steps so far leave it. Its messages stay as they are."""
        for key, write in self._unapplied:
            if key != self._messages_key and key in self._channels:
                with suppress(Exception):  # the graph says what is wrong with a write
                    self._values[key] = self._reduced(key, state, write)
        self._unapplied.clear()
        return _with_values(state, self._values) if self._values else state

    def _reduced(self, key: str, state: object, write: object) -> object:
        before = {**_fields(state), **self._values}
        start = [before[key]] if key in before else []
        return value_after(self._channels[key], [write], *start)

    def with_result(self, result: object) -> object:
        """What the plan returns. Its own message is first, since it has to follow the call."""
        if not self._commands:
            return result
        if isinstance(result, ToolMessage) and len(self._handoffs) == 1:
            # It ends this graph, whose own writes LangGraph then drops.
            [(own, command)] = self._handoffs
            return handoff.with_results(_in_place_of(own, [result], command), [result])
        commands = self._with_last_values()
        if isinstance(result, ToolMessage) and (one := self._as_one(result, commands)):
            return one
        return [result, *commands]

    def _as_one(self, result: ToolMessage, commands: list[Command[Any]]) -> Command[Any] | None:
        """Middleware, such as a deep agent's, expects one `Command` of a tool, and no list."""
        if any(each.graph or not isinstance(each.update, dict | None) for each in commands):
            return None
        writes: dict[str, list[Any]] = defaultdict(list)
        for command in commands:
            for key, write in _update(command).items():
                writes[key].append(write)
        messages = chain(*map(_listed, writes.pop(self._messages_key, ())))
        update: dict[str, object] = {self._messages_key: [result, *messages]}
        for key in writes.keys() & self._channels.keys():
            if not (same := as_one_write(self._channels[key], writes[key])):
                return None
            update[key] = same[0]
        return Command(update=update, goto=[to for each in commands for to in _listed(each.goto)])

    def _with_last_values(self) -> list[Command[Any]]:
        """A key without a reducer takes one value in a step of the graph. The last one stands."""
        written: set[str] = set()
        kept = []
        for command in reversed(self._commands):
            if whole := _update(command):
                update = {key: value for key, value in whole.items() if key not in written}
                written.update(k for k in update if isinstance(self._channels.get(k), LastValue))
                command = dataclasses.replace(command, update=update)
            kept.append(command)
        return kept[::-1]


def _update(command: Command[Any]) -> dict[str, object]:
    """What it writes to this graph's keys."""
    return command.update if isinstance(command.update, dict) and command.graph is None else {}


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _in_place_of(
    own: ToolMessage | None, instead: list[ToolMessage], command: Command[Any]
) -> Command[Any]:
    """A step's own message answers no call of the model's, so it stays out of the history."""

    def swapped(value: object) -> object:
        if own is None or not isinstance(value, list):
            return value
        return [new for each in value for new in (instead if each is own else [each])]

    update = command.update
    if isinstance(update, dict):
        return dataclasses.replace(command, update={k: swapped(v) for k, v in update.items()})
    return dataclasses.replace(command, update=swapped(update))


def _fields(state: Any) -> Mapping[str, object]:
    if dataclasses.is_dataclass(state):
        return {each.name: getattr(state, each.name) for each in dataclasses.fields(state)}
    return dict(state) if isinstance(state, Mapping | BaseModel) else {}


def _with_values(state: Any, values: Mapping[str, object]) -> object:
    if isinstance(state, Mapping):
        return {**state, **values}
    changed = copy(state)
    for key in values.keys() & _fields(state).keys():
        object.__setattr__(changed, key, values[key])
    return changed

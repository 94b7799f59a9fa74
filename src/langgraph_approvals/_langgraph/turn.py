"""The model's message that a call came from, as the graph's state holds it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolCall, ToolMessage

from .context import Loop


class Turn:
    """The latest AIMessage, and what stands around it."""

    def __init__(self, messages: Sequence[Any], index: int) -> None:
        self._messages = messages
        self._index = index
        self.message: AIMessage = messages[index]
        answered = {m.tool_call_id for m in messages[index + 1 :] if isinstance(m, ToolMessage)}
        self._open: dict[tuple[str | None, str], list[tuple[int, ToolCall]]] = {}
        for position, call in enumerate(self.message.tool_calls):
            if call["id"] not in answered:
                self._open.setdefault((call["id"], call["name"]), []).append((position, call))

    def calls(self, tool_call_id: str | None, name: str) -> list[tuple[int, ToolCall]]:
        """The unanswered calls with this id and name, with their positions. Mostly one."""
        return self._open.get((tool_call_id, name), [])

    @cached_property
    def repeats(self) -> int:
        """How many earlier messages have the same id, as under a model cache."""
        own = self.message.id
        earlier = self._messages[: self._index]
        return sum(isinstance(m, AIMessage) and m.id == own for m in earlier)

    @cached_property
    def _since_user(self) -> Sequence[Any]:
        start = self._index
        while start > 0 and not isinstance(self._messages[start], HumanMessage):
            start -= 1
        return self._messages[start : self._index]

    @property
    def opening_id(self) -> str | None:
        """The id of the user's message that began the turn."""
        return getattr(self._since_user[0], "id", None) if self._since_user else None

    @cached_property
    def rejections(self) -> list[tuple[ToolCall, ToolMessage]]:
        """The calls that a reviewer has rejected since the user last wrote."""
        found = []
        calls: Sequence[ToolCall] = ()
        for message in self._since_user:
            if isinstance(message, AIMessage):
                calls = message.tool_calls
            elif isinstance(message, ToolMessage):
                mark = message.response_metadata.get("approval")
                if isinstance(mark, dict) and mark.get("status") == "rejected":
                    matches = [call for call in calls if call["id"] == message.tool_call_id]
                    if len(matches) == 1:  # under a shared id it could be the other call's
                        found.append((matches[0], message))
        return found


def latest_turn(messages: object) -> Turn | None:
    if isinstance(messages, Sequence):
        for index in range(len(messages) - 1, -1, -1):
            if isinstance(messages[index], AIMessage):
                return Turn(messages, index)
    return None


def turn_of(loop: Loop, key: str) -> Turn | None:
    """The turn in a loop's own channel. Messages from anywhere else may change on a replay."""
    if not isinstance(loop, Loop):
        loop = Loop.of(loop)
    return loop.kept_for_step((Turn, key), lambda: latest_turn(messages_of(loop, key)))


def messages_of(loop: Loop, key: str) -> Sequence[object]:
    messages = loop.value(key if loop.is_filled(key) else "__root__")
    return messages if isinstance(messages, Sequence) else ()

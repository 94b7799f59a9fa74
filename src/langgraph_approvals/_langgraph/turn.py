"""What the messages in a graph's state tell: which of them made a call, and when the user wrote."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolCall, ToolMessage
from langgraph.types import Command

from .._caching import cached_property
from .._model.values import digest
from .context import Loop, RunContext

AT_CLOSE = "approval-closed-"
"""How the id of a message begins that the closing of a turn has written."""


class Turn:
    """The latest AIMessage, and what stands around it."""

    def __init__(self, messages: Sequence[Any], index: int) -> None:
        self._messages = messages
        self._index = index
        self.message: AIMessage = messages[index]
        # New input may lead a graph back to the calls of a closed turn. They are the same calls.
        answered = {
            m.tool_call_id
            for m in messages[index + 1 :]
            if isinstance(m, ToolMessage) and not (m.id or "").startswith(AT_CLOSE)
        }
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
        earlier = self._messages[: self._index]
        return sum(isinstance(m, AIMessage) and m.id == self.message.id for m in earlier)

    @cached_property
    def opening_id(self) -> str | None:
        """The id of the user's message that began the turn, or else of the first message."""
        start = self._index
        while start > 0 and not isinstance(self._messages[start], HumanMessage):
            start -= 1
        if start == self._index:
            return None
        return getattr(self._messages[start], "id", None)

    @property
    def is_last(self) -> bool:
        """Whether the user has not written after the message."""
        return not any(isinstance(m, HumanMessage) for m in self._messages[self._index + 1 :])


def latest_turn(messages: object) -> Turn | None:
    if isinstance(messages, Sequence):
        for index in range(len(messages) - 1, -1, -1):
            if isinstance(messages[index], AIMessage):
                return Turn(messages, index)
    return None


def turn_of(loop: Loop, key: str) -> Turn | None:
    """The turn in a loop's own channel. Messages from anywhere else may change on a replay."""
    return loop.kept_for_step((Turn, key), lambda: latest_turn(messages_of(loop, key)))


def messages_of(loop: Loop, key: str) -> Sequence[object]:
    messages = loop.value(key if loop.is_filled(key) else "__root__")
    return messages if isinstance(messages, Sequence) else ()


def _conversation(context: RunContext, key: str) -> Sequence[object]:
    """The messages of the outermost graph that has any. A sub-agent's "user" is another agent."""
    outermost: Sequence[object] = ()
    for each in context.upwards():
        if messages := messages_of(each.loop, key) or messages_of(each.loop, "messages"):
            outermost = messages
    return outermost


def _from_user(messages: Sequence[object]) -> Iterator[str]:
    """Something to know each of the user's messages by, the latest first."""
    for message in reversed(messages):
        if isinstance(message, HumanMessage) and _is_by_user(message):
            yield message.id or digest(message.text)


def _is_by_user(message: HumanMessage) -> bool:
    return not _is_summary(message) and not is_notice(message)


def _is_summary(message: HumanMessage) -> bool:
    return "lc_source" in message.additional_kwargs


def is_notice(message: object) -> bool:
    """Whether it tells a background call's outcome, in the user's place."""
    return isinstance(message, HumanMessage) and "approval" in message.response_metadata


def is_after_notice(context: RunContext, key: str) -> bool:
    """Whether a notice has come since the user last wrote."""
    for message in reversed(_conversation(context, key)):
        if isinstance(message, HumanMessage) and not _is_summary(message):
            return is_notice(message)
    return False


def has_user_written_after(
    context: RunContext, key: str, is_that_message: Callable[[object], bool]
) -> bool | None:
    """Whether the user has written after a message. None if the conversation does not have it."""
    messages = _conversation(context, key)
    for at in reversed(range(len(messages))):
        if is_that_message(messages[at]):
            return any(_from_user(messages[at + 1 :]))
    return None


def opening(context: RunContext, key: str) -> str | None:
    """The id of the user's latest message, or a hash of its text if it has none."""
    return next(_from_user(_conversation(context, key)), None)


def calls_since_user(messages: Sequence[object], name: str) -> list[tuple[ToolCall, ToolMessage]]:
    """The model's answered calls to a tool since the user last wrote, the latest first."""
    answers: dict[str | None, ToolMessage] = {}
    found = []
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            answers[message.tool_call_id] = message
        elif isinstance(message, AIMessage):
            for call in message.tool_calls:
                if call["name"] == name and call["id"] in answers:
                    found.append((call, answers[call["id"]]))
            answers.clear()  # some models use an id again
        elif any(_from_user([message])):
            break
    return found


def status_of(result: ToolMessage) -> str | None:
    """The status that the gate has put on a result, if the result has been through it."""
    mark = result.response_metadata.get("approval")
    return mark.get("status") if isinstance(mark, dict) else None


def request_of(result: ToolMessage | None) -> str | None:
    """The id of the request that the gate has named on a result."""
    mark = result.response_metadata.get("approval") if result else None
    return mark.get("request_id") if isinstance(mark, dict) else None


def message_ids(values: object, key: str) -> set[str]:
    """The ids of the messages in a graph's input, or in a checkpoint's values."""
    messages = values
    if isinstance(values, Mapping):
        messages = values.get(key) or values.get("messages") or values.get("__root__")
    elif not isinstance(values, list):
        messages = getattr(values, key, values)
    if not isinstance(messages, list):
        messages = [messages]
    return {each for each in map(_id_of, messages) if isinstance(each, str)}


def _id_of(message: object) -> object:
    if isinstance(message, Mapping):
        return message.get("id")
    return getattr(message, "id", None)


def has_user_written(
    context: RunContext, key: str, *, since: str | None, in_this_run: bool
) -> bool:
    """Whether the user has written since a call, within one input of the graph.

    Args:
        since: The `opening` at that call.
        in_this_run: Whether this run has been at that call's step.
    """
    messages = _conversation(context, key)
    written = list(_from_user(messages))
    if since in written:
        return since != written[0]
    if messages and not written:
        return False
    # The messages were trimmed or summarised, or there are none. Only a new run brings words.
    given = context.root.input
    return not in_this_run or (isinstance(given, Command) and bool(given.update))

"""The messages before a call, each with whose words it is.

Where the outermost graph has no messages, an agent inside it has the user's words only if they
equal a text of that run's input. An `@entrypoint` that calls the tool itself has only the messages
in its input.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, Literal, TypeAlias

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)
from langgraph.prebuilt import ToolNode

from ..._langgraph.agent import system_prompt_of
from ..._langgraph.context import Loop, RunContext
from ..._langgraph.task import Task
from ..._langgraph.toolnode.host import messages_key_of
from ..._langgraph.turn import is_notice, messages_of
from ..._model.event_types import Role
from ..._model.json_types import leaves

Speaker: TypeAlias = Role | Literal["system", "relayed"]
"""`relayed` is what a graph without messages has told an agent: the user's words, or a model's."""

_NOT_BY_A_PERSON = ("lc_source", "read_file_tool_call_id")
"""How LangChain and deepagents mark a summary, and a file that stands in the user's place."""
_SHORTEST_TASK = 5  # words. A user may well repeat a name or a number that the model has used.
_MODELS_ROLES = ("assistant", "ai", "tool")


def speakers_before(task: Task) -> list[tuple[Speaker, BaseMessage]]:
    """The conversation so far, and after it what each sub-agent on the way has added."""
    found: list[tuple[Speaker, BaseMessage]] = []
    contexts = [*task.context.upwards()][::-1]
    outermost = contexts[0].loop
    nodes = {name for context in contexts for name in context.loop.nodes}
    starter = outermost.starter
    is_sub_agent = bool(starter and _tool_node(starter))
    from_the_user = cache(partial(_given_by_the_user, starter.root if starter else outermost))
    for context in contexts:
        loop = context.loop
        known = {message.id for _, message in found if message.id}
        if prompt := system_prompt_of(loop.nodes):
            found.append(("system", prompt))
        tasks = _Tasks(outermost)
        is_relayed = bool(starter) or loop is not outermost
        messages = _messages(context, task.messages_key)
        if not messages and len(contexts) == 1 and loop.entrypoint:
            messages = _messages_in_input(loop)
        for message in _as_messages(messages):
            if known and message.id in known:
                continue
            speaker = _speaker(message)
            if speaker == "user":
                if is_sub_agent or message.name in nodes or tasks.has(message):
                    speaker = "agent"
                elif is_relayed and _text(message) not in from_the_user():
                    speaker = "relayed"
            tasks.follow(speaker, message)
            if speaker:
                found.append((speaker, message))
        has_conversation = any(speaker != "system" for speaker, _ in found)
        is_sub_agent = is_sub_agent or has_conversation or bool(_tool_node(context))
    return found


def _tool_node(context: RunContext) -> ToolNode | None:
    node = context.loop.nodes.get(context.task.name)
    return node if isinstance(node, ToolNode) else None


def _messages(context: RunContext, calls_key: str) -> Sequence[object]:
    """The graphs around a sub-agent may keep theirs under another key than it does."""
    node = _tool_node(context)
    keys = (messages_key_of(node) if node else calls_key, calls_key, "messages")
    return next(filter(None, (messages_of(context.loop, key) for key in keys)), ())


def _input(loop: Loop) -> object:
    return loop.value("__start__") if loop.is_resume else loop.input


def _messages_in_input(loop: Loop) -> Sequence[object]:
    """An `@entrypoint` has no state. What it adds to these is in variables of its own."""
    given = _input(loop)
    messages = given.get("messages") if isinstance(given, Mapping) else given
    return messages if isinstance(messages, list) else ()


def _as_messages(messages: Sequence[Any]) -> Iterator[BaseMessage]:
    """A plain list in the state keeps a message as the dict or the pair that it was given as."""
    for message in messages:
        if type(message) in _SPEAKERS or isinstance(message, BaseMessage):
            yield message
        elif type(message) in (dict, tuple):
            with suppress(ValueError, TypeError, KeyError, NotImplementedError):
                yield from convert_to_messages([message])


_SPEAKERS: dict[type, Speaker] = {
    AIMessage: "assistant",
    HumanMessage: "user",
    ToolMessage: "tool",
    SystemMessage: "system",
}


def _speaker(message: BaseMessage) -> Speaker | None:
    speaker = _SPEAKERS.get(type(message))
    if speaker is None:
        speaker = next((_SPEAKERS[kind] for kind in _SPEAKERS if isinstance(message, kind)), None)
    if speaker not in ("user", "system"):
        return speaker
    if message.response_metadata and is_notice(message):
        return "tool"
    return speaker if message.additional_kwargs.keys().isdisjoint(_NOT_BY_A_PERSON) else "agent"


def _text(message: BaseMessage) -> str:
    return message.content if isinstance(message.content, str) else str(message.text)


class _Tasks:
    """A hand-off puts a text from a model's call into the shared messages, in the user's place."""

    def __init__(self, root: Loop) -> None:
        self._in_the_input = cache(lambda: {*_users_texts(_input(root))})
        self._in_any_call: set[str] = set()
        self._in_last_calls: list[str] = []
        self._is_after_result = False

    def follow(self, speaker: Speaker | None, message: Any) -> None:
        self._is_after_result = speaker == "tool" and getattr(message, "status", "") == "success"
        if speaker == "assistant":
            values = (each for call in message.tool_calls for each in leaves(call["args"]))
            self._in_last_calls = [each for each in values if isinstance(each, str)]
            self._in_any_call.update(self._in_last_calls)

    def has(self, message: BaseMessage) -> bool:
        """A user seldom writes straight after a tool's result, so there less is proof enough."""
        text = _text(message)
        if text in self._in_any_call and _has_words(text, _SHORTEST_TASK):
            return True
        if not self._is_after_result:
            return False
        if text and text in self._in_last_calls:
            return _has_words(text, 2) or text not in self._in_the_input()
        return any(
            task in text and _has_words(task, _SHORTEST_TASK) for task in self._in_last_calls
        )


def _has_words(text: str, count: int) -> bool:
    return len(text.split(maxsplit=count)) >= count


def _given_by_the_user(root: Loop) -> set[str]:
    """The texts that the application has given to the outermost graph."""
    return {*_users_texts([_input(root), messages_of(root, "messages")])}


def _users_texts(given: object, depth: int = 6) -> Iterator[str]:
    match given:
        case str():
            yield given
        case BaseMessage() if _speaker(given) == "user":
            yield _text(given)
        case {"role": role} | {"type": role} | (role, _) if role in _MODELS_ROLES:
            return
        case Mapping() | list() | tuple() if depth:
            for each in given.values() if isinstance(given, Mapping) else given:
                yield from _users_texts(each, depth - 1)

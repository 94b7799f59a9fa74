"""Whether the user has written since a call was refused. In doubt, they have not."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.types import Command

from ..._caching import cached_property
from ..._gate.rules.speakers import Speaker, speakers_before
from ..._identity.sightings import Sighting
from ..._langgraph import turn
from ..._langgraph.input_versions import counter_of, input_version
from ..._langgraph.task import Task
from ..._model.state import CallState
from ..._model.values import digest

_SHORTEST_ID = 8  # by which a model can withdraw a request


class Moment(NamedTuple):
    """A place in a thread.

    Attributes:
        opening: Stands for the latest message in the user's place, if there is one.
        input: Counts the graph's inputs.
    """

    opening: str | None
    input: str

    @classmethod
    def now(cls, task: Task) -> Self:
        opening = turn.opening(task.context, task.messages_key)
        return cls(opening, counter_of(input_version(task.root)))

    @classmethod
    def of_sighting(cls, sighting: Sighting) -> Self:
        return cls(sighting.opening, counter_of(sighting.input_version))


class UsersTurn:
    """The user's latest message and what has followed it. The messages are read at first need."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def has_written_since(self, call: CallState, moments: Sequence[Moment]) -> bool:
        """Since the call's end. `moments` says when it came to the gate."""
        if not all(map(self._has_written_after, moments)):
            return False
        if not call.requests[0].is_background:
            return True  # a message would have ended its wait
        is_news = any(each.id[:_SHORTEST_ID] in self._news for each in call.requests)
        return call.current.is_told and not is_news

    def _has_written_after(self, moment: Moment) -> bool:
        task = self._task
        now = counter_of(input_version(task.root))
        if task.root.is_resume and not self._brings_update:
            is_earlier_turn = (len(now), now) < (len(moment.input), moment.input)  # on a fork
            # A decision brings no words, so whatever has been added since is a node's.
            if is_earlier_turn or (now == moment.input and task.run.found_a_request):
                return False
        has_new_input = moment.input != now
        if not any(turn.messages_of(task.root, key) for key in (task.messages_key, "messages")):
            return has_new_input  # which is all that such a graph's user can write
        if self._messages is None:
            return False
        return has_new_input if moment.opening is None else moment.opening not in self._openings

    @property
    def _brings_update(self) -> bool:
        given = self._task.root.input
        return isinstance(given, Command) and bool(given.update)

    @cached_property
    def _messages(self) -> list[tuple[Speaker, BaseMessage]] | None:
        """From the user's latest on. None if a summary or trimming has taken that away."""
        messages = speakers_before(self._task)
        written = [at for at, (speaker, _) in enumerate(messages) if speaker == "user"]
        return messages[written[-1] :] if written else None

    @cached_property
    def _openings(self) -> set[str]:
        """The user's message, and any that an agent has put in the user's place since."""
        messages = (each for _, each in self._messages or () if isinstance(each, HumanMessage))
        return {each.id or digest(each.text) for each in messages}

    @cached_property
    def _news(self) -> str:
        """Where a background call's id stands once the model is told of it, or withdraws it."""
        texts: list[str] = []
        for _, message in self._messages or ():
            if turn.is_notice(message):
                texts.append(message.text)
            elif isinstance(message, AIMessage):
                texts.append(str(message.tool_calls).lower())
        return "\n".join(texts)

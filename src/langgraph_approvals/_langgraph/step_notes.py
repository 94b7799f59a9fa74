"""What a run leaves for the next one about a step that it did not finish.

LangGraph keeps nothing of a task that has paused but its interrupts. So the results of the task's
ungated calls go into a note, and so do the calls that have come to a gate. A note is a pending
write on the outermost graph's checkpoint, under a task id of its own. It is loaded with that
checkpoint, and costs no read.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict

from langgraph.checkpoint.base import CheckpointTuple

from .. import _clock
from .._model.interrupts import requests_in
from .._model.json_types import JsonObject
from .._model.values import digest, dumps
from .context import Write
from .run import INTERRUPT, RESUME, finished_in

_NOTE = "00000000-0000-0000-0004-"
"""How the task id of a note begins, where a run leaves the note at its end."""
AHEAD = "00000000-0000-0000-0006-"
"""The same for the note of one gated call, which is stored before the call goes on."""


class GatedCall(NamedTuple):
    """A call that has come to a gate. Without an id, code made it, and its arguments tell.

    Attributes:
        nodes: The names of its node and of those above it, where they are known.
    """

    name: str
    tool_call_id: str | None
    args: JsonObject | None
    nodes: list[str] | None = None

    @classmethod
    def of(cls, name: str, tool_call_id: str | None, args: JsonObject) -> "GatedCall":
        return cls(name, tool_call_id, args if tool_call_id is None else None)

    @property
    def key(self) -> str:
        """The same for two notes of one call. It is text, since arguments cannot be hashed."""
        return repr((self.name, self.tool_call_id, self.args))


class Finished(TypedDict):
    """What came of an ungated call. The values are packed by the checkpointer's serializer.

    One with neither a result nor an error has paused. It runs again, under the same numbers.

    Attributes:
        call: A hash of the model's message and of its call.
        likeness: A hash by which a subgraph that has begun again knows it.
        message: The `message_key` of that message.
        is_final: Whether the result would have reached the model as it is, past no other code.
        numbers: The interrupts, subgraphs and `@task`s that it began, which LangGraph counts.
        writes: What it wrote to the state by itself.
    """

    call: str
    likeness: str
    message: str
    tool_call_id: str | None
    name: str
    result: NotRequired[str]
    is_final: NotRequired[bool]
    error: NotRequired[str]
    numbers: NotRequired[dict[str, list[int]]]
    writes: NotRequired[str]


class StepNotes:
    """What earlier runs know of one step.

    Attributes:
        shown: The gated calls in the checkpoint's interrupts.
        gated: Those that a note has.
        ahead_ids: The ids of the notes that calls have stored before they went on.
        has_request: Whether the step has stopped, or was cut off, with a call at a gate.
        finished: By the name of their task, the ungated calls that have finished.
    """

    def __init__(self, writes: Iterable[Write] = ()) -> None:
        self.shown: list[GatedCall] = []
        self.gated: list[GatedCall] = []
        self.finished: dict[str, list[Finished]] = {}
        self.has_request = False
        self._next_number = 0
        writes = sorted(writes, key=lambda write: str(write[0]))
        ahead = {}
        for task_id, channel, value in writes:
            if channel == INTERRUPT:
                self._read_interrupts(value if isinstance(value, list | tuple) else [value])
            elif str(task_id).startswith(_NOTE):
                self._read_note(json.loads(value))
                self._next_number = int(str(task_id).removeprefix(_NOTE)[:6], 16) + 1
            elif str(task_id).startswith(AHEAD):
                ahead[str(task_id)] = json.loads(value)
        self.ahead_ids = set(ahead)
        # These stay on a step that has run to its end, where they must change nothing.
        tasks = {each["task"] for each in ahead.values()}
        if tasks and (self.has_request or tasks - finished_in(writes)):
            self.has_request = True
            self.gated += [GatedCall(*each["call"]) for each in ahead.values()]

    @classmethod
    def of(cls, saved: CheckpointTuple | None) -> "StepNotes":
        return cls((saved and saved.pending_writes) or ())

    def _read_interrupts(self, interrupts: Sequence[Any]) -> None:
        for interrupt in interrupts:
            for request in requests_in(getattr(interrupt, "value", None)):
                self.has_request = True
                asked: Any = request
                if asked.get("mode") != "node":  # that one is about no tool
                    args = asked.get("original_args") or asked["args"]
                    self.shown.append(GatedCall.of(asked["name"], asked["tool_call_id"], args))

    def _read_note(self, note: dict[str, Any]) -> None:
        self.has_request = True
        self.gated += [GatedCall(*each) for each in note["gated"]]
        self.finished.update(note["finished"])

    def note(
        self, gated: Sequence[GatedCall], finished: dict[str, list[Finished]]
    ) -> tuple[str, list[tuple[str, str]]]:
        """The task id and the writes of one more note. Of a task, the latest note counts."""
        task_id = f"{_NOTE}{self._next_number:06x}{_clock.new_id()[:6]}"
        return task_id, _writes({"gated": gated, "finished": finished})

    def whole(self) -> tuple[str, list[tuple[str, str]]]:
        """All of it as one note, for a copy of the checkpoint."""
        return StepNotes().note([*self.shown, *self.gated], self.finished)


def note_ahead(call: GatedCall, task_id: str) -> tuple[str, list[tuple[str, str]]]:
    """The task id and the writes of one call's note. Storing it again changes nothing.

    Args:
        task_id: Of the outermost graph's task that the call is part of.
    """
    return AHEAD + digest(call.key, task_id)[:12], _writes({"call": call, "task": task_id})


def _writes(content: Any) -> list[tuple[str, str]]:
    return [(RESUME, dumps(content))]  # a channel that marks no task as finished

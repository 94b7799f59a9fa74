"""Where a call stands in its thread, judged from the thread's latest checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Any

from langchain_core.messages import HumanMessage

from ..._langgraph.task import message_key
from ..._langgraph.turn import latest_turn
from ..._model.request import ApprovalRequest
from ..._model.state import CallState

MARK = "approvals_resume"
"""The metadata by which a worker knows the checkpoints of a resume that it began."""


@dataclass(frozen=True, kw_only=True)
class View:
    """A thread's latest checkpoint. With the defaults, it has none.

    Attributes:
        source: What wrote it: `input`, `loop`, `update` or `fork`.
        mark: The token of the worker's resume that wrote it.
        unfinished: Whether the graph has more to run.
        accounted_for: Whether each task has stored a result or an interrupt.
        interrupted: Whether a task waits on an interrupt, ours or any other.
        failed: Whether a task has stored an error, which ends a run.
        at_breakpoint: Whether the graph is compiled to stop before a node that is next.
        updates_of: Earlier checkpoints that `update_state` replaced, leaving the same nodes next.
        busy: Whether a run is in flight. Only a server can tell.
    """

    checkpoint_id: str = ""
    source: str | None = None
    written_at: datetime | None = None
    mark: str | None = None
    values: Any = None
    pending: list[ApprovalRequest] = field(default_factory=list)
    unfinished: bool = False
    accounted_for: bool = False
    interrupted: bool = False
    failed: bool = False
    at_breakpoint: bool = False
    updates_of: tuple[str, ...] = ()
    busy: bool | None = None

    def message_lists(self) -> list[list[Any]]:
        values = self.values
        channels = values.values() if isinstance(values, Mapping) else [values]
        return [channel for channel in channels if isinstance(channel, list)]


class Standing(Enum):
    HERE = auto()
    """Running the thread from its latest checkpoint leads into the call."""
    NOT_STORED = auto()
    """The checkpoint at which the call was made is missing: not written yet, lost, or deleted."""
    GONE = auto()
    """The thread has moved on."""


def standing(call: CallState, view: View) -> Standing:
    asked = call.requests[-1].asked
    if "checkpoint_id" not in asked:  # a worker asked this, about a run that is no more
        return Standing.GONE
    if view.checkpoint_id < asked["checkpoint_id"]:
        return Standing.NOT_STORED
    if any(call.find(shown.id) for shown in view.pending):
        return Standing.HERE
    # Not being shown proves nothing: a sibling's interrupt can hide it, and update_state drops it.
    if view.unfinished and (view.checkpoint_id == asked["checkpoint_id"] or _is_next(asked, view)):
        return Standing.HERE
    # No message speaks for a call that code made. A `request_approval` is asked anew.
    by_code = "message_key" not in asked and asked["mode"] != "node"
    if by_code and asked["checkpoint_id"] in view.updates_of and not view.interrupted:
        return Standing.HERE
    return Standing.GONE


def _is_next(asked: Mapping[str, Any], view: View) -> bool:
    """Whether the model's latest message made the call, and nothing has taken its place."""
    made = (asked.get("tool_call_id"), asked["name"])
    if view.source == "input" or any((r.tool_call_id, r.name) == made for r in view.pending):
        return False
    for messages in view.message_lists():
        turn = latest_turn(messages)
        if turn and message_key(turn.message.id) == asked.get("message_key") and turn.calls(*made):
            return view.source != "loop" or not isinstance(messages[-1], HumanMessage)
    return False

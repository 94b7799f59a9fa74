"""Noticing a thread that LangChain's own approval middleware has paused, in a node that is gone."""

import sys
from collections.abc import Sequence
from types import FrameType
from typing import Self

from langgraph.channels import UntrackedValue
from langgraph.types import Command

from .._model.errors import ApprovalError

_NODE = "HumanInTheLoopMiddleware.after_model"
_DEPTH = 5


class ForeignPauseCheck(UntrackedValue[None]):
    """A key of the state that is always empty.

    Resuming such a thread finds no task, and ends as if all were done. No node or hook is called,
    only each channel, as the run loads its checkpoint.
    """

    def from_checkpoint(self, checkpoint: None) -> Self:
        frame: FrameType | None = sys._getframe(1)
        for _ in range(_DEPTH):
            if frame is None:
                break
            if frame.f_code.co_name in ("__enter__", "__aenter__"):
                _refuse_to_resume(frame.f_locals.get("self"))
                break
            frame = frame.f_back
        return super().from_checkpoint(checkpoint)

    def update(self, values: Sequence[None]) -> bool:
        return False


def _refuse_to_resume(loop: object) -> None:
    found = getattr(loop, "__dict__", {})
    waits = f"branch:to:{_NODE}" in found.get("checkpoint", {}).get("channel_values", ())
    if not waits or _NODE in found["nodes"]:
        return
    if isinstance(found["input"], Command | None) or found["config"]["configurable"].get(
        "__pregel_resuming"
    ):
        raise ApprovalError(
            "HumanInTheLoopMiddleware paused this thread, and this agent does not have it. Nothing "
            "was run, and the thread is as it was. Answer it with the agent that paused it, or "
            "send a new message, which closes the paused turn."
        )

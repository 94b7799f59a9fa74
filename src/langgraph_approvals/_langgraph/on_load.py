"""Getting at a run's graph before any of its nodes runs."""

import sys
from collections.abc import Sequence
from types import FrameType
from typing import Self

from langgraph.channels import UntrackedValue

from .agent import Nodes, nodes_of

_DEPTH = 5


class OnLoad(UntrackedValue[None]):
    """A key of the state that is always empty.

    A resume may begin in the ToolNode, inside other middleware. Before that, LangGraph calls no
    node or hook, only each channel, as the run loads its checkpoint.
    """

    def loading(self, nodes: Nodes) -> None:
        raise NotImplementedError

    def from_checkpoint(self, checkpoint: None) -> Self:
        frame: FrameType | None = sys._getframe(1)
        for _ in range(_DEPTH):
            if frame is None:
                break
            if frame.f_code.co_name in ("__enter__", "__aenter__"):
                self.loading(nodes_of(getattr(frame.f_locals.get("self"), "nodes", {})))
                break
            frame = frame.f_back
        return super().from_checkpoint(checkpoint)

    def update(self, values: Sequence[None]) -> bool:
        return False

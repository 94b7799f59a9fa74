"""Calls that have come to a gate, where a crash has kept the checkpoint from saying so.

A step's note is stored when its run ends, so a process that dies leaves none. But each gated call
has left a sighting before it asked or ran. Reading those means reading the thread's whole ledger,
so it is done only for an ungated call that may be one of them, and once in a run.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from ..._flow import Flow, running_loop
from ..._identity.position import frames_of, route_of
from ..._identity.sightings import Sighting, first_reading
from ..._langgraph.context import Loop, RunContext
from ..._langgraph.copies import COPIES, with_its_originals
from ..._langgraph.saver import Saver, address
from ..._langgraph.stops import IN_A_GATE, current_edge
from ..._ledger.checkpointer import CheckpointerLedger
from ..._model.values import digest, jsonable
from .meeting import halt_without_gate
from .stopped_step import StoppedStep, gate_is_gone
from .task_calls import UngatedCall


def may_have_been_gated(
    name: str, step: StoppedStep, context: RunContext, *, is_async: bool
) -> bool:
    """Whether an earlier run may have made this call of a resumed step."""
    loop = context.loop
    if loop.checkpoint_id != loop.loaded_id and context.root.source not in COPIES:
        return False
    if current_edge.get() is IN_A_GATE or step.has_reached(name):
        return False
    # A sync call on the run's event loop cannot wait for an async checkpointer.
    return is_async or loop.event_loop is None or running_loop() is not loop.event_loop


@dataclass(frozen=True, slots=True)
class CallInDoubt:
    """An ungated call that may have been gated.

    Attributes:
        noted: The same call, if it is one that a note keeps.
    """

    name: str
    input: object
    context: RunContext
    noted: UngatedCall | None

    def cleared(self) -> Flow[UngatedCall | None]:
        """Stops the run if the task has taken this call to a gate, or if that cannot be read."""
        try:
            if (yield from self._was_sighted()):
                raise gate_is_gone(self.name)
        except Exception as error:
            if self.noted:
                self.noted.has_ended = self.noted.has_paused = True
            raise halt_without_gate(error, self.context) from None
        return self.noted

    def _was_sighted(self) -> Flow[bool]:
        context = self.context
        root, thread_id = context.root, context.thread_id
        assert root.checkpointer is not None and thread_id
        saver = Saver(root.checkpointer, root.event_loop)
        sightings = yield from first_reading(root, CheckpointerLedger(saver, thread_id))
        alike = [each for each in sightings if each.tool == self.name and self._has_args_of(each)]
        if any(each.task == context.task_id for each in alike):
            return True
        if not alike or root.source not in COPIES:
            return False
        # An update or a fork gives each task another id, and keeps its route.
        checkpoints = yield from _checkpoints_of_step(root, saver, thread_id)
        return any(
            each.frames[0].checkpoint in checkpoints and self._is_on_route_of(each)
            for each in alike
        )

    def _has_args_of(self, sighting: Sighting) -> bool:
        given, hashes = self.input, sighting.hash_by_argument
        if hashes is None or not isinstance(given, Mapping):
            return True
        shared = hashes.keys() & given.keys()
        try:
            return all(digest(jsonable(given[key])).startswith(hashes[key]) for key in shared)
        except ValueError:
            return True

    def _is_on_route_of(self, sighting: Sighting) -> bool:
        contexts = list(self.context.upwards())[::-1]
        in_message = sighting.message_key is not None
        return sighting.route == route_of(contexts, frames_of(contexts), in_message=in_message)


def _checkpoints_of_step(root: Loop, saver: Saver, thread_id: str) -> Flow[set[str]]:
    """The checkpoint that the run has loaded, and those that it is a copy of."""
    loaded = yield from saver.call("get_tuple", address(thread_id, "", root.loaded_id))
    return (yield from with_its_originals(saver, loaded))

"""Calls that have come to a gate, where a crash has kept the checkpoint from saying so.

A step's note is stored when its run ends, so a process that dies leaves none. But each gated call
has left a sighting before it asked or ran. Reading those means reading the thread's whole ledger,
so it is done only for an ungated call that may be one of them, and once in a run.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from ..._flow import Flow, running_loop
from ..._identity.sightings import Sighting, read_thread_sightings
from ..._langgraph.context import RunContext
from ..._langgraph.saver import Saver
from ..._langgraph.stops import IN_A_GATE, current_edge
from ..._ledger.checkpointer import CheckpointerLedger
from ..._model.values import digest, jsonable
from .meeting import halt_without_gate
from .stopped_step import StoppedStep, gate_is_gone
from .task_calls import UngatedCall


def may_have_been_gated(
    name: str, tool_call_id: str | None, step: StoppedStep, context: RunContext, *, is_async: bool
) -> bool:
    """Whether an earlier run may have made this call of a resumed step."""
    loop = context.loop
    if loop.checkpoint_id != loop.loaded_id:
        return False
    if current_edge.get() is IN_A_GATE or step.has_reached(name):
        return False
    if tool_call_id is None and step.earlier.has_request:
        return False  # every resume repeats the calls that code makes, so each would pay the read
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
            if any(map(self._fits, (yield from _sightings(self.context)))):
                raise gate_is_gone(self.name)
        except Exception as error:
            if self.noted:
                self.noted.has_ended = self.noted.has_paused = True
            raise halt_without_gate(error, self.context) from None
        return self.noted

    def _fits(self, sighting: Sighting) -> bool:
        if (sighting.tool, sighting.task) != (self.name, self.context.task_id):
            return False
        given, hashes = self.input, sighting.hash_by_argument
        if hashes is None or not isinstance(given, Mapping):
            return True
        shared = hashes.keys() & given.keys()
        try:
            return all(digest(jsonable(given[key])).startswith(hashes[key]) for key in shared)
        except ValueError:
            return True


def _sightings(context: RunContext) -> Flow[list[Sighting]]:
    root = context.root
    readings = root.kept(_sightings, list[list[Sighting]])
    if not readings:
        assert root.checkpointer is not None and context.thread_id
        ledger = CheckpointerLedger(Saver(root.checkpointer, root.event_loop), context.thread_id)
        readings.append((yield from read_thread_sightings(ledger)))
    return readings[0]

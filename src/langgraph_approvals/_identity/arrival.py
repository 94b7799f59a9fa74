"""The call that is at the gate now, and its access to the calls that came before."""

from .._caching import cached_property
from .._flow import Flow
from .._langgraph import turn
from .._langgraph.fingerprint import input_hash, subject_hash
from .._langgraph.input_versions import input_version
from .._langgraph.task import Task
from .._ledger.checkpointer import CheckpointerLedger
from .._ledger.protocol import Attachment
from .._ledger.record import Record, record_at
from .._model.json_types import JsonObject
from .._model.values import OftenHashed, digest
from .._tools.arguments import Binder
from .lineage import Lineage
from .sightings import Series, Sighting, read_thread_sightings, series_key


class _AfterFork:
    """Kept with a run that goes on from where a fork has paused."""


class Arrival:
    """One coming of a call to the gate. A call that pauses and is resumed has two arrivals.

    Attributes:
        args: The arguments as they were sent, as JSON and without the injected ones.
        may_run_unasked: Whether the gate may let the call run without asking a person. Only such a
            call is worth the reads that look for a repeat in unlikely places.
    """

    def __init__(
        self,
        task: Task,
        attachment: Attachment | None,
        name: str,
        args: JsonObject,
        binder: Binder,
        *,
        may_run_unasked: bool,
    ) -> None:
        self.task = task
        self.attachment = attachment
        self.name = name
        self.args = args
        self.binder = binder
        self.may_run_unasked = may_run_unasked
        hidden = binder.gate.hidden(args, with_unknown=True)
        self._open_args = args
        if hidden:
            self._open_args = OftenHashed({k: v for k, v in args.items() if k not in hidden})
        self.lineage = Lineage(task)
        self._input_version = input_version(task.root)
        self.ledger = CheckpointerLedger(task.saver, task.thread_id)
        self.series = Series(
            self.ledger,
            self._series_key(self._input_version),
            known=task.root.kept(Series, dict[str, Sighting]),
        )

    def with_arguments(self, args: JsonObject, binder: Binder) -> "Arrival":
        """This arrival as if it had come with other arguments, and so in another series."""
        return Arrival(
            self.task,
            self.attachment,
            self.name,
            args,
            binder,
            may_run_unasked=self.may_run_unasked,
        )

    @cached_property
    def sighting(self) -> Sighting:
        """This arrival, as a new call's. It is made on demand: a plain resume does without it."""
        task = self.task
        has_redacted = len(self._open_args) != len(self.args)
        hash_by_argument = None
        if task.message_key is None:
            hash_by_argument = {key: digest(value)[:8] for key, value in self._open_args.items()}
        return Sighting(
            first_name=self.name,
            events_place=self.series.key,
            name=self.name,
            tool=task.tool,
            args_hash=digest(self.args) if has_redacted else self.series.key,
            subject=subject_hash(self.binder.injected, self.binder.tool_call_id),
            enclosing_call=task.enclosing_call,
            message_key=task.message_key,
            position=task.position,
            route=self.lineage.route(),
            frames=self.lineage.frames,
            input_version=self._input_version,
            input_hash=input_hash(task.root),
            opening=turn.opening(task.context, task.messages_key),
            hash_by_argument=hash_by_argument,
            follows_a_fork=self.follows_a_fork,
        )

    @property
    def follows_a_fork(self) -> bool:
        """Whether this run is a fork, or has resumed a call at which one paused."""
        task = self.task
        is_fork = task.root.is_resume and task.run.replays_on_purpose
        return is_fork or task.root.find(_AfterFork) is not None

    def note_resumed(self, sighting: Sighting) -> None:
        """This arrival is the call that was sighted."""
        if sighting.follows_a_fork:
            self.task.root.kept(_AfterFork, _AfterFork)

    def record_of(self, sighting: Sighting) -> Flow[Record]:
        """The record of the call that was sighted, from whichever ledger has it."""
        call = sighting.call
        self.ledger.keep(call, sighting.events_place)
        stream = yield from self.series.stream(sighting.events_place)
        return (yield from record_at(self.ledger, self.attachment, call, stream))

    def sees_result_of(self, record: Record) -> bool:
        """Whether the messages have the gate's answer to that call."""
        return self.task.has_result_of(request.id for request in record.state.requests)

    # Beyond this series

    def thread_sightings(self) -> Flow[list[Sighting]]:
        """All of the thread's sightings, as this run first found them."""
        readings = self.task.root.kept(read_thread_sightings, list[list[Sighting]])
        if not readings:
            readings.append((yield from read_thread_sightings(self.ledger)))
        return readings[0]

    def is_equal_in_other_turn(self, other: Sighting) -> bool:
        """Whether it has this tool and these arguments, under another input of the graph."""
        own = self.sighting
        if other.tool != own.tool:
            return False
        key_then = self._series_key(other.input_version)
        return key_then != self.series.key and other.args_hash in (own.args_hash, key_then)

    def equals_in_other_turns(self) -> Flow[list[Sighting]]:
        """Equal calls since the user last wrote, under other inputs of the graph. Latest first."""
        sightings = yield from self.thread_sightings()
        equals = [
            other
            for other in sightings
            if other.opening == self.sighting.opening and self.is_equal_in_other_turn(other)
        ]
        return sorted(equals, key=lambda other: other.frames[0].checkpoint, reverse=True)

    def _series_key(self, input_version: str) -> str:
        return series_key(self.task.thread_id, input_version, self.task.tool, self._open_args)


def still_counts(record: Record) -> bool:
    """Whether a call has started, waits, has a reviewer's answer, or must not be asked again."""
    if not record.exists:
        return False
    if record.state.is_forgotten:
        return True
    ended_unasked = record.state.current.status in ("cancelled", "expired", "refused")
    return record.state.effect is not None or not ended_unasked

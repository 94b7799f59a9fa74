"""What is stored to recognise a call by: sightings, in series.

A *sighting* says that a call came to the gate under some name, at some position. A *series* holds
the sightings of one tool with one set of arguments, in one turn of one thread. Each sighting has a
numbered *place* in the checkpointer, which its first writer keeps.

Say that a model calls `refund(7)` twice in a turn, and a fork then makes the first call again:

    place   name   first_name   events_place
    0       a      a            0              a new call, with its events
    1       b      b            1              another new call, with its events
    2       c      a            0              the first call again, under a new name

A new call's sighting is written with its first events, so the usual call costs no write of its own.
A plain resume leaves no sighting.
"""

import json
from typing import NamedTuple

from .._flow import Flow
from .._langgraph.input_versions import counter_of
from .._ledger.checkpointer import CheckpointerLedger
from .._ledger.protocol import Stream
from .._model.json_types import JsonObject
from .._model.values import digest
from .position import Frame

_RECIPE = 2
"""The way in which calls are kept. Recipe 1 was that of release 0.1.0: see `first_recipe.py`."""


class Sighting(NamedTuple):
    """One arrival of a call at the gate. It is stored as a list, so add fields at the end only."""

    first_name: str
    """The name under which the call was first seen. Its hash is the call's id."""
    events_place: str
    """The place that holds the call's events."""
    name: str
    """The name of this arrival."""
    tool: str
    args_hash: str
    """Of all the arguments. Where none is redacted, it is the series' key."""
    subject: str | None
    """A hash of the injected values that say whom the call is about, such as an account's id."""
    enclosing_call: str | None
    """The id of the gated call whose effect made this call, if any."""
    message_key: str | None
    """Stands for the model's message that has the call. None for a call that code made."""
    position: int
    """The call's index among that message's calls."""
    route: str
    frames: list[Frame]
    input_version: str
    """Which of the graph's inputs began the turn."""
    input_hash: str | None
    """Of that input. None if the run that made the call was a resume."""
    opening: str | None
    """Stands for the user's latest message."""
    hash_by_argument: dict[str, str] | None
    """Where no model's message fixes the arguments, a hash of each that is not redacted."""
    is_clear: bool = False
    """No earlier sighting was left over from a dropped run, so none needs another look."""
    follows_a_fork: bool = False
    """The turn was taken up again from a checkpoint that the caller named."""

    @property
    def call(self) -> str:
        """The call's id."""
        return digest(self.first_name)

    @property
    def ns(self) -> str:
        """The namespace of the graph that made the call."""
        return self.frames[-1].ns

    @property
    def task(self) -> str:
        """The id of the task that made the call."""
        return self.frames[-1].task

    def is_at(self, name: str, frames: list[Frame]) -> bool:
        """Whether an arrival is this one, or a plain resume of it."""
        return self.name == name and all(
            own.checkpoint == their.checkpoint
            for own, their in zip(self.frames, frames, strict=False)
        )


def _parse(label: str) -> Sighting:
    """Fields that a later release has added are left out, and missing ones get their defaults."""
    sighting = Sighting(*json.loads(label)[: len(Sighting._fields)])
    frames = [Frame._make(frame[: len(Frame._fields)]) for frame in sighting.frames]
    return sighting._replace(frames=frames)


def read_thread_sightings(ledger: CheckpointerLedger) -> Flow[list[Sighting]]:
    """The sightings of all series. This reads every call of the thread, so most calls must not."""
    labels = yield from ledger.labels()
    return [_parse(label) for label in labels]


def series_key(thread_id: str, input_version: str, tool: str, open_args: JsonObject) -> str:
    """The key is stored in the clear. So that nobody can try out a secret against it, it is made
    from `open_args`, the arguments that are not redacted.
    """
    return digest(_RECIPE, thread_id, counter_of(input_version), tool, open_args)


class Series:
    """Reads the sightings of one series."""

    def __init__(self, ledger: CheckpointerLedger, key: str, known: dict[str, Sighting]) -> None:
        """`known` has sightings by place. A run's calls share it, as a sighting never changes."""
        self._ledger = ledger
        self.key = key
        self._known = known
        self._streams: dict[str, Stream] = {}

    def place(self, number: int) -> str:
        return digest(self.key, number) if number else self.key

    def get(self, number: int) -> Flow[Sighting | None]:
        place = self.place(number)
        if place not in self._known:
            label, stream = yield from self._ledger.read_place(place)
            if label is None:
                return None
            self._known[place] = _parse(label)
            self._streams[place] = stream
        return self._known[place]

    def size(self, *, at_least: int) -> Flow[int]:
        """The number of sightings. Places are filled without gaps, so few need to be read."""
        low = at_least
        stride = 1
        while (yield from self.get(low + stride - 1)):
            low += stride
            stride *= 2
        high = low + stride - 1
        while low < high:
            middle = (low + high) // 2
            if (yield from self.get(middle)):
                low = middle + 1
            else:
                high = middle
        return low

    def stream(self, place: str) -> Flow[Stream]:
        """The events at a place. Those that `get` has just read serve once."""
        stream = self._streams.pop(place, None)
        if stream is None:
            _, stream = yield from self._ledger.read_place(place)
        return stream

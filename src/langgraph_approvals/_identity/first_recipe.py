"""The calls that release 0.1.0 stored.

That release left no sightings. It kept each call at a place named by the call's id, which is the
hash of its name. A thread that paused under 0.1.0 must still find its calls there.
"""

from .._flow import Flow
from .._langgraph.copies import COPIES, origin
from .._ledger.record import Record, thread_records
from .._model.json_types import JsonObject
from .._model.text import MASK
from .._model.values import same
from .arrival import Arrival
from .sightings import Sighting, read_thread_sightings


def stored_call(arrival: Arrival) -> Flow[Sighting | None]:
    """If 0.1.0 stored a call under the arrival's name, a sighting that points to that call."""
    own = arrival.sighting
    _, stream = yield from arrival.ledger.read_place(own.call)
    if not stream.version:
        return None
    return own._replace(events_place=own.call)


def equals_at_copied_step(arrival: Arrival) -> Flow[list[Record]]:
    """After an update or a fork, the equal calls that 0.1.0 made from the original step on.

    Without sightings, nothing says whether the arrival is one of them. They raise a doubt.
    """
    task = arrival.task
    if task.root.source not in COPIES:
        return []
    original = yield from origin(task.root, task.run.saver, task.thread_id)
    sightings = yield from read_thread_sightings(arrival.ledger)
    sighted = {sighting.call for sighting in sightings}
    under_own_id = yield from arrival.ledger.unlabelled()
    if under_own_id <= sighted:
        return []
    equals = []
    for record in (yield from thread_records(task.saver, task.thread_id, arrival.attachment)):
        asked = record.state.requests[0].asked
        if record.call in sighted or asked["name"] != task.tool or asked["mode"] == "step":
            continue
        if (asked.get("checkpoint_id") or "") < original:
            continue
        may_be_equal = record.state.is_forgotten or _may_be_equal(asked["args"], arrival.args)
        if may_be_equal and not arrival.sees_result_of(record):
            equals.append(record)
    return equals


def _may_be_equal(shown: JsonObject, args: JsonObject) -> bool:
    """A masked value may have been anything."""
    return all(shown.get(key) == MASK or same(shown.get(key), value) for key, value in args.items())

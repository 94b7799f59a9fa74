"""Another try: after `Reject(revise=True)`, the next call to that tool goes to a person.

Say that a reviewer *returns* `mail(text="Dear …")` with "shorter, please". The gate notes that
before it tells the model. A new call of `mail` finds the note, and becomes a *try*: a request that
`revises` the returned one, and that neither `when` nor a decider can let through.

A returned call stays open until a try stands between it and the new call. So these go to a person
too: the other calls of the try's message, a call on a fork that leaves the try out, and a call
after a try that nobody decided.
"""

import threading
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from .._caching import cached_property
from .._flow import Flow
from .._identity.lineage import Lineage, Relation
from .._identity.position import Frame
from .._langgraph import return_marks
from .._ledger.checkpointer import CheckpointerLedger
from .._ledger.protocol import INBOX_KEY, Ledger
from .._ledger.returns import Cleared, OfCall, Returned, ReturnNotes, Try, hashes_of, returned_note
from .._model.event_types import Feedback, RequestFields
from .._model.json_types import Json
from .._model.privacy import PRUNED
from .._model.state import CallState, RequestState, fold
from .._model.values import digest
from .._tools.arguments import Arguments
from .steps import CallContext

_BEHIND = (Relation.BEHIND, Relation.LIKELY_BEHIND)


@dataclass(slots=True)
class _Shared:
    """What the calls of one run know.

    Attributes:
        chosen: The returned requests for which this run has made a try.
        arrived: The tries that have come to the gate in this run.
        decided: The tries on which a person is known to have decided.
        marked: The outermost graph's checkpoints at which this run has stored a mark.
        marking: Held to change the marks of the branch.
    """

    notes: ReturnNotes
    chosen: set[str] = field(default_factory=set)
    arrived: set[str] = field(default_factory=set)
    decided: set[str] = field(default_factory=set)
    marked: set[str] = field(default_factory=set)
    marking: threading.Lock = field(default_factory=threading.Lock)


class Revising:
    """One call's part in that."""

    def __init__(self, context: CallContext) -> None:
        self._context = context
        self._task = context.task

    # What a call leaves for later ones

    def note_returned(self, request: RequestState) -> Flow[None]:
        """The caller is about to be told that it may make this call again."""
        record = self._context.record
        note = returned_note(request, record.call, record.place)
        note["step"] = self._step
        note["ns"] = self._lineage.frames[-1].ns
        shared = self._shared
        root = self._task.root
        if (here := root.checkpoint_id) not in shared.marked:  # the step may never be stored
            on_its_way = None if root.durability == "exit" else here
            saver = self._task.run.saver
            yield from return_marks.mark_stored(saver, self._task.thread_id, on_its_way)
            shared.marked.add(here)
        yield from shared.notes.write(request.id, note)
        with shared.marking:
            marks = return_marks.marks_on(root.checkpoint) | {_mark_for(note)}
            return_marks.set_marks(root.checkpoint, marks)

    def note_try(self) -> Flow[None]:
        """If this call is a try, note where it stands. A fork can bring it to another step."""
        record = self._context.record
        if not record.exists or not (revises := record.state.requests[0].asked.get("revises")):
            return
        frames = self._lineage.frames
        note = Try(
            kind="try",
            request=record.state.requests[0].id,
            call=record.call,
            place=record.place,
            step=self._step,
            revises=revises,
            frames=[list(frame) for frame in frames],
        )
        self._shared.arrived.add(record.call)
        yield from self._shared.notes.write([record.call, frames[-1].checkpoint], note)

    # What a new call finds

    def find(self, arguments: Arguments, rejected: RequestState | None) -> Flow[RequestFields]:
        """The fields that make a new call a try, or none.

        Args:
            rejected: An equal call that a reviewer has rejected since the user last wrote. A plain
                rejection stands, unless a call that was made after it has been returned.
        """
        if self._context.gate.mode == "once":
            return {}
        candidates = yield from self._open_returns()
        if rejected and rejected.decided and not rejected.is_returned:
            since = datetime.fromisoformat(rejected.decided["at"])
            candidates = [c for c in candidates if datetime.fromisoformat(c["asked_at"]) > since]
        if candidates:
            note = self._most_like(candidates, arguments)
            earlier = (yield from self._read(note)).find(note["request"])
            return {"revises": note["request"], "feedback": self._feedback(earlier)}
        if rejected and rejected.is_returned:
            return {"revises": rejected.id, "feedback": self._feedback(rejected)}
        return {}

    def _most_like(self, candidates: list[Returned], arguments: Arguments) -> Returned:
        own = hashes_of(arguments.fixed["args"]).items()
        chosen = self._shared.chosen

        def likeness(note: Returned) -> tuple[int, bool]:
            return len(own & note["hashes"].items()), note["request"] not in chosen

        best = max(sorted(candidates, key=lambda note: note["asked_at"]), key=likeness)
        chosen.add(best["request"])
        return best

    def _feedback(self, earlier: RequestState | None) -> Feedback | None:
        if not (earlier and earlier.decided) or earlier.asked["description"] == PRUNED:
            return None
        scrub = self._context.questions.scrub
        return Feedback(
            by=earlier.decided.get("by"),
            message=scrub(earlier.decision.get("message", "")) or None,
            args=scrub(earlier.asked["args"]),
        )

    def _open_returns(self) -> Flow[list[Returned]]:
        """This tool's returned calls that no try has answered, as seen from this call."""
        whose = (self._task.tool, self._context.questions.tenant)
        marks = return_marks.marks_on(self._task.root.checkpoint)
        if not marks or marks.isdisjoint([return_marks.ALL, _mark(*whose)]):
            return []
        returned: list[Returned] = []
        tries: dict[str, list[Try]] = defaultdict(list)
        clearings: list[Cleared] = []
        for note in (yield from self._shared.notes.read()):
            if note["kind"] == "try":
                tries[note["revises"]].append(note)
            elif note["kind"] == "cleared":
                clearings.append(note)
            elif note["kind"] == "returned" and (note["tool"], note["tenant"]) == whose:
                returned.append(note)

        cleared = yield from self._cleared({note["request"] for note in returned}, clearings)
        still_open = []
        for note in returned:
            # The model made the other calls of that message before it had been told.
            if note["request"] in cleared or self._is_in_own_message(note):
                continue
            for each in tries[note["request"]]:
                if (yield from self._answers(each, note)):
                    is_decided = each["call"] in self._shared.decided
                    if is_decided and (yield from self._is_past(each["frames"][0])):
                        cleared.add(note["request"])
                    break
            else:
                still_open.append(note)
        if cleared:  # so that no later call has to walk back through the checkpoints to a try
            here = list[Json](_of_step(self._lineage.frames[0]))
            clearing = Cleared(kind="cleared", requests=sorted(cleared), frame=here)
            yield from self._shared.notes.write(list(whose), clearing)
        self._narrow_marks(_mark(*whose), cleared)
        return still_open

    def _narrow_marks(self, own: str, cleared: set[str]) -> None:
        """Once all of a tool's returned calls are cleared, its later calls read nothing."""
        checkpoint = self._task.root.checkpoint
        with self._shared.marking:
            returned = [note for note in self._shared.notes.known if note["kind"] == "returned"]
            left = {_mark_for(note) for note in returned if note["request"] not in cleared}
            marks = return_marks.marks_on(checkpoint)
            if return_marks.ALL in marks:
                marks = left
            elif own not in left:
                marks.discard(own)
            return_marks.set_marks(checkpoint, marks)

    def _cleared(self, requests: set[str], clearings: list[Cleared]) -> Flow[set[str]]:
        for each in clearings:
            if not requests.isdisjoint(each["requests"]):
                is_here = _frame(each["frame"]).checkpoint == self._lineage.frames[0].checkpoint
                if is_here or (yield from self._is_past(each["frame"])):
                    return set(each["requests"])
        return set()

    def _answers(self, attempt: Try, returned: Returned) -> Flow[bool]:
        """Whether a try stands between the returned call and this one."""
        if self._is_in_own_message(attempt):  # known without reading its record
            return False
        frames = [*map(_frame, attempt["frames"])]
        relation = yield from self._lineage.relation(frames)
        if relation in (Relation.DROPPED, Relation.UNKNOWN):
            return False
        shared = self._shared
        if relation is Relation.SAME_TASK and attempt["call"] not in shared.arrived:
            return False  # the node is running again, and has not come to that call
        if attempt["call"] not in shared.decided:
            call = yield from self._read(attempt)
            if call.find(attempt["request"]) is None:
                return False
            if not any(request.decided for request in call.requests):
                return relation in _BEHIND and call.current.status == "pending"
            shared.decided.add(attempt["call"])
        # An agent that runs beside the one that was told cannot use that one's try up.
        is_by_another = frames[-1].ns != returned["ns"] == self._lineage.frames[-1].ns
        return relation in _BEHIND or not is_by_another

    def _is_past(self, outermost: list[Json]) -> Flow[bool]:
        frame = _frame(outermost)
        if frame.checkpoint == self._lineage.frames[0].checkpoint:
            return False
        return (yield from self._lineage.relation([frame])) in _BEHIND

    def _is_in_own_message(self, other: OfCall) -> bool:
        return self._step is not None and other["step"] == self._step

    def _read(self, other: OfCall) -> Flow[CallState]:
        task = self._task
        attachment = task.context.configurable.get(INBOX_KEY)
        ledger: Ledger
        if other["place"] is not None:
            ledger = own = CheckpointerLedger(task.saver, task.thread_id)
            own.keep(other["call"], other["place"])
        elif attachment:
            ledger = attachment.ledger(task.thread_id)
        else:
            return CallState()
        return fold((yield from ledger.read(other["call"])).events)

    @cached_property
    def _shared(self) -> _Shared:
        task = self._task
        return task.root.kept(_Shared, lambda: _Shared(ReturnNotes(task.run.saver, task.thread_id)))

    @cached_property
    def _lineage(self) -> Lineage:
        return Lineage(self._task)

    @cached_property
    def _step(self) -> str | None:
        if self._task.message_key is None:
            return None
        frame = self._lineage.frames[-1]
        return digest(frame.ns, frame.checkpoint)[:16]


def _mark(tool: str, tenant: str | None) -> str:
    return digest(tool, tenant)[:8]


def _mark_for(note: Returned) -> str:
    return _mark(note["tool"], note["tenant"])


def _frame(stored: list[Json]) -> Frame:
    return Frame._make(stored[: len(Frame._fields)])


def _of_step(frame: Frame) -> Frame:
    """The same for every task of the frame's step."""
    return Frame(frame.ns, frame.step, frame.checkpoint, "", 1, None, None, None, "")

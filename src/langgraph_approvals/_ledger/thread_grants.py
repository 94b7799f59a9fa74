"""A thread's grants, in its checkpointer, whichever ledger has its calls.

They have one place, and each entry takes its next slot. So two calls cannot both spend the last of
a budget, a fork neither refills a budget nor undoes a revocation, and they go with the thread.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NotRequired, TypedDict

from .. import _clock
from .._flow import Flow
from .._langgraph.saver import Saver
from .._model.budget import Spent, Usage, spent_from_json, spent_to_json, usage_of
from .._model.event_types import Decided
from .._model.grant import grant_from_json
from .._model.granting import Ask, Given, Use, covering, verdict
from .._model.json_types import JsonObject
from .._model.state import RequestState
from .._model.values import digest, dumps
from .checkpointer import CheckpointerLedger
from .protocol import Attachment
from .record import Record, thread_records
from .redis_slots import RedisSlots, is_redis
from .slots import SaverSlots, Slots, slot_id


class _Entry(TypedDict):
    type: Literal["given", "used", "returned", "sampled", "cleared", "suspended", "revoked"]
    id: str
    at: str
    call: NotRequired[str]
    spent: NotRequired[dict[str, str]]
    by: NotRequired[str | None]
    roles: NotRequired[list[str]]
    tool: NotRequired[str]
    tenant: NotRequired[str | None]
    terms: NotRequired[JsonObject]
    salt: NotRequired[str]


@dataclass(slots=True)
class GrantState:
    """What a grant's entries add up to."""

    given: Given
    tenant: str | None
    ended: Literal["revoked", "suspended"] | None = None
    uses: dict[str, tuple[datetime, Spent]] = field(default_factory=dict)
    """By call. Only a grant with a budget keeps them."""
    open_samples: set[str] = field(default_factory=set)

    @property
    def has_budget(self) -> bool:
        return bool(self.given.grant.max_calls or self.given.grant.max_total)

    def usage(self, now: datetime) -> Usage:
        return usage_of(self.given.grant, self.uses.values(), now)

    @property
    def why_ended(self) -> str:
        return f"Grant {self.given.label} was {self.ended} before the effect started."


class ThreadGrants:
    """Call `load` first."""

    def __init__(self, saver: Saver, thread_id: str, attachment: Attachment | None) -> None:
        self._slots: Slots = (RedisSlots if is_redis(saver) else SaverSlots)(saver, thread_id)
        self._saver = saver
        self._thread_id = thread_id
        self._attachment = attachment
        self._ledger = (
            attachment.ledger(thread_id) if attachment else CheckpointerLedger(saver, thread_id)
        )
        self._place = digest("grants", thread_id)
        self._version = 0
        self.by_id: dict[str, GrantState] = {}

    def now(self) -> datetime:
        return self._ledger.now()

    def load(self) -> Flow[None]:
        writes = yield from self._slots.read(self._place)
        while (text := writes.get(slot_id(self._version))) is not None:
            self._apply(json.loads(text)["grant"])

    def _apply(self, entry: _Entry) -> None:
        self._version += 1
        id, at = entry["id"], datetime.fromisoformat(entry["at"])
        if entry["type"] == "given":
            terms, roles = grant_from_json(entry["terms"]), tuple(entry["roles"])
            given = Given(id, entry["tool"], terms, entry["by"], roles, at, entry["salt"], True)
            self.by_id[id] = GrantState(given, entry["tenant"])
            return
        state = self.by_id[id]
        match entry["type"]:
            case "used":
                state.uses[entry["call"]] = (at, spent_from_json(entry["spent"]))
            case "returned":
                state.uses.pop(entry["call"], None)
            case "sampled":
                state.open_samples.add(entry["call"])
            case "cleared":
                state.open_samples.discard(entry["call"])
            case "suspended":
                state.ended = state.ended or "suspended"
            case "revoked":
                state.ended = "revoked"

    def _append(self, entry: _Entry) -> Flow[bool]:
        """False if somebody else appended first. Their entries have then been read."""
        # To whoever lists the thread's calls, this is a place with no events.
        text = dumps({"nonce": _clock.new_id(), "events": [], "grant": entry})
        winner = yield from self._slots.claim(self._place, self._version, text)
        self._apply(json.loads(winner)["grant"])
        if winner != text:
            yield from self.load()
        return winner == text

    def _at(self) -> str:
        return self.now().isoformat()

    # Giving and ending

    def give(self, request: RequestState, decided: Decided) -> Flow[None]:
        """Enter the grant that came with an approval, unless that has been done."""
        while request.id not in self.by_id:
            yield from self._append({
                "type": "given",
                "id": request.id,
                "at": decided["at"],
                "tool": request.name,
                "tenant": request.tenant,
                "by": decided.get("by"),
                "roles": decided.get("roles", []),
                "terms": decided["decision"]["remember"],
                "salt": _clock.new_id(),
            })  # fmt: skip

    def revoke(self, state: GrantState) -> Flow[None]:
        while state.ended != "revoked":
            yield from self._append({"type": "revoked", "id": state.given.id, "at": self._at()})

    def records(self) -> Flow[list[Record]]:
        return thread_records(self._saver, self._thread_id, self._attachment)

    def catch_up(self, records: Iterable[Record]) -> Flow[None]:
        """Enter what people have decided, and the calls' own gates have not come to yet."""
        known = None
        for record in records:
            for request in record.state.requests:
                decided = request.decided
                if request.id in self.by_id or not (decided and "remember" in decided["decision"]):
                    continue
                # An inbox outlives a deleted thread, whose grants must not come back.
                if record.in_inbox and known is None:
                    known = yield from CheckpointerLedger(self._saver, self._thread_id).calls()
                if not record.in_inbox or record.call in (known or ()):
                    yield from self.give(request, decided)
            for state in [*self.by_id.values()]:
                yield from self._close_sample(state, record)

    def _close_sample(self, state: GrantState, record: Record) -> Flow[None]:
        request = record.state.requests[0]
        while record.call in state.open_samples and not state.ended:
            words = [each["decision"] for each in request.events if each["type"] == "decided"]
            objected = any(word.get("type") != "approve" for word in words)
            # An approval that is only staged may yet lose to a rejection.
            if not objected and (request.status == "pending" or record.staged):
                return
            yield from self._append({
                "type": "suspended" if objected else "cleared",
                "id": state.given.id,
                "at": self._at(),
                "call": record.call,
            })  # fmt: skip

    def check_author(self, state: GrantState) -> Flow[None]:
        """Revoke the grant if the inbox has revoked its author."""
        by = state.given.by
        if self._attachment and by and not state.ended:
            inbox = self._attachment.ledger(self._thread_id)
            if (yield from inbox.revoked_since(by, state.given.at)):
                yield from self.revoke(state)

    # Using

    def take(self, call: str, request: RequestState) -> Flow[Use | Ask | None]:
        """What the grants say to a request. A use or a sample is entered, once for each call."""
        while True:
            said = yield from self._verdict(call, request)
            entry = said and self._entry_for(said, call)
            if not entry or (yield from self._append(entry)):
                return said

    def _verdict(self, call: str, request: RequestState) -> Flow[Use | Ask | None]:
        now, first = self.now(), None
        live = [s for s in self.by_id.values() if not s.ended and s.tenant == request.tenant]
        live.sort(key=lambda state: call not in state.uses and call not in state.open_samples)
        for given, spent in covering((state.given for state in live), request, now):
            state = self.by_id[given.id]
            yield from self.check_author(state)
            if state.ended:
                continue
            if call in state.uses:
                return Use(given, spent)
            usage = Usage() if call in state.open_samples else state.usage(now)
            said = verdict(given, spent, usage, call)
            if isinstance(said, Use) or said.is_sample:
                return said
            first = first or said
        return first

    def _entry_for(self, said: Use | Ask, call: str) -> _Entry | None:
        state = self.by_id[id := said.given.id]
        if isinstance(said, Use) and state.has_budget and call not in state.uses:
            spent = spent_to_json(said.spent)
            return {"type": "used", "id": id, "at": self._at(), "call": call, "spent": spent}
        if isinstance(said, Ask) and said.is_sample and call not in state.open_samples:
            return {"type": "sampled", "id": id, "at": self._at(), "call": call}
        return None

    def give_back(self, id: str, call: str) -> Flow[None]:
        """Undo a use whose approval did not reach the ledger, and no longer can."""
        while call in self.by_id[id].uses:
            yield from self._append({"type": "returned", "id": id, "at": self._at(), "call": call})

"""Checking the chain of events."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import BigInteger, select, type_coerce

from .._model.errors import ApprovalError
from ._store import chain
from ._store.columns import Moment
from ._store.tables import calls, events, head
from ._store.writing import Store
from ._streaming import Progress, streamed

MAX_FINDINGS = 100
_ANCHOR = re.compile("([0-9]{1,18}):([0-9a-f]{64})")
# The time is read raw, so that a garbled one is a finding.
_EVERY_EVENT = (
    select(*(column for column in events.c if column.name != "at"), calls.c.pruned)
    .add_columns(type_coerce(events.c.at, BigInteger).label("ticks"))
    .outerjoin_from(events, calls, calls.c.id == events.c.call_id)
    .order_by(events.c.seq)
)


@dataclass(frozen=True, kw_only=True)
class AuditFinding:
    """One place where the record is not as it was written.

    Attributes:
        kind: `changed` (also for an event that was moved or added), `missing`, `unsigned`, or
            `anchor`.
        seq: The number of the event, where it is about one.
        message: The same for a person.
    """

    kind: Literal["changed", "missing", "unsigned", "anchor"]
    seq: int | None
    message: str


@dataclass(frozen=True, kw_only=True)
class AuditReport:
    """What `Inbox.verify_audit` found. It is truthy only if that is nothing.

    Attributes:
        findings: What is wrong, up to the first 100.
        events: How many events were checked.
        signed: How many of them are signed with the audit key.
        pruned: How many of them no longer have their contents.
        anchor: The number and hash of the last event. Keep it outside the database, and pass it
            to a later check. `None` if there is no event, or there are findings.
    """

    findings: list[AuditFinding]
    events: int
    signed: int
    pruned: int
    anchor: str | None

    @property
    def ok(self) -> bool:
        """Whether the record is intact."""
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok


def verify(
    store: Store, anchor: str | None = None, progress: Progress | None = None
) -> AuditReport:
    walk = _Walk(store, anchor)
    with store.database.snapshot() as connection:
        end = connection.execute(select(head)).one()
        if end.key_id not in (None, store.key_id):
            raise ApprovalError(
                f"The inbox at {store.database} signs its events with an audit key, and this "
                f"process has {'a different one' if store.key_id else 'none'}. Nothing was "
                "checked. Set APPROVALS_AUDIT_KEY, or pass audit_key= to Inbox()."
            )
        for row in streamed(connection, _EVERY_EVENT, progress):
            walk.step(row)
    return walk.finish(end.seq, end.hash)


def checksum(hashes: list[str]) -> str:
    """Stands for a set of events in the record of a prune."""
    total = 0
    for each in hashes:
        total ^= _number(each)
    return f"{total:064x}"


def _number(link: object) -> int:
    return int(chain.content_hash(str(link)), 16)


class _Walk:
    def __init__(self, store: Store, anchor: str | None) -> None:
        self.store = store
        self.anchor: tuple[int, str] | None = None
        if anchor is not None:
            if not (parts := _ANCHOR.fullmatch(str(anchor).strip().lower())):
                raise ValueError(
                    "That is not an anchor. Give all of one that an earlier check reported: a "
                    "number, a colon and 64 hex digits."
                )
            self.anchor = int(parts[1]), parts[2]
        self.findings: list[AuditFinding] = []
        self.seq, self.hash = 0, ""
        self.events = self.signed = self.pruned = 0
        self.anchored = False
        # Each emptied event goes in once, and once more with the prune that answers for it.
        self.unexplained = 0

    def found(self, kind: Any, seq: int | None, message: str) -> None:
        if len(self.findings) < MAX_FINDINGS:
            self.findings.append(AuditFinding(kind=kind, seq=seq, message=message))

    def gap(self, last: int) -> None:
        first = self.seq + 1
        which = f"Event {first} is" if first == last else f"Events {first} to {last} are"
        self.found("missing", first, f"{which} missing.")

    def step(self, row: Any) -> None:
        if row.seq > self.seq + 1:
            self.gap(row.seq - 1)  # and with them went the hash that this one links to
        elif not self._links(row):
            self.found("changed", row.seq, f"Event {row.seq} was changed, moved or added.")
        if row.key_id is not None:
            self.signed += 1
        elif self.signed:
            self.found("unsigned", row.seq, f"Event {row.seq} is not signed, as earlier ones are.")
        self._check_contents(row)
        self.anchored |= self.anchor == (row.seq, row.hash)
        self.events += 1
        # The stored hash, so that one change is one finding and not the rest of the record.
        self.seq, self.hash = max(row.seq, 0), row.hash

    def _links(self, row: Any) -> bool:
        if row.key_id not in (None, self.store.key_id):
            return False
        key = None if row.key_id is None else self.store.audit_key
        try:
            columns = {**row._mapping, "at": Moment().process_result_value(row.ticks, None)}
            return bool(chain.link(self.hash, columns, key) == row.hash)
        except (TypeError, ValueError, OverflowError):
            return False

    def _check_contents(self, row: Any) -> None:
        if row.content is not None:
            is_text = isinstance(row.content, str)
            if not is_text or chain.content_hash(row.content) != row.content_hash:
                self.found("changed", row.seq, f"The contents of event {row.seq} were changed.")
            elif row.type == "pruned" and row.call_id is None:
                try:
                    self.unexplained ^= int(json.loads(row.content)["fields"]["checksum"], 16)
                except (TypeError, ValueError, LookupError):
                    self.found("changed", row.seq, f"Event {row.seq} cannot be read.")
        elif row.content_hash is not None and not row.pruned:
            self.found("missing", row.seq, f"The contents of event {row.seq} are missing.")
        elif row.content_hash is not None:
            self.pruned += 1
            self.unexplained ^= _number(row.hash)

    def finish(self, last_seq: int, last_hash: str) -> AuditReport:
        if self.seq < last_seq:
            self.gap(last_seq)
        elif self.seq > last_seq:
            self.found("changed", last_seq + 1, f"Events were added after the last, {last_seq}.")
        elif self.hash != last_hash:
            self.found("changed", self.seq, f"Event {self.seq} is not the one that was written.")
        if self.unexplained and not self.findings:
            self.found("missing", None, "Some contents are missing that no prune accounts for.")
        if self.store.key_id and self.events and not self.signed:
            self.found(
                "unsigned",
                None,
                "An audit key is set, and no event is signed. Either nothing has been written "
                "with this key, or the record was rewritten without it.",
            )
        if self.anchor and not self.anchored:
            self.found(
                "anchor",
                self.anchor[0],
                f"The record up to event {self.anchor[0]} is not the one that the anchor was "
                "taken from. It was rewritten or cut short, or this is another inbox.",
            )
        return AuditReport(
            findings=self.findings,
            events=self.events,
            signed=self.signed,
            pruned=self.pruned,
            anchor=f"{self.seq}:{self.hash}" if self.events and not self.findings else None,
        )

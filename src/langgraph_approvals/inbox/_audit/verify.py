"""Checking the chain of events."""

import json
import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

from .._errors import WrongAuditKey
from .._store import chain, emptied, names, scans
from .._store.abridging import is_copy_of
from .._store.audit_keys import REPLACED, replacement
from .._store.store import Store
from .._streaming import Progress

MAX_FINDINGS = 100
_ANCHOR = re.compile("([0-9]{1,18}):([0-9a-f]{64})")
_Kind: TypeAlias = Literal["changed", "missing", "unsigned", "retired", "anchor"]


@dataclass(frozen=True, kw_only=True)
class AuditFinding:
    """One place where the record is not as it was written.

    Attributes:
        kind: `changed` (also for an event that was moved or added), `missing`, `unsigned`,
            `retired` (an audit key was used after it was replaced), or `anchor`.
        seq: The number of the event, where it is about one.
        message: The same for a person.
    """

    kind: Literal["changed", "missing", "unsigned", "retired", "anchor"]
    seq: int | None
    message: str


@dataclass(frozen=True, kw_only=True)
class AuditReport:
    """What `Inbox.verify_audit` found. It is truthy only if that is nothing.

    Attributes:
        findings: What is wrong, up to the first 100.
        events: How many events were checked.
        signed: How many of them are signed with an audit key.
        pruned: How many of them no longer have their contents.
        anchor: The number and hash of the last sealed event. Keep it outside the database, and
            pass it to a later check. `None` if there is no such event, or there are findings.
        first_key_since: The number of the first event that is signed with the first of this
            process's audit keys. `None` if that key has signed nothing.
    """

    findings: list[AuditFinding]
    events: int
    signed: int
    pruned: int
    anchor: str | None
    first_key_since: int | None = None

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
    with scans.whole_chain(store, progress) as record:
        store.require_key(record.key_id, "checked")
        if not all(key_id in store.keys for key_id in record.retired_keys):
            raise WrongAuditKey(
                f"Earlier events of the inbox at {store.database} are signed with an audit key "
                "that has been replaced, and this process lacks it. Nothing was checked. Set "
                "APPROVALS_AUDIT_KEY_OLD too, or pass audit_key=[new, old] to Inbox()."
            )
        for row in record.rows:
            walk.step(row)
    return walk.finish(record)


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
        self.seq = self.sealed = 0
        self.hash = ""
        self.events = self.signed = self.pruned = 0
        self.anchored = False
        self.key_id: str | None = None
        self.retired: set[str] = set()
        self.first_key_since: int | None = None
        # Read before the record is, so that a replacement during the check is no finding.
        self.known_as_retired = store.keys.retired
        # Each emptied event goes in once, and once more with the event that answers for it.
        self.unexplained = 0
        self.product_found = self.product_answered = 1
        # By call, its first event without names, until the call's `erased` event comes.
        self.nameless: dict[str | None, int] = {}

    def found(self, kind: _Kind, seq: int | None, message: str) -> None:
        if len(self.findings) < MAX_FINDINGS:
            self.findings.append(AuditFinding(kind=kind, seq=seq, message=message))

    def gap(self, last: int) -> None:
        first = self.seq + 1
        which = f"Event {first} is" if first == last else f"Events {first} to {last} are"
        self.found("missing", first, f"{which} missing.")

    def step(self, row: scans.EventRow) -> None:
        seq = row["seq"]
        position = row["position"]
        key = self.store.keys.get(row["key_id"])
        if seq > self.seq + 1:
            self.gap(seq - 1)  # and with them went the hash that this one links to
        elif not chain.holds(self.hash if position is None else position, row, key):
            self.found("changed", seq, f"Event {seq} was changed, moved or added.")
        if row["key_id"] is not None:
            self.signed += 1
        elif self.signed:
            self.found("unsigned", seq, f"Event {seq} is not signed, as earlier ones are.")
        if key:
            self._check_key(row)
        self._check_contents(row)
        self._check_names(row)
        self.events += 1
        self.seq = max(seq, 0)
        if position is None:
            self.anchored |= self.anchor == (seq, row["hash"])
            # The stored hash, so that one change is one finding and not the rest of the record.
            self.sealed = self.seq
            self.hash = str(row["hash"])

    def _check_key(self, row: scans.EventRow) -> None:
        """One key signs at a time, and only its holder can hand over to the next."""
        seq = row["seq"]
        old = self.key_id
        new = row["key_id"]
        keys = self.store.keys
        if old is not None and new != old:
            consent = (old, keys.consent(old, new))
            hands_over = row["type"] == REPLACED and replacement(row["content"]) == consent
            if new in self.retired or not hands_over:
                message = f"Event {seq} is signed with an audit key that was not in use by then."
                return self.found("retired", seq, message)
            self.retired.add(old)
        self.key_id = new
        if new == keys.first and self.first_key_since is None:
            self.first_key_since = seq

    def _check_contents(self, row: scans.EventRow) -> None:
        seq = row["seq"]
        content = row["content"]
        content_hash = row["content_hash"]
        if content is not None:
            if not isinstance(content, str) or chain.content_hash(content) != content_hash:
                return self.found("changed", seq, f"The contents of event {seq} were changed.")
            if row["type"] in emptied.ANSWERING and row["call_id"] is None:
                try:
                    self._take_answer(json.loads(content)["fields"])
                except (TypeError, ValueError, LookupError):
                    self.found("changed", seq, f"Event {seq} cannot be read.")
        elif content_hash is not None and not row["pruned"]:
            return self.found("missing", seq, f"The contents of event {seq} are missing.")
        elif content_hash is not None:
            self.pruned += 1
            self.unexplained ^= chain.checksum([row["hash"]])
            factor = emptied.product_of([row["hash"]])
            self.product_found = emptied.times(self.product_found, factor)
        if row["abridged"] is not None and not is_copy_of(row["abridged"], content):
            self.found("changed", seq, f"What lists show of event {seq} was changed.")

    def _take_answer(self, fields: dict[str, str]) -> None:
        self.unexplained ^= int(fields["checksum"], 16)
        if "product" in fields:
            self.product_answered = emptied.times(self.product_answered, int(fields["product"], 16))
        else:  # later products cover only what follows
            self.product_found = self.product_answered = 1

    def _check_names(self, row: scans.EventRow) -> None:
        """Checksums can be made to cancel out, so a call also needs its own `erased` event."""
        if names.are_erased(row["skeleton"]):
            self.unexplained ^= chain.names_checksum([row["hash"]])
            self.nameless.setdefault(row["call_id"], row["seq"])
        if row["type"] == "erased":
            self.nameless.pop(row["call_id"], None)

    def finish(self, record: scans.Chain) -> AuditReport:
        last = record.last_seq
        sealed = record.sealed_seq
        if self.seq < last:
            self.gap(last)
        elif self.seq > last:
            self.found("changed", last + 1, f"Events were added after the last, {last}.")
        elif (self.sealed, self.hash) != (sealed, record.sealed_hash):
            self.found("changed", sealed, f"Event {sealed} is not the one that was written.")
        for seq in self.nameless.values():
            self.found("missing", seq, f"The names in event {seq} are missing.")
        is_answered_for = not self.unexplained and self.product_found == self.product_answered
        if not is_answered_for and not self.findings:
            message = "Some contents or names are missing that no prune or forget accounts for."
            self.found("missing", None, message)
        if record.key_id in self.retired | self.known_as_retired:
            self.found(
                "retired",
                None,
                "The inbox is back on an audit key that was replaced. An older backup was "
                "restored, or somebody who has that key changed the record.",
            )
        if self.store.keys and self.events and not self.signed:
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
            anchor=f"{self.sealed}:{self.hash}" if self.sealed and not self.findings else None,
            first_key_since=self.first_key_since,
        )

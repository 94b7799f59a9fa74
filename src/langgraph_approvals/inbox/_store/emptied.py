"""Dropping events' contents, for `prune` and `forget`, and how the record answers for that.

Each of their events has a *product*, which stands for the set of events that it emptied. `verify`
multiplies those, and has to get the same as for all the events that it finds empty. This is the
multiset hash MuHash: it takes constant memory, and nobody can find two sets with one product.

An older prune has only a `chain.checksum`, and among any 257 events some have checksums that cancel
out. Nothing says which events it emptied, so products cover the events after the last such prune.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, delete, select, update

from . import chain
from .tables import abridged, events
from .writing import Writer

ANSWERING = ("pruned", "forgotten")
"""The types of the inbox's own events that answer for dropped contents."""

_BYTES = 256
_PRIME = 2**2048 - 1_942_289  # a safe one
e = events.c
HAS_CONTENTS = e.content.is_not(None)
_LAST_ANSWER = (
    select(e.seq, e.content)
    .where(e.call_id.is_(None), e.type.in_(ANSWERING))
    .order_by(e.seq.desc())
    .limit(1)
)


@dataclass(frozen=True, slots=True)
class Answer:
    """What stands for the events that one transaction has emptied."""

    checksum: int
    product: int
    covers_after: int

    def fields(self, names_checksum: int = 0) -> dict[str, object]:
        """For its event. `forget` also answers for the names that it has dropped."""
        return {
            "checksum": f"{self.checksum ^ names_checksum:064x}",
            "product": f"{self.product:x}",
            "covers_after": self.covers_after,
        }


def times(product: int, factor: int) -> int:
    return product * factor % _PRIME


def product_of(hashes: Iterable[object]) -> int:
    product = 1
    for each in hashes:
        factor = int.from_bytes(hashlib.shake_256(str(each).encode()).digest(_BYTES))
        product = times(product, factor)
    return product


def drop_contents(
    writer: Writer, call_ids: list[str], only: ColumnElement[bool] = HAS_CONTENTS
) -> Answer:
    """Empty these calls' events. Only for a writer that shuts out all others."""
    writer.seal()  # the answer is about the hashes that stay
    execute = writer.connection.execute
    theirs = e.call_id.in_(call_ids)
    execute(delete(abridged).where(abridged.c.seq.in_(select(e.seq).where(theirs))))
    dropping = update(events).where(theirs, only).values(content=None)
    dropped = execute(dropping.returning(e.seq, e.hash)).all()
    after = _covered_after(writer.connection)
    return Answer(
        checksum=chain.checksum(row.hash for row in dropped),
        product=product_of(row.hash for row in dropped if row.seq > after),
        covers_after=after,
    )


def _covered_after(connection: Connection) -> int:
    last = connection.execute(_LAST_ANSWER).first()
    if last is None:
        return 0
    try:
        return int(json.loads(last.content)["fields"]["covers_after"])
    except (TypeError, ValueError, LookupError):  # it is older, or `verify` will find it changed
        return int(last.seq)

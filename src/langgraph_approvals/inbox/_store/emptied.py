"""How the record answers for the contents that `prune` and `forget` have dropped.

Each of their events has a *product*, which stands for the set of events that it emptied. `verify`
multiplies those, and has to get the same as for all the events that it finds empty. This is the
multiset hash MuHash: it takes constant memory, and nobody can find two sets with one product.

An older prune has only a `chain.checksum`, and among any 257 events some have checksums that cancel
out. Nothing says which events it emptied, so products cover the events after the last such prune.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, select

from .tables import events

ANSWERING = ("pruned", "forgotten")
"""The types of the inbox's own events that answer for dropped contents."""

_BYTES = 256
_PRIME = 2**2048 - 1_942_289  # a safe one
e = events.c
_LAST_ANSWER = (
    select(e.seq, e.content)
    .where(e.call_id.is_(None), e.type.in_(ANSWERING))
    .order_by(e.seq.desc())
    .limit(1)
)


def times(product: int, factor: int) -> int:
    return product * factor % _PRIME


def product_of(hashes: Iterable[object]) -> int:
    product = 1
    for each in hashes:
        factor = int.from_bytes(hashlib.shake_256(str(each).encode()).digest(_BYTES))
        product = times(product, factor)
    return product


def answer_for(connection: Connection, emptied: Sequence[Row[Any]]) -> dict[str, object]:
    """The fields that answer for these events, each given as its `seq` and its sealed `hash`."""
    after = _covered_after(connection)
    product = product_of(row.hash for row in emptied if row.seq > after)
    return {"product": f"{product:x}", "covers_after": after}


def _covered_after(connection: Connection) -> int:
    last = connection.execute(_LAST_ANSWER).first()
    if last is None:
        return 0
    try:
        return int(json.loads(last.content)["fields"]["covers_after"])
    except (TypeError, ValueError, LookupError):  # it is older, or `verify` will find it changed
        return int(last.seq)

"""Agreeing on a slot's text, on a checkpointer that lets the last writer win.

This is Paxos over shared storage (Gafni and Lamport, "Disk Paxos"). Each writer only adds entries
of its own, and reads the others' afterwards. One that dies half way holds nobody up.
"""

import json
import random
import uuid
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

from .._flow import Flow, sleep

Publish: TypeAlias = Callable[[str, str], Flow[Mapping[str, str]]]
"""Stores a text under a task id, and then reads all of the place."""


class _Entry(NamedTuple):
    round: int
    writer: str
    text: str
    """Empty where the writer only opens its round."""


def agree(version: int, text: str, publish: Publish) -> Flow[str]:
    """The one text that every caller gets for this slot: that of one of them."""
    prefix, writer = f"{version:08d}-0000-0000-0004-", uuid.uuid4().hex

    def add(entry: _Entry) -> Flow[list[_Entry]]:
        writes = yield from publish(prefix + uuid.uuid4().hex[-12:], json.dumps(entry))
        return [_Entry(*json.loads(each)) for id, each in writes.items() if id.startswith(prefix)]

    round = 0
    while True:
        opening = _Entry(round, writer, "")
        entries = yield from add(opening)
        if max(entries) == opening:
            # An earlier proposal may have been agreed already, so the latest one is taken over.
            latest = max((each for each in entries if each.text), default=None)
            proposal = _Entry(round, writer, latest.text if latest else text)
            entries = yield from add(proposal)
            if max(entries) == proposal:
                return proposal.text
        round = max(entries).round + 1
        yield from sleep(random.uniform(0, min(0.005 * 2**round, 1)))

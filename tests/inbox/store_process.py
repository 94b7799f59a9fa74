"""Appends straight to an inbox's store. `python store_process.py URL JOB` does so as a process."""

import os
import sys
from contextlib import suppress

from langgraph_approvals import _clock
from langgraph_approvals._ledger.protocol import KeyHeld, Stopped
from langgraph_approvals._model import events
from langgraph_approvals.inbox import Inbox
from langgraph_approvals.inbox._store.guards import Outdated
from langgraph_approvals.inbox._store.reading import BY_ID, StoredCall, load

ROUNDS = 30


def event(kind, id, at, **fields):
    """Any event, also one that the gate would never write."""
    return {"v": 1, "type": kind, "request_id": id, "at": at.isoformat(), **fields}


def requested(id, **fields):
    usual = {"mode": "review", "name": "refund", "thread_id": id, "args": {}, "description": "d"}
    usual.update(allowed_decisions=["approve", "reject"], editable=[])
    return events.requested(id, _clock.now(), **{**usual, **fields})


def append(inbox, call, *new):
    with inbox._store.writing() as writer:
        return writer.append(call, new)


def ask(inbox, id=None, **fields):
    """A new call, whose request has the same id, on a thread of its own."""
    id = id or _clock.new_id()
    return append(inbox, StoredCall(id, "returns"), requested(id, **fields))


def read(inbox, id):
    with inbox._store.database.connect() as connection:
        return load(connection, BY_ID, id=id)[id]


def start(inbox, call):
    return append(inbox, call, events.started(call.id, _clock.now(), claim=_clock.new_id()))


def compete(inbox):
    """Race the other processes for the same keys and the same calls."""
    print(flush=True)
    input()
    for number in range(ROUNDS):
        with suppress(KeyHeld):
            ask(inbox, key=f"order {number}", name="keyed")
        with suppress(Outdated):
            ask(inbox, f"{number:032x}", name="shared")
        for id in (f"{number:032x}", ask(inbox).id):
            inbox.decide(id, "approve", by="ana")
            if not (call := read(inbox, id)).state.effect:
                with suppress(Outdated, Stopped):
                    start(inbox, call)


def die(inbox):
    ask(inbox)
    os._exit(0)


if __name__ == "__main__":
    # The inbox is left open, as a script would leave it.
    {"compete": compete, "die": die, "ask": ask}[sys.argv[2]](Inbox(sys.argv[1]))

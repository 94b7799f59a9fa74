"""Which checkpointer a call was made in. To any other, its thread only seems to be deleted.

A call's first request carries its checkpointer's *stamp*: a hash of where that keeps its data.
Equal stamps are one checkpointer. Different stamps may be one too, as under two host names.
"""

import inspect
import os
import socket
from contextlib import suppress
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from sqlalchemy import select

from ... import _clock
from ..._model.event_types import Requested
from ..._model.state import CallState
from ..._model.values import digest
from . import reading
from .reading import StoredCall
from .store import Store
from .tables import requests

_PLACE = "_approvals_place"
_OBJECT = "_approvals_object"
_THIS_HOST = ("", "localhost", "127.0.0.1", "::1")
_RECENT = 200
_MOST_WITNESSES = 10


def stamp_of(checkpointer: object) -> str:
    """Where only its class is known, the stamp has a second part, after a slash, for the object."""
    known = vars(checkpointer)
    if _PLACE not in known:
        known.setdefault(_OBJECT, _clock.new_id())
        known[_PLACE] = _place(checkpointer)
    place = known[_PLACE]
    if place:
        return digest(place)[:16]
    # A forked process has a copy of the object, and so of whatever that keeps in memory.
    this_object = digest(known[_OBJECT], os.getpid())[:16]
    if place == "":
        return this_object
    return f"{digest(type(checkpointer).__name__.removeprefix('Async'))[:16]}/{this_object}"


def is_in_memory(checkpointer: object) -> bool:
    return _place(checkpointer) == ""


def stamped(requested: Requested, stamp: str) -> Requested:
    return {**requested, "checkpointer": stamp}


def stamp_on(call: CallState) -> str | None:
    """None for a call that an Agent Server made, or a release before stamps."""
    return call.requests[0].asked.get("checkpointer")


def witnesses(store: Store, call: StoredCall) -> list[StoredCall]:
    """Recent calls that were made in the same checkpointer as this one, as far as is known."""
    r = requests.c
    recent = select(r.call_id, r.graph).order_by(r.seq.desc()).limit(_RECENT)
    with store.database.connect() as connection:
        ids = [row.call_id for row in connection.execute(recent) if row.graph == call.graph]
        found = reading.load(connection, reading.BY_IDS, ids=ids)
    alike = [
        other
        for other in found.values()
        if other.id != call.id and _family(other.state) == _family(call.state)
    ]
    return alike[-_MOST_WITNESSES:]


def _family(call: CallState) -> str:
    return (stamp_on(call) or "").partition("/")[0]


def _place(checkpointer: object) -> str | None:
    """Where it keeps its data. Empty if that is this process's memory, and None if unknown."""
    if isinstance(checkpointer, InMemorySaver):
        return ""
    connection: Any = getattr(checkpointer, "conn", None)
    library = type(connection).__module__.partition(".")[0]
    with suppress(Exception):  # an unknown place only makes a worker more careful
        if library == "sqlite3":
            _, _, path = connection.execute("PRAGMA database_list").fetchone()
            return _file(path)
        if library == "aiosqlite":  # it answers only to an `await`, on its own event loop
            path = inspect.getclosurevars(connection._connector).nonlocals["database"]
            return _file(os.fspath(path))
        if library in ("psycopg", "psycopg_pool"):
            return _database(connection.info.dsn if library == "psycopg" else connection.conninfo)
    return None


def _file(path: str) -> str:
    if path in ("", ":memory:"):
        return ""
    return f"{socket.gethostname()} {os.path.realpath(path)} {os.stat(path).st_ino}"


def _database(conninfo: str) -> str | None:
    from psycopg.conninfo import conninfo_to_dict

    given = conninfo_to_dict(conninfo)
    if "dbname" not in given:  # the environment names it, and may differ between processes
        return None
    host = str(given.get("host", ""))
    if host in _THIS_HOST or host.startswith("/"):
        host = f"{socket.gethostname()} {host}"
    # The user and the options choose the schema.
    return repr([host, *(given.get(name) for name in ("port", "dbname", "user", "options"))])

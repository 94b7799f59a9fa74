"""What a worker must know of the run that made a request, and the inbox must not have.

It is kept in the thread's checkpointer, apart from its history. So no fork or update changes it,
it goes through the checkpointer's encryption, and it is deleted with the thread.
"""

import uuid
from typing import TypedDict

from langchain_core.runnables import RunnableConfig

from .._flow import Flow
from .._langgraph.saver import Saver, address
from . import places
from .places import SETTINGS, UNLISTED_CHECKPOINT
from .slots import OVERWRITING_CHANNEL

_TASK = str(uuid.UUID(int=4))


class RunSettings(TypedDict):
    """A run's `configurable` and context, as far as they can be kept."""

    values: dict[str, object]
    """The plain values of `configurable`."""
    left_out: list[str]
    """The other keys of `configurable`: their values are objects, or may be secrets."""
    had_context: bool


class KeptSettings(RunSettings):
    """A run's settings, and which of them the request's tool or its callables can read."""

    takes_config: bool
    takes_context: bool


def keep(saver: Saver, thread_id: str, request_id: str, settings: KeptSettings) -> Flow[None]:
    yield from places.make(saver, thread_id, SETTINGS + request_id, UNLISTED_CHECKPOINT)
    yield from _write(saver, thread_id, request_id, settings)


def drop(saver: Saver, thread_id: str, request_id: str) -> Flow[None]:
    """Erase the values. This brings back nothing of a deleted thread."""
    settings = yield from read(saver, thread_id, request_id)
    if settings and settings["values"]:
        yield from _write(saver, thread_id, request_id, {**settings, "values": {}})


def _write(saver: Saver, thread_id: str, request_id: str, settings: KeptSettings) -> Flow[None]:
    where = _address(thread_id, request_id)
    yield from saver.call("put_writes", where, [(OVERWRITING_CHANNEL, saver.pack(settings))], _TASK)


def read(saver: Saver, thread_id: str, request_id: str) -> Flow[KeptSettings | None]:
    saved = yield from saver.call("get_tuple", _address(thread_id, request_id))
    if saved is None or not saved.pending_writes:
        return None
    _, _, text = saved.pending_writes[0]
    settings: KeptSettings = saver.unpack(text)
    return settings


def _address(thread_id: str, request_id: str) -> RunnableConfig:
    return address(thread_id, SETTINGS + request_id, UNLISTED_CHECKPOINT)

"""The one place from which an observer hears of the gate. Its errors never reach the gate."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar

from ._flow import Step
from ._model.event_types import Event
from ._model.state import CallState, RequestState

logger = logging.getLogger("langgraph_approvals")

T = TypeVar("T")


class Observer(Protocol):
    def recorded(self, call: CallState, events: Sequence[Event]) -> None:
        """These events are now in the ledger."""

    def effect(self, request: RequestState) -> Callable[[object], None]:
        """An effect starts. The callable gets its result or exception, in the same context."""


observer: Observer | None = None
muted = ContextVar("approvals_muted", default=False)
"""Set where the gate runs for its own self-test."""


def recorded(call: CallState, events: Sequence[Event]) -> None:
    if (current := observer) and not muted.get():
        _quietly(current.recorded, call, events)


def observed(effect: Step, request: RequestState) -> Step:
    if (current := observer) is None or muted.get():
        return effect

    @contextmanager
    def watching() -> Iterator[list[object]]:
        ended, outcome = _quietly(current.effect, request), list[object]()
        try:
            yield outcome
        except BaseException as error:
            outcome.append(error)
            raise
        finally:
            if ended:
                _quietly(ended, outcome.pop())

    def run() -> object:
        with watching() as outcome:
            outcome.append(result := effect.run())
        return result

    async def arun() -> object:
        with watching() as outcome:
            outcome.append(result := await effect.arun())
        return result

    return Step(run, arun)


def _quietly(function: Callable[..., T], *args: object) -> T | None:
    try:
        return function(*args)
    except Exception as error:
        logger.warning("Tracing raised %s. The gate goes on.", type(error).__name__)
        return None

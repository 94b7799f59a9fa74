"""Stopping a task in a way that the code in between cannot take for a failure.

LangGraph's pause is an `Exception`. Say that a node calls a gated tool inside `except Exception`,
a retry or a fallback. That handler would take the pause, and the graph would go on with nobody
asked. So the gate raises a `Stop`, which is a `BaseException` and carries the pause past them.

A task's *edge* is the place where its exception leaves the user's code for LangGraph's. There,
`_boundary/tasks.py` unwraps the `Stop`. If some code has swallowed even that, the edge still finds
the pause among the task's `StopReasons`.
"""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import thread as executor_threads
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.types import Interrupt

from .context import RunContext
from .run import INTERRUPT

current_edge: ContextVar[tuple[object, int] | None] = ContextVar("approvals_edge", default=None)
"""The id of the task whose edge is waiting for a `Stop`, and the thread in which it waits.

It is a plain tuple, because every task of every graph sets it.
"""
IN_A_GATE = (None, 0)
"""In `current_edge` during the gate's own work, where no edge waits."""


class Stop(BaseException):
    """A pause for approval on its way to LangGraph. Let it pass."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error


def _uncatchable(error: Exception, context: RunContext) -> BaseException:
    """The error as a `Stop`, if that is sure to reach the task's edge.

    The workers of `multiprocessing.pool.ThreadPool` and the like die of a `BaseException`, and
    whoever waits for them then waits for ever.
    """
    edge = current_edge.get()
    if edge is None:
        return error
    task_id, thread_id = edge
    if task_id != context.task_id:
        return error
    if thread_id == threading.get_ident() or _is_in_an_executor():
        return Stop(error)
    return error


def _is_in_an_executor() -> bool:
    """Whether this is a `ThreadPoolExecutor`'s thread, whose future passes on any exception.

    The executor's list of threads would not do: a worker starts its first job before it is listed.
    """
    return getattr(threading.current_thread(), "_target", None) is executor_threads._worker


def unwrapped(raised: BaseException) -> BaseException:
    """What a `Stop` carries, also from inside a `TaskGroup`'s errors. Anything else as it is."""
    if isinstance(raised, BaseExceptionGroup):
        stops, others = raised.split(Stop)
        if stops is None:
            return raised
        if others is not None:
            return others  # the pause is still among the task's `StopReasons`
    while isinstance(raised, BaseExceptionGroup):
        raised = raised.exceptions[0]
    return raised.error if isinstance(raised, Stop) else raised


@contextmanager
def in_a_gate() -> Iterator[None]:
    """Around the gate's own work. What a rule calls is no call of the node's."""
    before = current_edge.get()
    current_edge.set(IN_A_GATE)
    try:
        yield
    finally:
        current_edge.set(before)


@contextmanager
def edge_of_effect(context: RunContext) -> Iterator[None]:
    """Around an effect, which has an edge of its own, so that the gate sees when it pauses."""
    token = current_edge.set((context.task_id, threading.get_ident()))
    try:
        with catchable():
            yield
    except Exception as error:
        if (instead := StopReasons.of(context).final_error(error)) is error:
            raise
        raise instead from None
    finally:
        current_edge.reset(token)
    StopReasons.of(context).raise_if_swallowed()


@contextmanager
def catchable() -> Iterator[None]:
    """Unwraps a `Stop` from other people's code, for code of ours that has to see how it ended."""
    try:
        yield
    except (Stop, BaseExceptionGroup) as raised:
        if (error := unwrapped(raised)) is raised:
            raise
        raise error from error.__cause__


@dataclass(slots=True)
class StopReasons:
    """Why one attempt at a task is going to stop.

    Attributes:
        interrupts: What its gates and sub-agents have asked.
        postponed: What a `ToolNode` is to raise, once all of its calls have returned.
        gate_errors: The errors that its gates have raised. A pause never hides one.
        pause_may_be_caught: Whether other people's code has had the chance to catch a pause.
        fatal: An error that ends the task, whatever catches it.
    """

    interrupts: list[Interrupt] = field(default_factory=list)
    postponed: Exception | None = None
    gate_errors: list[Exception] = field(default_factory=list)
    pause_may_be_caught: bool = False
    fatal: Exception | None = None
    _positions: dict[str, int] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def of(cls, context: RunContext) -> "StopReasons":
        return context.kept((cls, context.attempt), cls)

    def show(self, interrupts: Iterable[Interrupt], position: int = 0) -> GraphInterrupt:
        """Add to what the task shows when it stops. The exception carries all of that."""
        with self._lock:
            for interrupt in interrupts:
                if interrupt.id not in self._positions:
                    self._positions[interrupt.id] = position
                    self.interrupts.append(interrupt)
        return GraphInterrupt(self.interrupts)

    def postpone(self, error: Exception) -> None:
        """Keep a call's error for `for_tool_node`. The first counts, unless that is a hand-off."""
        if isinstance(error, GraphInterrupt):
            return  # `show` has it
        if self.postponed is None or isinstance(self.postponed, ParentCommand):
            self.postponed = error

    def for_tool_node(self, node_task: RunContext | None) -> Exception:
        """The one exception for a `ToolNode`, once all of its calls have returned.

        Args:
            node_task: Its task, if the node is all of that.
        """
        self.interrupts.sort(key=lambda interrupt: self._positions[interrupt.id])
        error = self.postponed
        # A hand-off can wait: it is replayed from the ledger once the siblings are decided.
        if error is None or (self.interrupts and isinstance(error, ParentCommand)):
            return GraphInterrupt(self.interrupts)
        if node_task and not isinstance(error, GraphBubbleUp):
            # Otherwise the checkpoint would go on showing the siblings that have just finished.
            node_task.send([(INTERRUPT, list(self.interrupts))])
        return error

    def raise_if_swallowed(self) -> None:
        """For code that is about to go on as if nothing had stopped."""
        if self.fatal:
            raise self.fatal
        if self.interrupts:
            raise GraphInterrupt(self.interrupts)

    def final_error(self, error: Exception) -> Exception:
        """What the task ends with, if its code has raised this."""
        if self.fatal:
            return self.fatal
        if isinstance(error, GraphInterrupt):
            interrupts = error.args[0]
            is_ours = any(each.id in self._positions for each in interrupts)
            return self.show(interrupts) if is_ours else error
        # The error may come of the pause: `gather` gives it as a result, or a handler raised it.
        is_of_a_gate = any(each is error for each in self.gate_errors)
        if self.interrupts and self.pause_may_be_caught and not is_of_a_gate:
            return GraphInterrupt(self.interrupts)
        return error


def pause_from_code(pause: GraphInterrupt, context: RunContext) -> BaseException:
    """What to raise at other people's code, for a pause that must reach the task's edge."""
    reasons = StopReasons.of(context)
    reasons.pause_may_be_caught = True
    return _uncatchable(reasons.show(pause.args[0]), context)


def halt(error: Exception, context: RunContext) -> BaseException:
    """What to raise for an error that no handler may turn into a message for the model."""
    StopReasons.of(context).fatal = error
    return _uncatchable(error, context)

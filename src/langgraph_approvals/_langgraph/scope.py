"""A corner of the task for one effect, so that it can pause without disturbing its siblings."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph._internal import _constants
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Interrupt

from .._flow import Flow
from .._model.event_types import Event, Paused
from .._model.interrupts import requests_in
from .._model.values import digest
from .context import ENCLOSING_CALL, task_caller, unknown_langgraph
from .run import NO_ANSWER, RESUME
from .task import Task

_ANSWERS_PER_PAUSE = 16
"""A pause stores at most this many, or n pauses would store n squared."""

_RESUMING = "__pregel_resuming"
_KNOWS_RESUMING = _RESUMING in vars(_constants).values()


class _Stored(TypedDict, total=False):
    answers: list[object]
    after: int
    """The number of an earlier pause, whose answers come before those in `more`."""
    more: list[object]
    interrupts: list[Interrupt]
    is_checked: bool
    """The effect began under a release that ends a body which pauses in its own code."""


class Scope:
    """The effect's own answers, and its own numbers for interrupts, subgraphs and tasks.

    LangGraph matches them all by position within the task. A sibling that is replayed from the
    ledger would shift the positions, and one effect would get another's answer or checkpoint.

    Attributes:
        pauses_freely: Whether release 0.2.0 or 0.1.0 left the effect paused. Those let a body
            pause anywhere, and somebody may have answered it already.
    """

    def __init__(
        self, task: Task, call: str, paused: Paused | None, history: Sequence[Event] = ()
    ) -> None:
        """Raises ApprovalError if LangGraph does not keep these things where it did."""
        self._task = task
        self._call = call
        self.has_paused = paused is not None
        self._bare: list[object] = []
        # After a fork the task has a new namespace, and the sub-agent's checkpoints the old one.
        self.ns: str = paused["ns"] if paused else task.ns
        stored: _Stored = task.saver.unpack(paused["nested"]) if paused else {}
        self._pauses = [each for each in history if each["type"] == "paused"]
        self._stored = stored
        self.pauses_freely = self.has_paused and not stored.get("is_checked")
        self._kept = self._answers_up_to(stored)
        self._loaded = len(self._kept)
        self._answers = list(self._kept)
        self.interrupts: list[Interrupt] = list(stored.get("interrupts", ()))
        if not _KNOWS_RESUMING:
            raise unknown_langgraph("a subgraph is told in another way that it resumes")
        try:
            self._own = self._own_entries()
        except (LookupError, AttributeError, TypeError) as error:
            raise unknown_langgraph(f"a task's numbering has changed: {error}") from error

    def collect_answers(self) -> Flow[bool]:
        """Take what this run brings for the effect. False if entering it would change nothing."""
        run = self._task.run
        worth_entering = not self.interrupts
        for interrupt in self.interrupts:
            if requests_in(interrupt.value):  # its own gate reads its answer, or the inbox's
                worth_entering = True
                continue
            answer = run.answers.get(interrupt.id, NO_ANSWER)
            by_id = answer is not NO_ANSWER
            if not by_id:
                answer = yield from self._task.take_bare(interrupt.id)
            if answer is NO_ANSWER:
                continue
            worth_entering = True
            if interrupt.id == self._own_id():
                self._answers.append(answer)
            elif not by_id:
                self._bare.append(answer)
        return worth_entering

    def config(self) -> RunnableConfig:
        task = self._task
        return {**task.config, "configurable": {**task.context.configurable, **self._own}}

    def _own_entries(self) -> dict[str, object]:
        context, bare = self._task.context, self._bare

        def get_null_resume(consume: bool = False) -> object:
            return (bare.pop() if consume else bare[0]) if bare else None

        # LangGraph appends this number to a subgraph's namespace, and skips digits wherever it
        # reads one. So the effect's own namespace, which streams show, stays as it is.
        first = (int(self._call[:12], 16) + 1) * 1_000_000
        scratchpad = dataclasses.replace(
            context.scratchpad,
            interrupt_counter=itertools.count().__next__,
            subgraph_counter=itertools.count(first).__next__,
            call_counter=itertools.count(first).__next__,
            resume=self._answers,
            get_null_resume=get_null_resume,
        )
        own = {"__pregel_scratchpad": scratchpad, ENCLOSING_CALL: self._call}
        return {
            **own,
            "checkpoint_ns": self.ns,
            "__pregel_send": lambda writes: context.send([w for w in writes if w[0] != RESUME]),
            _RESUMING: self.has_paused,
            "__pregel_replay_state": None,
            "__pregel_call": _calling_with(context.configurable["__pregel_call"], own),
        }

    def pause(self, raised: Sequence[Interrupt]) -> None:
        """Keep the interrupts, giving the effect's own `interrupt()` an id that no sibling has."""
        names = (self.ns, f"{self.ns}|{len(self._answers)}")
        shared = {Interrupt.from_ns(None, name).id for name in names}
        self._kept = list(self._answers)
        self.interrupts = [
            Interrupt(each.value, self._own_id(), response_schema=each.response_schema)
            if each.id in shared
            else each
            for each in raised
        ]

    @property
    def own_interrupts(self) -> list[Interrupt]:
        """Those that the effect's own code raised, and not a graph or a `@task` that it started."""
        return [each for each in self.interrupts if each.id == self._own_id()]

    def packed(self) -> str:
        last, new = self._stored, self._kept[self._loaded :]
        stored: _Stored = {"interrupts": self.interrupts, "is_checked": not self.pauses_freely}
        if self._pauses and len(last.get("answers") or last.get("more", ())) >= _ANSWERS_PER_PAUSE:
            stored.update({"after": len(self._pauses) - 1, "more": new})
        elif "after" in last:
            stored.update({"after": last["after"], "more": [*last["more"], *new]})
        else:
            stored["answers"] = self._kept
        return self._task.saver.pack(stored)

    def _answers_up_to(self, stored: _Stored) -> list[object]:
        parts = []
        while "after" in stored:
            parts.append(stored["more"])
            stored = self._task.saver.unpack(self._pauses[stored["after"]]["nested"])
        return [*stored.get("answers", ()), *itertools.chain.from_iterable(reversed(parts))]

    def _own_id(self) -> str:
        return digest(self._call, "interrupt", len(self._kept))


def _calling_with(call: object, own: Mapping[str, object]) -> Callable[..., object]:
    """`@task` takes its number from the task object's config, and not from the caller's."""
    caller = task_caller(call)
    task = caller.args[0]()
    config = {**task.config, "configurable": {**task.config["configurable"], **own}}
    return partial(caller.func, lambda: dataclasses.replace(task, config=config), **caller.keywords)


def with_config(values: Mapping[str, object], config: RunnableConfig) -> dict[str, object]:
    """Point an injected ToolRuntime at the effect's config, which a sub-agent is given."""
    return {
        name: dataclasses.replace(value, config=config) if isinstance(value, ToolRuntime) else value
        for name, value in values.items()
    }

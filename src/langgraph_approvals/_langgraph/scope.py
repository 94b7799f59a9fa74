"""A corner of the task for one effect, so that it can pause without disturbing its siblings."""

import dataclasses
import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Interrupt

from .._flow import Flow
from .._model.request import is_request
from .._model.values import digest
from .run import NO_ANSWER, RESUME, task_caller
from .task import ENCLOSING_CALL, Task


class Scope:
    """The effect's own answers, and its own numbers for interrupts, subgraphs and tasks.

    LangGraph matches them all by position within the task. A sibling that is replayed from the
    ledger would shift the positions, and one effect would get another's answer or checkpoint.
    """

    def __init__(self, task: Task, call: str, paused: dict[str, Any] | None) -> None:
        self._task = task
        self._call = call
        self.has_paused = paused is not None
        self._bare: list[Any] = []
        # After a fork the task has a new namespace, and the sub-agent's checkpoints the old one.
        self.ns: str = paused["ns"] if paused else task.ns
        stored = task.saver.unpack(paused["nested"]) if paused else {}
        self._kept: list[Any] = list(stored.get("answers", ()))
        self._answers = list(self._kept)
        self.interrupts: list[Interrupt] = list(stored.get("interrupts", ()))

    def collect_answers(self) -> Flow[bool]:
        """Take what this run brings for the effect. False if entering it would change nothing."""
        run = self._task.run
        worth_entering = not self.interrupts
        for interrupt in self.interrupts:
            if is_request(interrupt.value):  # its own gate reads its answer, or the inbox's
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
        task, bare = self._task, self._bare
        send = task.configurable["__pregel_send"]

        def get_null_resume(consume: bool = False) -> Any:
            return (bare.pop() if consume else bare[0]) if bare else None

        # LangGraph appends this number to a subgraph's namespace, and skips digits wherever it
        # reads one. So the effect's own namespace, which streams show, stays as it is.
        first = (int(self._call[:12], 16) + 1) * 1_000_000
        scratchpad = dataclasses.replace(
            task.scratchpad,
            interrupt_counter=itertools.count().__next__,
            subgraph_counter=itertools.count(first).__next__,
            call_counter=itertools.count(first).__next__,
            resume=self._answers,
            get_null_resume=get_null_resume,
        )
        own = {"__pregel_scratchpad": scratchpad, ENCLOSING_CALL: self._call}
        configurable = {
            **task.configurable,
            **own,
            "checkpoint_ns": self.ns,
            "__pregel_send": lambda writes: send([w for w in writes if w[0] != RESUME]),
            "__pregel_resuming": self.has_paused,
            "__pregel_replay_state": None,
        }
        configurable["__pregel_call"] = _calling_with(task.configurable["__pregel_call"], own)
        return {**task.config, "configurable": configurable}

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

    def packed(self) -> str:
        return self._task.saver.pack({"answers": self._kept, "interrupts": self.interrupts})

    def _own_id(self) -> str:
        return digest(self._call, "interrupt", len(self._kept))


def _calling_with(call: Any, own: dict[str, Any]) -> Any:
    """`@task` takes its number from the task object's config, and not from the caller's."""
    caller = task_caller(call)
    task = caller.args[0]()
    config = {**task.config, "configurable": {**task.config["configurable"], **own}}
    return partial(caller.func, lambda: dataclasses.replace(task, config=config), **caller.keywords)


def with_config(values: dict[str, Any], config: RunnableConfig) -> dict[str, Any]:
    """Point an injected ToolRuntime at the effect's config, which a sub-agent is given."""
    return {
        name: dataclasses.replace(value, config=config) if isinstance(value, ToolRuntime) else value
        for name, value in values.items()
    }

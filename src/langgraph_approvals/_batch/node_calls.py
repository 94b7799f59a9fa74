"""What a batch needs of its task for its calls: a name, numbers, and a rehearsal's config."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from functools import partial

from langchain_core.runnables import RunnableConfig
from langgraph.types import PregelExecutableTask

from .._flow import Flow
from .._langgraph.call_name import places
from .._langgraph.context import RunContext
from .._langgraph.copies import origin
from .._langgraph.task import Task
from .._langgraph.toolnode import NodeCall, messages_key_of
from .._langgraph.turn import turn_of
from .._model.json_types import Json
from .._model.values import digest

_OF_A_RUNNING_TASK = ("__pregel_call", "__pregel_runtime")
_COUNTERS = ("interrupt_counter", "subgraph_counter", "call_counter")


def blank_scratchpad(context: RunContext) -> object:
    """For a rehearsal, which must use up none of the task's answers or numbers."""
    counters = {name: itertools.count().__next__ for name in _COUNTERS}
    return dataclasses.replace(
        context.scratchpad, resume=[], get_null_resume=lambda consume=False: None, **counters
    )


def config_of(task: PregelExecutableTask, running: RunnableConfig) -> RunnableConfig:
    """The config that another task of the step will run with, for a rehearsal in this one."""
    own = running["configurable"]
    lent = {key: own[key] for key in _OF_A_RUNNING_TASK}
    return {**running, "configurable": {**own, **task.config["configurable"], **lent}}


def name_of(task: Task, calls: Sequence[NodeCall]) -> Flow[str]:
    """A name for the task's calls together, which lasts through resumes, updates and forks."""
    turn = turn_of(task.context.loop, messages_key_of(calls[0].node))
    message: Json = [turn.message.id, turn.repeats, turn.opening_id] if turn else None
    step = yield from origin(task.root, task.run.saver, task.thread_id)
    made: Json = [[each.call["id"], each.call["name"], repr(each.call["args"])] for each in calls]
    where = places(task.context, with_steps=True)
    return digest("calls", task.thread_id, where, step, message, task.enclosing_call, made)


class Numbering:
    """Counts a task's interrupts, subgraphs and `@task`s, which LangGraph matches by position.

    A call that is not run again would shift the positions, and the next would get its answers.
    """

    def __init__(self, context: RunContext) -> None:
        self._scratchpad = context.scratchpad
        self.used = dict.fromkeys(_COUNTERS, 0)
        for name in _COUNTERS:
            counted = partial(self._count, name, getattr(self._scratchpad, name))
            object.__setattr__(self._scratchpad, name, counted)

    def _count(self, name: str, counter: Callable[[], int]) -> int:
        self.used[name] += 1
        return counter()

    def skip_to(self, used: dict[str, int]) -> None:
        # After update_state the answers are gone, and LangGraph allows no gap among them.
        answered = min(used["interrupt_counter"], len(self._scratchpad.resume))
        for name, count in {**used, "interrupt_counter": answered}.items():
            while self.used[name] < count:
                getattr(self._scratchpad, name)()

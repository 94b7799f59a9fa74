"""What happens between a run's reading of its checkpoint and its first step.

`loading.py` comes here only for a graph with gates, a thread that has stopped in the middle of a
turn, or a thread that another run has. `prepare_run` then does up to three things:

1. It waits until no other run of this process has the thread.
2. For a resume, it checks that the graph can still go on from the checkpoint.
3. For new input, it closes the turn that the input cuts short.

In this file, `loop` is LangGraph's own loop, which has not begun yet.
"""

from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Command

from .._flow import Flow, either
from .._gate.recovery.concurrent_runs import InOtherHands
from .._langgraph.leased_graph import Graph, ThreadUse, local_lease, with_entries
from .._langgraph.local_lease import Key, LocalLease, is_wanted, leases
from .._langgraph.run import is_bare, waiting_in
from .._langgraph.saver import CLOSING, MARK
from .._langgraph.step_notes import StepNotes
from .._langgraph.unknown_nodes import is_unfinished, require_known_nodes
from .._model.errors import ApprovalError
from .._tools.by_name import has_gates, shows_gates
from .new_input import make_room

_LANGCHAINS_PAUSE = "HumanInTheLoopMiddleware.after_model"
"""The node in which LangChain's own middleware waits."""
_FORMER_NODE = "ApprovalMiddleware.before_agent"
"""A node that did nothing, with which each turn began up to release 0.2.0."""

Pause = frozenset[str]
"""The ids of the interrupts that wait at a checkpoint."""
Answers = frozenset[str | None]
"""The ids of the interrupts that a resume answers. None stands for an answer that names none."""


class FirstRead(NamedTuple):
    """A loop's read of its checkpoint, made before the run had the thread to itself."""

    config: RunnableConfig
    saved: CheckpointTuple | None
    releases_before: int
    """How many of the process's leases had ended before the read."""


class Start(NamedTuple):
    """What a run goes on from."""

    saved: CheckpointTuple | None
    resumed: StepNotes | None = None
    """If the run resumes that checkpoint's step, what earlier runs have noted of the step."""


def prepare_run(loop: Any, use: ThreadUse, read: FirstRead, *, is_async: bool) -> Flow[Start]:
    """For an outermost graph. This may replace the loop's input."""
    saved = read.saved
    notes = StepNotes.of(saved)
    if use.key:
        is_busy = is_wanted(use.key)
        if is_busy or shows_gates(loop.nodes) or _concerns_us(loop, use.graph, saved, notes):
            pause = _pause_at(saved)
            yield from _wait_for_thread(loop.input, use, use.key, pause)
            if is_busy or leases.releases != read.releases_before:  # another run may have written
                saved = yield from _read(loop, read.config)
                notes = StepNotes.of(saved)
                _require_same_pause(_answers_in(loop.input), pause, _pause_at(saved))
    if saved is None:
        return Start(None)
    if _is_resuming(loop, saved):
        _require_resumable(loop, saved, notes)
        return Start(saved, resumed=notes)
    if _concerns_us(loop, use.graph, saved, notes):
        saved = yield from _close_turn(loop, use.graph, read.config, saved, is_async=is_async)
    return Start(saved)


def check_subgraph(loop: Any, saved: CheckpointTuple | None) -> None:
    """A subgraph has no thread or turn of its own, so only its resume is checked."""
    if saved and _is_resuming(loop, saved):
        _require_resumable(loop, saved, StepNotes.of(saved))


def _concerns_us(loop: Any, graph: Graph, saved: CheckpointTuple | None, notes: StepNotes) -> bool:
    """Whether the checkpoint has a request, or the run cuts short a turn that may have one."""
    if notes.has_request:
        return True
    if saved is None or not is_unfinished(saved) or _is_resuming(loop, saved):
        return False
    # A rule may have crashed before anybody was asked, or a run have died in an effect.
    return has_gates(graph) or saved.metadata.get(MARK) == CLOSING


def _read(loop: Any, config: RunnableConfig) -> Flow[CheckpointTuple | None]:
    saver = loop.checkpointer
    return either(lambda: saver.get_tuple(config), lambda: saver.aget_tuple(config))


# 1. One run at a time


def _wait_for_thread(input: object, use: ThreadUse, key: Key, pause: Pause) -> Flow[None]:
    lease = local_lease(key)
    use.lease = lease
    if lease.is_held:  # by the run in whose node this one starts
        return
    answers = _answers_in(input)
    holder = leases.held.get(key)
    if holder and _is_resume(input) and _is_handling(holder, pause, answers):
        raise InOtherHands(
            "Another run is handling this pause, so this one stopped, and decided nothing. "
            "When that run has ended, read the thread's state, and if the thread has not "
            "gone on, use invoke(None, config)."
        )
    lease.answers = answers
    lease.pause = pause
    yield from lease.take()


def _is_handling(holder: LocalLease, pause: Pause, answers: Answers) -> bool:
    """Whether the run that has the thread answers this pause, and `answers` adds nothing."""
    if not holder.answers or holder.is_left_unread or holder.pause != pause:
        return False
    return None in holder.answers or answers - {None} <= holder.answers


def _require_same_pause(answers: Answers, before: Pause, now: Pause) -> None:
    """The run that had the thread may have gone on to a question that nobody has seen."""
    if _is_stale(answers, before, now):
        raise InOtherHands(
            "Another run has taken the thread on since this answer was sent, so it decided "
            "nothing. Read the thread again, and answer what waits now."
        )


def _is_stale(answers: Answers, before: Pause, now: Pause) -> bool:
    if None in answers:
        return now != before
    return bool(answers & before) and not answers & now


def _pause_at(saved: CheckpointTuple | None) -> Pause:
    if saved is None:
        return frozenset()
    return frozenset(waiting_in(saved.pending_writes or ()))


def _answers_in(input: object) -> Answers:
    if is_bare(input):
        return frozenset([None])
    if isinstance(input, Command):
        return frozenset(input.resume or ())
    return frozenset()


# 2. A resume


def _is_resume(input: object) -> bool:
    return input is None or isinstance(input, Command)


def _is_resuming(loop: Any, saved: CheckpointTuple) -> bool:
    """Whether the loop will go on with the checkpoint's step, as LangGraph is about to decide."""
    if _is_resume(loop.input):
        return True
    if loop.is_nested:
        return bool(loop.config["configurable"].get("__pregel_resuming"))
    run_id = loop.config.get("metadata", {}).get("run_id")
    return run_id is not None and run_id == saved.metadata.get("run_id")


def _require_resumable(loop: Any, saved: CheckpointTuple, notes: StepNotes) -> None:
    """Without the paused node, LangGraph would find nothing to run, and end as if all were done."""
    values = saved.checkpoint["channel_values"]
    if notes.has_request or f"branch:to:{_FORMER_NODE}" in values:
        require_known_nodes(loop.nodes, loop.specs, saved)
    waits_there = f"branch:to:{_LANGCHAINS_PAUSE}" in values
    if waits_there and _LANGCHAINS_PAUSE not in loop.nodes and shows_gates(loop.nodes):
        raise ApprovalError(
            "HumanInTheLoopMiddleware paused this thread, and this agent does not have it. "
            "Nothing was run, and the thread is as it was. Answer it with the agent that "
            "paused it, or send a new message, which closes the paused turn."
        )


# 3. New input


def _close_turn(
    loop: Any, graph: Graph, config: RunnableConfig, saved: CheckpointTuple, *, is_async: bool
) -> Flow[CheckpointTuple | None]:
    """Returns the checkpoint to run from, and gives the loop what is left of its input."""
    graph = with_entries(graph, {})
    graph.checkpointer = loop.checkpointer  # it may be one that the config has lent
    loop.input, checkpoint_id = yield from make_room(
        graph, loop.config, loop.input, saved, is_async=is_async
    )
    where = {**config["configurable"], "checkpoint_id": checkpoint_id}
    return (yield from _read(loop, {**config, "configurable": where}))

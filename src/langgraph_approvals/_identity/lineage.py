"""Whether an earlier call lies behind this task, beside it, or in a run that the thread dropped.

Say that `refund(7)` is at the gate in step 4, and an equal call has been seen before.

- *Behind*: the equal call was made in step 2, and the checkpoints lead from there to here. The
  graph has gone past it, so this is a second refund.
- *Beside*: another task of step 4 made it, such as another `Send`. This is a second refund too.
- *Dropped*: it was made in a step 4 that does not lead here, because the process died before it
  stored that step, or the thread was forked from step 3. This may be that very call, made again.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from langgraph.checkpoint.base import CheckpointTuple

from .._flow import Flow
from .._langgraph.call_name import may_be_retry_of
from .._langgraph.context import Loop, RunContext
from .._langgraph.copies import COPIES
from .._langgraph.saver import address
from .._langgraph.task import Task
from .._langgraph.turn import message_ids
from .position import Frame, frames_of, route_of

_BEFORE_FIRST_STEP = -2
"""LangGraph gives a thread's first checkpoint the step -1."""


class Relation(Enum):
    BEHIND = auto()
    """The graph has gone past the call's step."""
    LIKELY_BEHIND = auto()
    """The thread has gone past that step, but kept no checkpoint that says in which run."""
    BESIDE = auto()
    """Another task of a step that is under way made the call."""
    SAME_TASK = auto()
    """This task made the call, in this attempt or an earlier one."""
    DROPPED = auto()
    """The run that made the call does not lead here."""
    UNKNOWN = auto()
    """An update may have stood in for the call's node, or a retry may have led here."""


class Updates(NamedTuple):
    """The updates and forks that came right before a run's input."""

    checkpoints: set[str]
    """The ids of the checkpoints that they made."""
    base_checkpoint: str
    """The checkpoint from which the first of them started."""
    base_step: int


class _Stored(NamedTuple):
    """What is needed of a stored checkpoint."""

    id: str
    step: int
    source: str | None
    parent_id: str | None
    finished_tasks: set[str]
    """The tasks that have a result at this checkpoint, their own or an update's."""
    message_ids: set[str]


class Lineage:
    """The running task's position, and the checkpoints that led to it.

    Attributes:
        frames: One for each graph around the call, the outermost first.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._contexts = list(task.context.upwards())[::-1]
        self._root = self._contexts[0].loop
        self._in_message = task.message_key is not None
        for context in self._contexts:
            _visited(context.loop).add(context.loop.checkpoint_id)
        self.frames = frames_of(self._contexts)

    def route(self) -> str:
        return route_of(self._contexts, self.frames, in_message=self._in_message)

    def relation(self, theirs: Sequence[Frame]) -> Flow[Relation]:
        """Compare another call's frames with this task's, from the outermost graph inwards."""
        is_outer_dropped = False
        for their, own, context in zip(theirs, self.frames, self._contexts, strict=False):
            if their.ns != own.ns:
                continue
            if is_outer_dropped and their.input_counter != own.input_counter:
                continue
            if their.checkpoint != own.checkpoint:
                relation = yield from self._to_other_checkpoint(their, context.loop)
                if relation is not Relation.DROPPED:
                    return relation
                # Look further in: a subgraph with a checkpointer of its own goes on where it was.
                is_outer_dropped = True
            elif their.task != own.task:
                return _to_other_task(their, own, context)
            elif their.subgraph != own.subgraph:
                return _to_other_subgraph(their, own)
            elif own.subgraph is None:
                return Relation.SAME_TASK
        return Relation.DROPPED

    def _to_other_checkpoint(self, their: Frame, loop: Loop) -> Flow[Relation]:
        if their.checkpoint in _visited(loop):
            return Relation.BEHIND
        if their.step < loop.first_step:
            return (yield from self._by_history(their, loop))
        # A replay runs all of the loaded step again, and would have met the call.
        if their.checkpoint == loop.loaded_id and not self._root.is_replay:
            return Relation.BEHIND
        return Relation.DROPPED

    def _by_history(self, their: Frame, loop: Loop) -> Flow[Relation]:
        """Walk back through the stored checkpoints to `child`, the first after the call's step."""
        child = yield from self._stored(loop, loop.loaded_id)
        if child is None:
            return _without_history(loop.source)
        parent = yield from self._parent(loop, child)
        while parent and parent.step >= their.step:
            child = parent
            parent = yield from self._parent(loop, child)

        step_ran = child.source == "loop" or (child.source == "input" and not loop.is_nested)
        if child.parent_id == their.checkpoint:
            if step_ran:
                return Relation.BEHIND
            # An update may have been made as the call's node. A model's messages would tell.
            went_on_from_update = child.source == "update" and loop.source == "loop"
            has_result = parent is not None and their.task in parent.finished_tasks
            if went_on_from_update and has_result and not self._in_message:
                return Relation.UNKNOWN
            return Relation.DROPPED
        if parent is None and (child.parent_id or child.source in COPIES):
            return _without_history(loop.source, child.source)

        # durability="exit" stores only a run's last step. Checkpoint ids grow with time.
        parent_step = parent.step if parent else _BEFORE_FIRST_STEP
        has_gap = child.step - parent_step > 1
        is_in_gap = (child.parent_id or "") < their.checkpoint < child.id
        if not (step_ran and has_gap and is_in_gap):
            return Relation.DROPPED
        # A thread's runs take turns. One that stored a checkpoint in the gap is another branch's,
        # and had made the call before the run that left the gap began.
        if their.checkpoint <= (yield from self._stored_before(loop, child)):
            return Relation.DROPPED
        return Relation.LIKELY_BEHIND

    def _stored_before(self, loop: Loop, child: _Stored) -> Flow[str]:
        """The id of the graph's last checkpoint before this one, on any branch. "" for none."""
        known = loop.kept(Lineage._stored_before, dict[str, str])
        if child.id not in known:
            graph = address(self._task.thread_id, loop.ns)
            before = address(self._task.thread_id, loop.ns, child.id)
            found = ""
            for saved in (yield from self._task.saver.list(graph, before=before, limit=1)):
                # Some savers mix namespaces, and a shallow one gives its last checkpoint.
                is_own = saved.config["configurable"].get("checkpoint_ns", "") == loop.ns
                if is_own and saved.checkpoint["id"] < child.id:
                    found = saved.checkpoint["id"]
            known[child.id] = found
        return known[child.id]

    def is_in_this_run(self, theirs: Sequence[Frame]) -> bool:
        """Whether this run has been at the outermost graph's step that made the call."""
        checkpoint = theirs[0].checkpoint
        return checkpoint == self._root.loaded_id or checkpoint in _visited(self._root)

    def updates_before_input(self) -> Flow[Updates | None]:
        """None unless this run has new input, which came right after `update_state` or a fork."""
        root = self._root
        if root.is_resume or root.first_step < 0:
            return None
        copies = set()
        stored = yield from self._stored(root, root.loaded_id)
        while stored and stored.source in COPIES:
            copies.add(stored.id)
            stored = yield from self._parent(root, stored)
        if not copies:
            return None
        if stored is None:
            return Updates(copies, "", _BEFORE_FIRST_STEP)
        return Updates(copies, stored.id, stored.step)

    def had_message_before_input(self, message_id: str) -> Flow[bool]:
        """Whether the thread had the message when this run's input came."""
        if self._root.first_step < 0:
            return False
        loaded = yield from self._stored(self._root, self._root.loaded_id)
        return loaded is not None and message_id in loaded.message_ids

    def is_swapped(self, theirs: Sequence[Frame]) -> Flow[bool]:
        """Whether LangGraph has handed a tool the checkpoint of a sibling's sub-agent."""
        for their, own, caller in zip(theirs, self.frames, self._contexts, strict=False):
            if their.task != own.task or their.subgraph != own.subgraph:
                continue
            has_inputs = their.subgraph_input and own.subgraph_input
            if not has_inputs or their.subgraph_input == own.subgraph_input:
                continue
            # An input may also differ by itself, which is harmless for an only subgraph.
            if own.subgraph or caller.loop.durability == "exit":
                return True
            second_subgraph = address(self._task.thread_id, f"{caller.ns}|1")
            return (yield from self._task.saver.call("get_tuple", second_subgraph)) is not None
        return False

    def _parent(self, loop: Loop, child: _Stored) -> Flow[_Stored | None]:
        if not child.parent_id:
            return None
        return (yield from self._stored(loop, child.parent_id))

    def _stored(self, loop: Loop, checkpoint_id: str) -> Flow[_Stored | None]:
        """One of a graph's checkpoints, which a run reads only once."""
        known = loop.kept(_Stored, dict[str, _Stored | None])
        if checkpoint_id not in known:
            where = address(self._task.thread_id, loop.ns, checkpoint_id)
            saved = yield from self._task.saver.call("get_tuple", where)
            if saved and saved.checkpoint["id"] == checkpoint_id:  # a shallow saver gives its last
                known[checkpoint_id] = _summary(saved, self._task.messages_key)
            else:
                known[checkpoint_id] = None
        return known[checkpoint_id]


def _summary(saved: CheckpointTuple, messages_key: str) -> _Stored:
    parent_id = None
    if saved.parent_config:
        parent_id = saved.parent_config["configurable"]["checkpoint_id"]
    writes = saved.pending_writes or ()
    return _Stored(
        id=saved.checkpoint["id"],
        step=saved.metadata["step"],
        source=saved.metadata.get("source"),
        parent_id=parent_id,
        finished_tasks={task for task, channel, _ in writes if not channel.startswith("__")},
        message_ids=message_ids(saved.checkpoint["channel_values"], messages_key),
    )


def _visited(loop: Loop) -> set[str]:
    """The checkpoints at which this run of a graph has come to a gate."""
    return loop.kept(_visited, set[str])


def _to_other_task(their: Frame, own: Frame, context: RunContext) -> Relation:
    """The call was made at this checkpoint, by a task with another id."""
    if may_be_retry_of(context, their.task):
        return Relation.UNKNOWN
    loop = context.loop
    is_in_step = their.task in loop.tasks or any(task == their.task for task, _, _ in loop.writes)
    is_this_task_renamed = their.path_hash == own.path_hash
    if is_in_step and not is_this_task_renamed:
        return Relation.BESIDE
    return Relation.DROPPED


def _to_other_subgraph(their: Frame, own: Frame) -> Relation:
    """The call was made by this task, but not in the same one of its subgraphs."""
    if their.subgraph is None or own.subgraph is None:
        return Relation.BESIDE
    # The numbers of two attempts cannot be compared.
    return Relation.BESIDE if their.attempt == own.attempt else Relation.DROPPED


def _without_history(*sources: str | None) -> Relation:
    """The history has been pruned, or was never kept. `sources` made the checkpoints at hand."""
    if any(source in COPIES for source in sources):
        return Relation.UNKNOWN
    return Relation.LIKELY_BEHIND

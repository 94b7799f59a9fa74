"""Around a loop's loading of its checkpoint, and around the end of each step.

Every run of every graph comes through here. Most need nothing from us, and `_Loading` tells that
from the read that the loop makes anyway. The others go on to `run_start.py`.
"""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import CheckpointTuple

from .._flow import Flow, adrive, drive
from .._gate.resuming.meeting import has_gated_result, watch_exit
from .._gate.resuming.stopped_step import StoppedStep
from .._gate.turns.decided_calls import report_passed_by
from .._gate.turns.late_messages import bridge_to_input, put_behind_results
from .._gate.turns.left_behind import cancel_passed_by
from .._langgraph import return_marks
from .._langgraph.agent import preparations
from .._langgraph.context import STARTED_IN, Loop, outside_the_boundary
from .._langgraph.guarded_saver import SaverProxy
from .._langgraph.leased_graph import ThreadUse, lessor_of, starting
from .._langgraph.local_lease import is_wanted, leases
from .._langgraph.plain_runs import PLAIN, is_in_plain_run
from .._langgraph.saver import Saver
from .._langgraph.step_notes import StepNotes
from .._langgraph.unknown_nodes import is_unfinished
from .._ledger.protocol import INBOX_KEY
from .._tools.by_name import shows_gates
from .._wraps import Method, install
from .run_start import FirstRead, check_subgraph, prepare_run


def enter(inner: Method) -> Method:
    def __enter__(loop: Any) -> object:
        loading = _Loading.begin(loop)
        try:
            entered = inner(loop)
        finally:
            if loading:
                loading.step_aside()
        _hand_over(loop, loading.resumed if loading else None)
        return entered

    return __enter__


def aenter(inner: Method) -> Method:
    async def __aenter__(loop: Any) -> object:
        loading = _Loading.begin(loop)
        try:
            entered = await inner(loop)
        finally:
            if loading:
                loading.step_aside()
        _hand_over(loop, loading.resumed if loading else None)
        return entered

    return __aenter__


class _Loading(SaverProxy):
    """Stands in for a loop's checkpointer for one read, so that looking costs no second one."""

    def __init__(self, loop: Any, use: ThreadUse | None) -> None:
        """`use` is None for a subgraph."""
        self._saver = loop.checkpointer
        self._loop = loop
        self._use = use
        self._key = use.key if use else None
        self.resumed: StepNotes | None = None
        loop.checkpointer = self

    @classmethod
    def begin(cls, loop: Any) -> "_Loading | None":
        """Stand in for the checkpointer, unless there is nothing to see in this loop's read."""
        if type(loop.checkpointer) is cls:  # this wrap is there twice
            return None
        for prepare in preparations:
            prepare(loop.nodes)
        if not loop.is_nested and (around := var_child_runnable_config.get()):
            vars(loop)[STARTED_IN] = around
        if loop.is_nested and is_in_plain_run(loop.config["configurable"]):
            _mark_if_plain(loop)
        if loop.checkpointer is None:
            if not loop.is_nested:
                _mark_if_plain(loop)
            return None
        if loop.is_nested:
            return cls(loop, None) if _is_resumed_subgraph(loop) else None
        use = starting.get()
        if use is None or not use.take_loop(loop):
            _notice_missed_run(loop)
            return None
        return cls(loop, use)

    def step_aside(self) -> None:
        """Give the loop its own checkpointer back."""
        self._loop.checkpointer = self._saver

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        self.step_aside()
        was_free = self._key is None or not is_wanted(self._key)
        releases = leases.releases
        saved = self._saver.get_tuple(config)
        if not (was_free and self._needs_nothing(saved)):
            saved = drive(self._prepare(FirstRead(config, saved, releases), is_async=False))
        return self._with_marks(config, saved)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        self.step_aside()
        was_free = self._key is None or not is_wanted(self._key)
        releases = leases.releases
        saved = await self._saver.aget_tuple(config)
        if not (was_free and self._needs_nothing(saved)):
            saved = await adrive(self._prepare(FirstRead(config, saved, releases), is_async=True))
        return self._with_marks(config, saved)

    def _with_marks(
        self, config: RunnableConfig, saved: CheckpointTuple | None
    ) -> CheckpointTuple | None:
        if self._use is None:
            return saved
        return return_marks.take_over(saved, is_fork=return_marks.names_checkpoint(config))

    def _needs_nothing(self, saved: CheckpointTuple | None) -> bool:
        """Whether the run has no lease to take, and its thread's last turn has ended."""
        key = self._key
        loop = self._loop
        if key and (shows_gates(loop.nodes) or is_wanted(key)):
            return False
        if saved is not None and is_unfinished(saved):
            return False
        if key and STARTED_IN not in loop.__dict__:
            loop.__dict__[PLAIN] = True
        return True

    def _prepare(self, read: FirstRead, *, is_async: bool) -> Flow[CheckpointTuple | None]:
        if self._use is None:
            check_subgraph(self._loop, read.saved)
            return read.saved
        start = yield from prepare_run(self._loop, self._use, read, is_async=is_async)
        self.resumed = start.resumed
        return start.saved


def _hand_over(loop: Any, notes: StepNotes | None) -> None:
    """The loop has begun. If it resumes a step with a request, give the gates its notes."""
    if notes and notes.has_request:
        StoppedStep.of(Loop.of(loop)).resume(notes)
    elif loop.is_nested and has_gated_result(loop.checkpoint_pending_writes):
        watch_exit(Loop.of(loop))  # that call does not come to its gate again


def _mark_if_plain(loop: Any) -> None:
    if STARTED_IN not in loop.__dict__ and not shows_gates(loop.nodes):
        loop.__dict__[PLAIN] = True


def _is_resumed_subgraph(loop: Any) -> bool:
    where = loop.config["configurable"]
    return bool(where.get("__pregel_resuming")) and where.get("__pregel_replay_state") is None


def _notice_missed_run(loop: Any) -> None:
    """The run has not come through the wrap of `stream`, so put that back for the next run.

    A gate refuses this run. An attached graph's is refused at once, as it has no lease.
    """
    install()
    graph = getattr(loop._migrate_checkpoint, "__self__", None)
    if graph is not None and lessor_of(graph):
        raise outside_the_boundary()


def after_tick(inner: Method) -> Method:
    def after_tick(loop: Any) -> None:
        if PLAIN not in loop.__dict__:
            if loop.checkpointer and loop.checkpoint_metadata.get("source") == "input":
                bridge_to_input(Loop.of(loop))
            known = Loop.known(loop)
            if known and (step := known.find(StoppedStep)):
                _end_step(known, step)
        inner(loop)

    return after_tick


def _end_step(loop: Loop, step: StoppedStep) -> None:
    if step.earlier.has_request:
        put_behind_results(loop)
        has_inbox = loop.configurable.get(INBOX_KEY)
        if loop.source == "update" and not has_inbox:  # with an inbox, the worker does this
            _cancel_passed_by_at_exit(loop)
    step.end()


def _cancel_passed_by_at_exit(loop: Loop) -> None:
    """When the run ends, cancel the requests that an update has led the thread past."""
    assert loop.checkpointer is not None
    saver = Saver(loop.checkpointer, loop.event_loop)
    thread_id = str(loop.configurable["thread_id"])
    checkpoint_id = loop.checkpoint_id

    def cancel() -> Flow[None]:
        cancelled = yield from cancel_passed_by(saver, thread_id, checkpoint_id)
        yield from report_passed_by(loop, cancelled)

    if loop.event_loop:
        loop.on_async_exit(lambda *ended: adrive(cancel()))
    else:
        loop.on_exit(lambda *ended: drive(cancel()))

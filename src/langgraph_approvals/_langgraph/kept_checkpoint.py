"""Starting a run from the checkpoint that `get_state` has just loaded, under the same lease."""

from collections.abc import Sequence
from typing import cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from .guarded_saver import SaverProxy
from .step_notes import AHEAD


class KeptCheckpoint:
    """One thread's latest checkpoint, from one load to the next."""

    def __init__(self, thread_id: str) -> None:
        self.thread_id = thread_id
        self.saved: CheckpointTuple | None = None

    def keeping(self, saver: BaseCheckpointSaver[str]) -> BaseCheckpointSaver[str]:
        return cast("BaseCheckpointSaver[str]", _KeptSaver(saver, self, keeps=True))

    def reusing(self, saver: BaseCheckpointSaver[str]) -> BaseCheckpointSaver[str]:
        return cast("BaseCheckpointSaver[str]", _KeptSaver(saver, self, keeps=False))


class _KeptSaver(SaverProxy):
    def __init__(self, saver: BaseCheckpointSaver[str], kept: KeptCheckpoint, keeps: bool) -> None:
        self._saver = saver
        self._kept = kept
        self._keeps = keeps

    def with_allowlist(self, allowed: Sequence[tuple[str, ...]]) -> "_KeptSaver":
        return _KeptSaver(self._saver.with_allowlist(allowed), self._kept, self._keeps)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._take(config) or self._keep(config, self._saver.get_tuple(config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._take(config) or self._keep(config, await self._saver.aget_tuple(config))

    def _take(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved, self._kept.saved = self._kept.saved, None
        return saved if not self._keeps and self._is_latest(config) else None

    def _keep(
        self, config: RunnableConfig, saved: CheckpointTuple | None
    ) -> CheckpointTuple | None:
        # `get_state` applies any other write, which changes the checkpoint in place.
        writes = saved.pending_writes or () if saved else ()
        stays_as_it_is = all(w[1] == "__interrupt__" or str(w[0]).startswith(AHEAD) for w in writes)
        if self._keeps and self._is_latest(config) and stays_as_it_is:
            self._kept.saved = saved
        return saved

    def _is_latest(self, config: RunnableConfig) -> bool:
        where = config["configurable"]
        is_named = where.get("checkpoint_ns") or where.get("checkpoint_id")
        return where.get("thread_id") == self._kept.thread_id and not is_named

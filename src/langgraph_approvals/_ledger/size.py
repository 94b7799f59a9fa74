"""Finding out whether a thread's ledger in the checkpointer is short, without reading it all."""

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from .._flow import Flow, either
from .slots import AFTER_CHECKPOINT

SHORT = 16


def is_short(checkpointer: BaseCheckpointSaver[str], thread_id: str) -> Flow[bool]:
    where: RunnableConfig = {"configurable": {"thread_id": thread_id}}
    before: RunnableConfig | None = {"configurable": {"checkpoint_id": AFTER_CHECKPOINT}}
    if any("Shallow" in kind.__name__ for kind in type(checkpointer).__mro__):
        before = None

    def count() -> int:
        return len([*checkpointer.list(where, before=before, limit=SHORT)])

    async def acount() -> int:
        return len([1 async for _ in checkpointer.alist(where, before=before, limit=SHORT)])

    return (yield from either(count, acount)) < SHORT

"""Retries that LangGraph takes for new work: it gives their subgraphs and tasks new numbers."""

from types import TracebackType

from langgraph.errors import GraphBubbleUp
from langgraph.types import PregelExecutableTask

from .call_name import ordinal
from .context import Loop, RunContext
from .fingerprint import input_hash


def subgraph_number(loop: Loop, caller: RunContext) -> int:
    """Which of its task's subgraphs this is. One that repeats a failed one has that number."""
    failed = caller.kept((subgraph_number, caller.attempt), dict[str | None, list[int]])

    def take() -> int:
        earlier = failed.get(input_hash(loop)) if failed else None
        number = earlier.pop() if earlier else ordinal(caller)

        def ended(kind: object, error: BaseException | None, _: TracebackType | None) -> None:
            if error is not None and not isinstance(error, GraphBubbleUp):
                failed.setdefault(input_hash(loop), []).append(number)

        loop.on_exit(ended)
        return number

    return loop.kept(subgraph_number, take)


def may_be_retry_of(context: RunContext, task_id: str) -> bool:
    """Whether this `@task` and another may come from two attempts at the code around them."""
    loop = context.loop
    if (other := loop.tasks.get(task_id)) is None:
        return False
    own, theirs = _starters(loop, context.task), _starters(loop, other)
    return any(own[key] != theirs[key] for key in own.keys() & theirs.keys())


def _starters(loop: Loop, task: PregelExecutableTask) -> dict[str, object]:
    """For each task around this one that has a retry policy, the traced run that led here."""
    found: dict[str, object] = {}
    while len(task.path) == 4 and isinstance(above := task.path[1], tuple):
        parent = next((t for t in list(loop.tasks.values()) if t.path[:3] == above[:3]), None)
        if parent is None:
            break
        if parent.retry_policy:
            found[parent.id] = getattr(task.config.get("callbacks"), "parent_run_id", None)
        task = parent
    return found

"""The parts of a call's name that come from LangGraph. They are stored, and must not change.

A task's own id will not do: it is made from the checkpoint's id, which updates and forks change.
"""

from collections.abc import Mapping
from types import TracebackType

from langgraph.errors import GraphBubbleUp
from langgraph.types import PregelExecutableTask

from .._model.json_types import Json
from .context import Loop, RunContext
from .fingerprint import input_hash


def places(context: RunContext, *, with_steps: bool) -> list[Json]:
    """The task's place in its graph, then that graph's place in its parent, and so on up.

    Args:
        with_steps: Whether to include the step at which each subgraph is.
    """
    found: list[Json] = []
    for each in context.upwards():
        found.append(_place(each))
        if caller := each.loop.caller:
            step = each.loop.step if with_steps else None
            found.append([ordinal(caller), step])
    return found


def _place(context: RunContext) -> Json:
    task = context.task
    of_sends = context.loop.kept_for_step(_places_of_sends, lambda: _places_of_sends(context.loop))
    return of_sends.get(task.id) or [task.name, str(task.path)]


def _places_of_sends(loop: Loop) -> dict[str, Json]:
    """By task id, the places of the step's tasks that a `Send` has given tool calls.

    After update_state, create_agent sends only the unanswered calls, so their numbers shift. Such
    a task is named by the calls that it carries, and by how many tasks so far carry the same.
    """
    found: dict[str, Json] = {}
    seen: dict[str, int] = {}
    for task in list(loop.tasks.values()):
        is_sent = len(task.path) == 3 and task.path[2] is False
        if is_sent and (calls := sent_calls(task.input)):
            ids = [str(call.get("id")) for call in calls]
            key = repr([task.name, ids])
            seen[key] = seen.get(key, 0) + 1
            found[task.id] = [task.name, ids, seen[key]]
    return found


def sent_calls(sent: object) -> list[Mapping[str, object]]:
    """The tool calls that a `Send` carries."""
    if isinstance(sent, Mapping):
        sent = [sent.get("tool_call", sent)]
    if not isinstance(sent, list):
        return []
    return [each for each in sent if isinstance(each, Mapping) and each.get("type") == "tool_call"]


def ordinal(caller: RunContext) -> int:
    """Which of its task's subgraphs this is, counted within the present attempt at that task.

    LangGraph goes on counting through a retry. If the first attempt ran the subgraphs 0 and 1, the
    second attempt's first subgraph has the number 2, and the ordinal 0.
    """
    suffix = caller.ns.rpartition("|")[2]
    number = int(suffix) if suffix.isdigit() else 0
    highest_by_attempt = caller.kept(ordinal, dict[int, int])
    highest_by_attempt[caller.attempt] = max(number, highest_by_attempt.get(caller.attempt, 0))
    used_before = [
        highest + 1
        for attempt, highest in list(highest_by_attempt.items())
        if attempt < caller.attempt
    ]
    return number - max(used_before, default=0)


# LangGraph takes a retry for new work, and gives its subgraphs and tasks new numbers.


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
    while parent := loop.task_above(task):
        if parent.retry_policy:
            found[parent.id] = getattr(task.config.get("callbacks"), "parent_run_id", None)
        task = parent
    return found

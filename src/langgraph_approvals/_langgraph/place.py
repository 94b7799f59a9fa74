"""Where a task stands in the graph, in terms that `update_state`, forks and retries leave alone.

A task's own id will not do: it is made from the checkpoint's id, which those change.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from .._flow import Flow
from .run import loop_of
from .saver import Saver, address

_COPIES = ("update", "fork")


def attempt_of(configurable: Mapping[str, Any]) -> int:
    info = getattr(configurable.get("__pregel_runtime"), "execution_info", None)
    return int(info.node_attempt) if info else 1


def kept_on(configurable: Mapping[str, Any]) -> dict[str, Any]:
    """A dict that lasts as long as the task does in this run, through all of its attempts."""
    kept: dict[str, Any] = vars(configurable["__pregel_scratchpad"].get_null_resume)
    return kept  # LangGraph makes that function anew for each task


def places(loop: Any, configurable: Mapping[str, Any], *, with_steps: bool) -> list[Any]:
    """The task's place in its graph, then that graph's place in its parent, and so on up."""
    found: list[Any] = []
    while True:
        found.append(_place(loop, configurable["__pregel_task_id"]))
        configurable = loop.config["configurable"]
        parent = loop_of(configurable) if loop.is_nested else None
        if parent is None:
            return found
        found.append([_ordinal(configurable), loop.step if with_steps else None])
        loop = parent


def _place(loop: Any, task_id: str) -> Any:
    task = loop.tasks[task_id]
    step = loop.checkpoint["id"]
    cached: tuple[str, dict[str, Any]] | None = vars(loop).get("_approvals_sends")
    if cached is None or cached[0] != step:
        cached = loop._approvals_sends = (step, dict(_sent_calls(list(loop.tasks.values()))))
    return cached[1].get(task_id) or [task.name, str(task.path)]


def _sent_calls(tasks: list[Any]) -> Iterator[tuple[str, Any]]:
    # After update_state, create_agent sends only the unanswered calls, so their numbers shift.
    # Name such a task by the calls that it carries, and by how many before it carry the same.
    seen: dict[str, int] = {}
    for task in tasks:
        if len(task.path) == 3 and task.path[2] is False and (ids := _call_ids(task.input)):
            name = repr([task.name, ids])
            seen[name] = seen.get(name, 0) + 1
            yield task.id, [task.name, ids, seen[name]]


def _call_ids(sent: Any) -> list[str]:
    if isinstance(sent, Mapping):
        sent = [sent.get("tool_call", sent)]
    if not isinstance(sent, list):
        return []
    calls = [each for each in sent if isinstance(each, Mapping) and each.get("type") == "tool_call"]
    return [str(each.get("id")) for each in calls]


def _ordinal(configurable: Mapping[str, Any]) -> int:
    """Which of its task's subgraphs this is. LangGraph goes on counting through a retry."""
    last = configurable["checkpoint_ns"].rpartition("|")[2]
    number, attempt = int(last) if last.isdigit() else 0, attempt_of(configurable)
    highest: dict[int, int] = kept_on(configurable).setdefault("approvals_subgraphs", {})
    highest[attempt] = max(number, highest.get(attempt, 0))
    return number - max((n + 1 for at, n in list(highest.items()) if at < attempt), default=0)


def origin(root: Any, saver: Saver, thread_id: str) -> Flow[str]:
    """The id of the checkpoint of which the run's is an edited or forked copy, or else its own."""
    own = str(root.checkpoint["id"])
    if root.checkpoint_metadata.get("source") not in _COPIES:
        return own
    # With durability="exit" a fork is not stored yet, and the config still names its parent.
    parent = root.checkpoint_config
    if parent["configurable"].get("checkpoint_id") in (own, None):
        parent = root.prev_checkpoint_config
    while parent:
        own = parent["configurable"]["checkpoint_id"]
        saved = yield from saver.call("get_tuple", address(thread_id, "", own))
        is_copy = (
            saved and saved.checkpoint["id"] == own and saved.metadata.get("source") in _COPIES
        )
        parent = saved.parent_config if is_copy else None
    return own

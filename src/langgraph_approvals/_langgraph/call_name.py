"""The parts of a call's name, which 0.1.0 stored calls under. They must not change.

A task's own id will not do: it is made from the checkpoint's id, which updates and forks change.
"""

from collections.abc import Iterator, Mapping

from langgraph.types import PregelExecutableTask

from .._flow import Flow
from .._model.json_types import Json
from .context import Loop, RunContext
from .saver import Saver, address

COPIES = ("update", "fork")


def places(context: RunContext, *, with_steps: bool) -> list[Json]:
    """The task's place in its graph, then that graph's place in its parent, and so on up."""
    found: list[Json] = []
    for each in context.upwards():
        found.append(_place(each))
        if caller := each.loop.caller:
            found.append([ordinal(caller), each.loop.step if with_steps else None])
    return found


def _place(context: RunContext) -> Json:
    task, loop = context.task, context.loop
    sent = loop.kept_for_step(
        _places_of_sends, lambda: dict(_places_of_sends(list(loop.tasks.values())))
    )
    return sent.get(task.id) or [task.name, str(task.path)]


def _places_of_sends(tasks: list[PregelExecutableTask]) -> Iterator[tuple[str, Json]]:
    # After update_state, create_agent sends only the unanswered calls, so their numbers shift.
    # Name such a task by the calls that it carries, and by how many before it carry the same.
    seen: dict[str, int] = {}
    for task in tasks:
        is_sent = len(task.path) == 3 and task.path[2] is False
        if is_sent and (ids := [str(each.get("id")) for each in sent_calls(task.input)]):
            name = repr([task.name, ids])
            seen[name] = seen.get(name, 0) + 1
            yield task.id, [task.name, ids, seen[name]]


def sent_calls(sent: object) -> list[Mapping[str, object]]:
    """The tool calls that a `Send` carries."""
    if isinstance(sent, Mapping):
        sent = [sent.get("tool_call", sent)]
    if not isinstance(sent, list):
        return []
    return [each for each in sent if isinstance(each, Mapping) and each.get("type") == "tool_call"]


def ordinal(caller: RunContext) -> int:
    """Which of its task's subgraphs this is. LangGraph goes on counting through a retry."""
    last = caller.ns.rpartition("|")[2]
    number, attempt = int(last) if last.isdigit() else 0, caller.attempt
    highest = caller.kept(ordinal, dict[int, int])
    highest[attempt] = max(number, highest.get(attempt, 0))
    return number - max((n + 1 for at, n in list(highest.items()) if at < attempt), default=0)


def origin(root: Loop, saver: Saver, thread_id: str) -> Flow[str]:
    """The id of the checkpoint of which the run's is an edited or forked copy, or else its own."""
    own = root.checkpoint_id
    parent = root.parent_id if root.source in COPIES else None
    while parent:
        own, parent = parent, None
        saved = yield from saver.call("get_tuple", address(thread_id, "", own))
        is_copy = saved and saved.checkpoint["id"] == own and saved.metadata.get("source") in COPIES
        if is_copy and saved.parent_config:
            parent = saved.parent_config["configurable"]["checkpoint_id"]
    return own

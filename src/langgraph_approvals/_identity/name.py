"""A call's *name*: a hash that a plain replay of the call arrives at again.

Say that a model's message `m2` calls `refund(7)` with the tool call id `c1`. The name is a hash of

    the thread                   "t1"
    the task's place             the node "tools", and the same for each graph around it
    an anchor                    the message `m2`
    the enclosing effect         none, unless another gated tool's body makes the call
    the call                     "c1", "refund", {"order": 7}

A call that code makes has no message. Its anchor is the checkpoint at which its step began, and its
name ends in `:1`, `:2` and so on, since a node may make equal calls.

The name under which a call was first seen is its *first name*, and the call's id is a hash of that.
A later arrival may have another name, as when the model is asked again and gives new ids.

This recipe is stored in every thread since release 0.1.0, and must not change.
"""

from .._flow import Flow
from .._langgraph.call_name import places
from .._langgraph.copies import origin
from .._langgraph.task import Task
from .._model.json_types import Json, JsonObject
from .._model.values import digest


def name_call(
    task: Task, tool_call_id: str | None, args: JsonObject, *, follows_forks: bool
) -> Flow[str]:
    """Name the call, and let the task know of it.

    Args:
        follows_forks: If false, a fork or `update_state` gives the call another name.
    """
    matches = task.find_in_message(tool_call_id, args)
    anchor = _message_anchor(task) if matches else None
    where: list[Json]
    if follows_forks:
        where = places(task.context, with_steps=anchor is None)
        if anchor is None:
            anchor = yield from origin(task.root, task.run.saver, task.thread_id)
    else:
        where = [task.ns]  # it holds the task's id, which a fork changes
    name = digest(task.thread_id, where, anchor, task.enclosing_call, tool_call_id, task.tool, args)
    if matches != 1:
        name += f":{task.count_occurrence(name)}"
    task.note_name(name)
    return name


def _message_anchor(task: Task) -> Json:
    turn = task.turn
    assert turn
    if not turn.message.id:
        return None
    # A cached model repeats its ids, also after the earlier messages have been dropped.
    return [turn.message.id, turn.repeats, turn.opening_id]

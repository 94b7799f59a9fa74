"""A thread's grant in a deep agent."""

import json

from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from support.harness import Thread

from langgraph_approvals import Approve, Grant, pending
from langgraph_approvals.middleware import ApprovalMiddleware
from langgraph_approvals.testing import ScriptedModel, tool_call


def reply(messages):
    return json.loads(messages[-1].text) if isinstance(messages[-1], HumanMessage) else "done"


def write(path):
    return tool_call("write_file", file_path=path, content="text")


def task(call):
    return tool_call("task", subagent_type="general-purpose", description=json.dumps([call]))


def test_a_grant_from_one_sub_agent_covers_the_folder_for_all(tmp_path):
    gate = ApprovalMiddleware({"write_file": {"grants": True}})
    agent = create_deep_agent(
        ScriptedModel(reply),
        checkpointer=InMemorySaver(),
        backend=FilesystemBackend(tmp_path, virtual_mode=True),
        middleware=[gate],
        subagents=[{**GENERAL_PURPOSE_SUBAGENT, "middleware": [gate]}],
    )
    thread = Thread(agent)
    calls = [task(write("/work/a")), task(write("/work/b")), write("/work/c"), write("/work2/d")]
    asked = pending(thread.invoke({"messages": [HumanMessage(json.dumps(calls))]}))
    first = next(each for each in asked if each.args["file_path"] == "/work/a")
    grant = Grant(where={"file_path": {"under": "/work"}})
    [left] = pending(thread.resume({first.id: Approve(remember=grant)}))
    assert left.args["file_path"] == "/work2/d"
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["a", "b", "c"]

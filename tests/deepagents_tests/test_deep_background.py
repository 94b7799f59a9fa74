"""Background calls of a deep agent and of its sub-agents."""

import asyncio

import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from deepagents.backends.utils import create_file_data
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from support.background import Chat, chat_model, notices
from support.harness import asking, call
from test_deepagents import WRITER, reply, say, task, write

from langgraph_approvals import requires_approval
from langgraph_approvals.inbox import Inbox
from langgraph_approvals.middleware import ApprovalMiddleware
from langgraph_approvals.testing import ScriptedModel


@pytest.mark.parametrize("by", [None, "writer"])
def test_a_file_is_written_after_the_turn_that_asked_has_ended(tmp_path, by):
    def deep_agent():
        model = ScriptedModel(lambda m: AIMessage("news") if notices(m[-1:]) else reply(m))
        approvals = ApprovalMiddleware({"write_*": {"background": True}})
        return create_deep_agent(
            model,
            backend=FilesystemBackend(root_dir=tmp_path, virtual_mode=True),
            checkpointer=saver,
            **approvals.for_deep_agent(subagents=[WRITER]),
        )

    saver = InMemorySaver()
    with Inbox(f"sqlite:///{tmp_path}/approvals.db") as inbox:
        chat = Chat(inbox, deep_agent())
        result = say(chat, task(by, write("a")) if by else write("a"))
        assert "sent for review" in result["messages"][-1].text
        assert not (tmp_path / "a").exists()
        worker = Chat(inbox, deep_agent(), thread_id=chat.id)
        worker.decide()
        assert (tmp_path / "a").read_text() == "text"
        assert worker.told() == ["succeeded"] and worker.replies == ["news"]


@pytest.fixture
def inbox(tmp_path):
    with Inbox(f"sqlite:///{tmp_path}/approvals.db") as made:
        yield made


def test_a_file_that_would_live_in_the_state_is_not_reported_as_written(inbox):
    approvals = ApprovalMiddleware({"write_*": {"background": True}})
    agent = create_deep_agent(
        chat_model(), checkpointer=InMemorySaver(), **approvals.for_deep_agent()
    )
    chat = Chat(inbox, agent)
    chat.ask({"id": "1", "name": "write_file", "args": {"file_path": "/a", "content": "text"}})
    chat.decide()
    assert chat.told() == ["failed"] and "state (files)" in chat.notices()[0].text


@pytest.mark.parametrize("is_async", [False, True])
def test_a_long_result_is_in_the_file_that_the_notice_names(inbox, is_async):
    @requires_approval(background=True)
    def export(order_id: str) -> str:
        """Export an order."""
        return "a line of text\n" * 10_000

    chat = Chat(inbox, create_deep_agent(chat_model(), [export], checkpointer=InMemorySaver()))
    given = {**asking(call("A", name="export")), "files": {"/old": create_file_data("old")}}
    asyncio.run(chat.graph.ainvoke(given, chat.config)) if is_async else chat.invoke(given)
    chat.decide()
    files = chat.state().values["files"]
    [path] = files.keys() - {"/old"}
    assert path in chat.notices()[0].text and "/old" in files
    assert str(files[path]).count("a line of text") == 10_000

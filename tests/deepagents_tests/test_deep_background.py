"""Background calls of a deep agent and of its sub-agents."""

import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from support.background import Chat, notices
from test_deepagents import WRITER, reply, say, task, write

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

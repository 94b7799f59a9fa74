"""A thread whose process died in an effect, with the call's note, as stored since 0.3.0."""

import os
from contextlib import contextmanager

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from langgraph_approvals import run_once

CONFIG = {"configurable": {"thread_id": "cut off"}}


def booking(effect):
    return tool("book", description="Book a room.")(lambda room: effect(room))


@contextmanager
def opened(folder, book):
    builder = StateGraph(MessagesState).add_node(ToolNode([book])).add_edge(START, "tools")
    with SqliteSaver.from_conn_string(str(folder / "checkpoints.db")) as saver:
        yield builder.compile(checkpointer=saver)


def write(folder):
    """This ends the process."""
    folder.mkdir()
    message = AIMessage("", tool_calls=[{"name": "book", "args": {"room": "7"}, "id": "c1"}])
    with opened(folder, run_once(booking(lambda room: os._exit(0)))) as graph:
        graph.invoke({"messages": [message]}, CONFIG, durability="sync")

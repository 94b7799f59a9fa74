"""For tests that run one thread on the graphs before and after a deploy."""

import pytest
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph

from .harness import Thread

GONE = "has lost its gate"


@pytest.fixture
def ran():
    return []


@pytest.fixture
def plain(ran):
    def plain(name="refund"):
        return tool(name, description="A tool.")(lambda order_id: ran.append(order_id) or "done")

    return plain


def one_node(node, backend, on=None, name="tools"):
    builder = StateGraph(MessagesState).add_node(name, node).add_edge(START, name)
    thread_id = on and on.config["configurable"]["thread_id"]
    return Thread(builder.compile(checkpointer=backend.saver), backend, thread_id=thread_id)

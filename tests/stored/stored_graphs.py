"""The graphs whose paused threads are stored beside this file. Add to them, and change none.

`python tests/stored/stored_graphs.py VERSION` writes a new folder of stores with the code as it is.
"""

import sqlite3
import sys
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import stored_emptied
import stored_plans
import stored_shops
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from langgraph_approvals import Policy, pending, request_approval, requires_approval
from langgraph_approvals.inbox import Inbox
from langgraph_approvals.testing import ScriptedModel, tool_call

AUDIT_KEY = "a key for the stored test inbox only"


def config(thread_id):
    return {"configurable": {"thread_id": thread_id}}


def graphs(saver, effects, may_pause=False):
    """Since 0.3.0, a body may begin to pause only if it is `idempotent`."""

    @requires_approval(redact=["card"], details=lambda: {"paid": 80}, pin=["paid"])
    def refund(order_id: str, card: str = "4111", amount: int = 10) -> str:
        """Refund an order."""
        effects.append((order_id, card, amount))
        return f"refunded {order_id}"

    @requires_approval(policy=Policy(roles=["finance"], quorum=2), key="wire:{order_id}")
    def wire(order_id: str) -> str:
        """Wire money."""
        effects.append(order_id)
        return f"wired {order_id}"

    @requires_approval(idempotent=may_pause)
    def survey(order_id: str) -> str:
        """Ask two things."""
        return f"{interrupt('one')} {interrupt('two')}"

    def reply(messages):
        if not isinstance(messages[-1], HumanMessage):
            return "done"
        name, *orders = messages[-1].content.split()
        return [tool_call(name, order_id=order) for order in orders]

    def by_code(state):
        request_approval("batch", {"size": 2})
        return {"messages": [("ai", refund.invoke({"order_id": order})) for order in "AB"]}

    def one_node(node):
        builder = StateGraph(MessagesState).add_node("node", node).add_edge(START, "node")
        return builder.compile(checkpointer=saver)

    tools, model = [refund, wire, survey], ScriptedModel(reply)
    builder = StateGraph(MessagesState).add_node("tools", ToolNode(tools))
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_edge(START, "model").add_edge("tools", "model")
    builder.add_conditional_edges("model", tools_condition)
    return {
        "toolnode": builder.compile(checkpointer=saver),
        "agent": create_agent(model, tools, checkpointer=saver),
        "subgraph": one_node(builder.compile()),
        "code": one_node(by_code),
    }


@contextmanager
def opened(folder, effects, may_pause=False):
    """The graphs, the inbox, and the graph that is attached to it."""
    inbox = Inbox(f"sqlite:///{folder}/inbox.db", audit_key=AUDIT_KEY)
    with SqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver, closing(inbox):
        made = graphs(saver, effects, may_pause)
        yield made, inbox, inbox.attach(made["toolnode"], name="shop")


def ask(graph, thread_id, text):
    return pending(graph.invoke({"messages": [("user", text)]}, config(thread_id)))


def write(folder):
    folder.mkdir()  # a release's stores are never written again
    with opened(folder, [], may_pause=True) as (made, inbox, attached):
        for name in ("toolnode", "agent", "subgraph"):
            first, _ = ask(made[name], name, "refund A B")
            made[name].invoke(Command(resume={first.id: "approve"}), config(name))
        ask(made["code"], "code", "go")
        ask(made["toolnode"], "inside", "survey A")
        for answer in ("approve", "approve"):
            made["code"].invoke(Command(resume=answer), config("code"))
        for answer in ("approve", "first"):
            made["toolnode"].invoke(Command(resume=answer), config("inside"))

        [old] = ask(attached, "pruned", "wire P")
        for name in ("ana", "ben"):
            inbox.decide(old.id, "approve", by=name, roles=["finance"])
        inbox.resume_ready()
        inbox.prune(older_than=timedelta(microseconds=1))
        [done] = ask(attached, "finished", "refund F")
        inbox.decide(done.id, {"type": "reject", "message": "too late"}, by="ana")
        inbox.resume_ready()
        [voted] = ask(attached, "voted", "wire V")
        inbox.decide(voted.id, "approve", by="ana", roles=["finance"])
        [decided] = ask(attached, "decided", "refund D")
        action = {"name": "refund", "args": {"order_id": "D", "amount": 3}}
        inbox.decide(decided.id, {"type": "edit", "edited_action": action}, by="ben")
    stored_shops.write(folder / "shops")
    stored_plans.write(folder / "plans")
    stored_emptied.write(folder / "emptied")
    for path in folder.rglob("*.db"):
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA journal_mode=DELETE")
            database.execute("VACUUM")


if __name__ == "__main__":
    write(Path(__file__).parent / sys.argv[1])

"""Grants, background requests and tenants, as stored since 0.2.0. Add to them, and change none."""

from contextlib import closing, contextmanager
from types import SimpleNamespace

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from langgraph_approvals import Approve, Grant, pending, requires_approval
from langgraph_approvals.inbox import Callback, Inbox
from langgraph_approvals.testing import ScriptedModel, tool_call

OLD_KEY, NEW_KEY = "the stored shops' first audit key", "the stored shops' second audit key"


def config(thread_id):
    return {"configurable": {"thread_id": thread_id, "shop": thread_id.split(":")[0]}}


def is_notice(message):
    return message.response_metadata.get("approval", {}).get("notice", False)


def agent(saver, effects):
    @requires_approval(grants=True)
    def refund(order_id: str, amount: float) -> str:
        """Refund an order."""
        effects.append(("refund", order_id, amount))
        return f"refunded {order_id}"

    @requires_approval(background=True, redact=["card"], key="credit:{order_id}")
    def credit(order_id: str, amount: float, card: str = "4111") -> str:
        """Credit a card."""
        effects.append(("credit", order_id, amount, card))
        return f"credited {order_id}"

    def reply(messages):
        if not isinstance(messages[-1], HumanMessage) or is_notice(messages[-1]):
            return "done"
        name, order, amount = messages[-1].content.split()
        return tool_call(name, order_id=order, amount=float(amount))

    return create_agent(ScriptedModel(reply), [refund, credit], checkpointer=saver)


@contextmanager
def opened(folder, audit_key=(NEW_KEY, OLD_KEY)):
    effects, heard = [], []
    receiver = Callback(heard.append, name="pager", events=["requested"], tenants=["*"])
    inbox = Inbox(f"sqlite:///{folder}/inbox.db", audit_key=list(audit_key), notify=[receiver])
    with SqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver, closing(inbox):
        alone = agent(saver, effects)
        graph = inbox.attach(alone, name="shops", tenant=lambda run: run["configurable"]["shop"])
        yield SimpleNamespace(alone=alone, graph=graph, inbox=inbox, effects=effects, heard=heard)


def say(graph, thread_id, text):
    return pending(graph.invoke({"messages": [("user", text)]}, config(thread_id)))


def write(folder):
    folder.mkdir()
    with opened(folder, [OLD_KEY]) as shops:
        [first] = say(shops.alone, "alone", "refund A 5")
        answer = Approve(by="ana", remember=Grant(max_total={"amount": 0.3}))
        shops.alone.invoke(Command(resume={first.id: answer}), config("alone"))
        say(shops.alone, "alone", "refund B 0.1")

        small = Grant(where={"amount": {"max": 50}}, max_calls=2)
        shops.inbox.grant("refund", small, by="ana", tenant="acme")
        revoked = shops.inbox.grant("refund", Grant(), by="ben", tenant="zeta")
        shops.inbox.revoke_grant(revoked.id, by="ben")
        say(shops.graph, "acme:granted", "refund G 20")
        token = shops.inbox.add_reviewer("ana", tenants=["acme"])
        (folder / "token.txt").write_text(token + "\n", encoding="utf-8")

    with opened(folder) as shops:
        inbox = shops.inbox
        # This effect runs, and its notice waits behind the refund on which the thread then pauses.
        say(shops.graph, "zeta:untold", "credit U 1")
        [untold] = inbox.pending()
        say(shops.graph, "zeta:untold", "refund V 2")
        inbox.decide(untold.id, "approve", by="ben")
        inbox.resume_ready()

        say(shops.graph, "acme:decided", "credit D 3")
        [decided] = inbox.pending(tenant="acme")
        inbox.decide(decided.id, "approve", by="ana")
        say(shops.graph, "acme:waiting", "credit W 4")
        inbox.pause("refund", tenant="stopped", by="olga")

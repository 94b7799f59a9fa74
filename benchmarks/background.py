"""What waiting background requests cost a turn. Run `python benchmarks/background.py`.

Two threads have equal histories of 100 calls. In one they all wait, and in the other they have been
withdrawn and told. Turns alternate between the two, and each is taken back afterwards.
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack

from gate import Postgres, table
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from langgraph_approvals.inbox import Inbox
from langgraph_approvals.middleware import ApprovalMiddleware
from langgraph_approvals.testing import ScriptedModel

LIMIT = 1.2


def refund(order_id: str) -> str:
    """Refund an order."""
    return "refunded"


def reply(messages):
    last = messages[-1]
    orders = last.text.split()[1:] if last.type == "human" and last.text[:6] == "refund" else []
    calls = [{"name": "refund", "args": {"order_id": each}, "id": each} for each in orders]
    return AIMessage("" if calls else "Noted.", tool_calls=calls)


def measure(inbox, saver, waiting, rounds):
    gate = ApprovalMiddleware({"refund": {"background": True}})
    agent = create_agent(ScriptedModel(reply), [refund], middleware=[gate], checkpointer=saver)
    agent = inbox.attach(agent, name="returns")

    def say(thread, text):
        return agent.invoke({"messages": [HumanMessage(text)]}, config(thread))["messages"]

    def trim(thread, size):
        extra = agent.get_state(config(thread)).values["messages"][size:]
        if extra:
            agent.update_state(config(thread), {"messages": [RemoveMessage(m.id) for m in extra]})

    def withdraw(thread, but=()):
        for request in inbox.pending(thread_id=thread, limit=waiting + 1):
            if request.id not in but:
                inbox.withdraw(request.id, by="benchmark")
        inbox.resume_ready()

    orders = " ".join(f"order-{number}" for number in range(waiting))
    size = len(say("none", f"refund {orders}"))
    say("waiting", f"refund {orders}")
    withdraw("none")
    trim("none", size)
    kept = {each.id for each in inbox.pending(limit=waiting + 1)}
    assert len(kept) == waiting
    for turn, text in (("talks", "Any news?"), ("makes a background call", "refund new-{}")):
        taken = {"none": [], "waiting": []}
        for number in range(rounds):
            for thread in sorted(taken, reverse=bool(number % 2)):
                began = time.perf_counter()
                say(thread, text.format(number))
                taken[thread].append(time.perf_counter() - began)
                if "{}" in text:
                    withdraw(thread, but=kept)
                trim(thread, size)
        yield turn, *(statistics.median(each) for each in taken.values())


def config(thread):
    return {"configurable": {"thread_id": thread}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--waiting", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--database", choices=["sqlite", "postgres"], action="append")
    args, rows, worst = parser.parse_args(), [], 0
    for database in args.database or ["sqlite", "postgres"]:
        with ExitStack() as stack:
            if database == "postgres":
                url = stack.enter_context(Postgres()).create_database()
                saver = stack.enter_context(PostgresSaver.from_conn_string(url))
            else:
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                url = f"sqlite:///{folder}/inbox.db"
                saver = stack.enter_context(SqliteSaver.from_conn_string(f"{folder}/saver.db"))
            saver.setup()
            inbox = stack.enter_context(Inbox(url))
            for turn, none, waiting in measure(inbox, saver, args.waiting, args.rounds):
                worst = max(worst, waiting / none)
                times = (f"{1000 * each:.1f} ms" for each in (none, waiting))
                rows.append([database, turn, *times, f"{waiting / none:.2f}"])
    table(["database", "a turn that", "none waiting", f"{args.waiting} waiting", "ratio"], *rows)
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())

# /// script
# requires-python = ">=3.11"
# dependencies = ["langgraph-approvals", "langgraph-checkpoint-sqlite"]
# [tool.uv.sources]
# langgraph-approvals = { path = "..", editable = true }
# ///
"""A graph with no model. Run it once to ask about a payment, and again to decide."""

import argparse
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from langgraph_approvals import pending, request_approval


class Payment(TypedDict):
    amount: int
    approved: bool


def ask(state: Payment):
    # This node runs again from its first line on resume, so the payment is in the next one.
    amount = state["amount"]
    decision = request_approval("payment", {"amount": amount}, description=f"Pay {amount}?")
    return {"approved": bool(decision)}


def pay(state: Payment):
    # A plain node can run twice after a crash. To rule that out, call a gated tool from it.
    print(f"Paid {state['amount']}." if state["approved"] else "Rejected: nothing was paid.")


builder = StateGraph(Payment).add_sequence([ask, pay]).add_edge(START, "ask")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decision", choices=["approve", "reject"])
    parser.add_argument("--db", default="payments.db", help="where the payment waits")
    args = parser.parse_args()
    config = {"configurable": {"thread_id": "payment-1"}}

    with SqliteSaver.from_conn_string(args.db) as checkpointer:
        graph = builder.compile(checkpointer=checkpointer)
        waiting = pending(graph.get_state(config))
        if args.decision is None:
            [request] = waiting or pending(graph.invoke({"amount": 500}, config))
            print(request.description, "Run this again with --decision approve or reject.")
        elif waiting:
            graph.invoke(Command(resume=args.decision == "approve"), config)
        else:
            parser.exit(1, "No payment is waiting. Run this without --decision first.\n")


if __name__ == "__main__":
    main()

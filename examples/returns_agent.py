# /// script
# requires-python = ">=3.11"
# dependencies = ["langgraph-approvals[terminal]", "langchain[anthropic]", "python-dotenv"]
# [tool.uv.sources]
# langgraph-approvals = { path = "..", editable = true }
# ///
"""A shop's support agent, which creates a return only after a person approves it."""

import argparse
import os
import sys
from itertools import cycle

from dotenv import find_dotenv, load_dotenv
from langchain.chat_models import init_chat_model
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from stand_in import stand_in

from langgraph_approvals import Refused, pending, requires_approval, terminal, visible

# The shop

ORDERS = {
    "A100": {"item": "Audífonos", "status": "shipped"},
    "A101": {"item": "Teclado", "status": "delivered", "days_since_delivery": 5},
    "A102": {"item": "Monitor", "status": "delivered", "days_since_delivery": 45},
}
RETURNS = []


@tool
def get_order(order_id: str) -> dict:
    """Look up an order's item and status."""
    return ORDERS.get(order_id, {"status": "not found"})


def returnable(order_id: str) -> None:
    """The rule is code, not prompt: it runs before anyone is asked, and again before the effect."""
    order = ORDERS.get(order_id)
    if order is None:
        raise Refused(f"order {order_id} was not found")
    if order["status"] != "delivered":
        raise Refused(f"order {order_id} has not been delivered yet")
    if order["days_since_delivery"] > 30:
        raise Refused(f"order {order_id} was delivered more than 30 days ago")


@requires_approval(
    validate=returnable,
    description="Create a return for order {order_id}",
    details=lambda order_id: ORDERS[order_id],
    preview=lambda order_id, reason: f"Return slip\n{ORDERS[order_id]['item']}: {reason}",
    conversation=6,
)
def create_return(order_id: str, reason: str) -> dict:
    """Create a return for an order, with the reason in the customer's own words."""
    RETURNS.append({"order_id": order_id, "reason": reason})  # Only after approval, and once.
    return {"order_id": order_id, "return": "created"}


# The agent

PROMPT = (
    "You are a shop's support agent. Answer briefly, in the customer's language. "
    "Take every fact from the tools, and never say that a return exists unless a tool made it."
)


def build_graph(model):
    tools = [get_order, create_return]
    model = model.bind_tools(tools)

    def agent(state: MessagesState):
        return {"messages": [model.invoke([("system", PROMPT), *state["messages"]])]}

    builder = StateGraph(MessagesState)
    builder.add_node("agent", agent)
    builder.add_node("tools", ToolNode(tools))
    builder.add_edge(START, "agent")
    builder.add_conditional_edges("agent", tools_condition)
    builder.add_edge("tools", "agent")
    return builder.compile(checkpointer=InMemorySaver())


def chat(graph, message, answers):
    say("Customer", message)
    config = {"configurable": {"thread_id": "customer-1"}}
    # Like graph.invoke, but at each pause it asks you, and resumes with your decision.
    state = terminal.run(graph, {"messages": [("user", message)]}, config, answers=answers)
    if pending(state):
        print("Answer in a terminal, or pass --decision approve or reject.")
    else:
        say("Agent", state["messages"][-1].text)


# The command line


def say(speaker, text):
    print(f"{speaker}:", "\n  ".join(visible(line) for line in text.split("\n")))


def choose_model(name, otherwise=stand_in):
    load_dotenv(find_dotenv(usecwd=True))
    if name or os.environ.get("ANTHROPIC_API_KEY"):
        return init_chat_model(name or "anthropic:claude-haiku-5-5")
    print("No ANTHROPIC_API_KEY is set, so a scripted stand-in plays the model.")
    return otherwise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--order", help="the order to return (default: A101)")
    parser.add_argument("--message", help="what the customer writes")
    parser.add_argument("--decision", choices=["approve", "reject"], help="decide without a prompt")
    parser.add_argument("--model", metavar="PROVIDER:NAME", help="another chat model")
    args = parser.parse_args()
    message = args.message or f"Quiero devolver el pedido {args.order or 'A101'}, no funciona"
    if args.message and args.order:
        message = f"{args.order}: {message}"
    try:
        model = choose_model(args.model)
    except (ImportError, ValueError) as error:
        parser.error(str(error))
    keyboard = None if sys.stdin.isatty() else []  # Piped text decides nothing.
    scripted = {"approve": cycle(["approve"]), "reject": cycle(["reject", ""])}
    chat(build_graph(model), message, scripted.get(args.decision, keyboard))
    print(RETURNS)


if __name__ == "__main__":
    main()

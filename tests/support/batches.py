"""Graphs in batched mode, with a gated and an ungated tool that note their effects in one list."""

from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Send

from langgraph_approvals import ApprovalToolNode

from .harness import Shop, build, call, obedient_model

YES, NO = {"type": "approve"}, {"type": "reject"}


def listing(*decisions):
    return {"decisions": list(decisions)}


def mail(order_id):
    return call(order_id, name="mail")


def question(thread):
    """The one interrupt at which a thread waits."""
    [only] = [i for task in thread.state().tasks if task.result is None for i in task.interrupts]
    return only


class Office(Shop):
    def tools(self, **options):
        @tool
        def mail(order_id: str) -> str:
            """Tell the customer."""
            self.effects.append(f"mail {order_id}")
            return f"sent {order_id}"

        return [self.tool(**options), mail]


def batched(host, tools, saver, *, model=None, retry=None, handle_errors=False, **options):
    """`sends` is a hand-built graph that makes a task of each call."""
    if host == "agent":
        from langgraph_approvals.middleware import ApprovalMiddleware

        gate = ApprovalMiddleware({}, interrupt_mode="batched")
        return build(
            host, tools, saver, model=model, handle_errors=handle_errors, middleware=[gate]
        )

    def send_each(state):
        return [Send("tools", [each]) for each in state["messages"][-1].tool_calls] or END

    model = model or obedient_model()
    if handle_errors:
        options["handle_tool_errors"] = True
    node = ApprovalToolNode(tools, interrupt_mode="batched", **options)
    builder = StateGraph(MessagesState)
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", node, retry_policy=retry)
    builder.add_edge(START, "model").add_edge("tools", "model")
    builder.add_conditional_edges("model", send_each if host == "sends" else tools_condition)
    return builder.compile(checkpointer=saver)

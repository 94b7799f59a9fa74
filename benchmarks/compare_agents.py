"""One refund tool, put behind approval in each of the ways that `compare.py` compares."""

import asyncio
import random
import time
from typing import Literal, NotRequired

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, RetryPolicy, interrupt
from pydantic import BaseModel, ValidationError, field_validator
from typing_extensions import TypedDict

from langgraph_approvals import Refused, requires_approval
from langgraph_approvals.testing import ScriptedModel


class Order(BaseModel):
    """Refund an order."""

    order_id: str

    @field_validator("order_id")
    @classmethod
    def well_formed(cls, value):
        if not value.isalnum():
            raise ValueError("an order id has only letters and digits")
        return value


class Shop:
    """The business: its rule, its choice of what to review, and its effect."""

    def __init__(self, seed):
        self.effects = []
        self.ineligible = {"X"}
        self.trusted = set()
        self.after_effect = lambda: None
        self._random = random.Random(seed)

    def eligible(self, order_id):
        time.sleep(self._random.uniform(0, 0.004))  # as a look-up in a database would
        return order_id not in self.ineligible

    def needs_review(self, order_id):
        return order_id not in self.trusted

    def refund(self, order_id):
        self.effects.append(order_id)
        self.after_effect()
        return "refunded"


class Answer(TypedDict):
    type: Literal["approve", "edit", "reject"]
    edited_action: NotRequired[dict]


def hand_written(shop):
    @tool(args_schema=Order)
    def refund(order_id):
        if not shop.eligible(order_id):
            return "not eligible"
        if shop.needs_review(order_id):
            answer = interrupt({"args": {"order_id": order_id}}, response_schema=Answer)
            if answer["type"] == "reject":
                return "rejected"
            if answer["type"] == "edit":
                order_id = Order(**answer["edited_action"]["args"]).order_id
                if not shop.eligible(order_id):
                    return "not eligible"
        return shop.refund(order_id)

    return refund, []


def middleware(shop):
    @tool(args_schema=Order)
    def refund(order_id):
        return shop.refund(order_id) if shop.eligible(order_id) else "not eligible"

    def when(request):
        """Skip the review of a call that the tool will refuse anyway."""
        try:
            order_id = Order(**request.tool_call["args"]).order_id
        except ValidationError:
            return False
        return shop.eligible(order_id) and shop.needs_review(order_id)

    review = {"allowed_decisions": ["approve", "edit", "reject"], "when": when}
    return refund, [HumanInTheLoopMiddleware({"refund": review}, interrupt_mode="per_call")]


def library(shop):
    def validate(order_id):
        if not shop.eligible(order_id):
            raise Refused("not eligible")

    @requires_approval(validate=validate, when=shop.needs_review)
    @tool(args_schema=Order)
    def refund(order_id):
        return shop.refund(order_id)

    return refund, []


WAYS = {way.__name__: way for way in (hand_written, middleware, library)}


def reply(messages):
    """The model: one call for each word of the user's message."""
    if not isinstance(messages[-1], HumanMessage):
        return "done"
    calls = [
        {"id": f"call-{order_id}", "name": "refund", "args": {"order_id": order_id}}
        for order_id in messages[-1].content.split()
    ]
    return AIMessage("", tool_calls=calls)


class Trial:
    """One thread of one agent, and a reviewer who knows only what the pauses showed."""

    def __init__(self, way, host, seed):
        self.way, self.host = way, host
        self.shop = Shop(seed)
        self.graph = self.build(InMemorySaver())
        self.config = {"configurable": {"thread_id": "1"}}
        self.is_async = False
        self.state = {}

    def build(self, saver, *, retry=False):
        refund, layers = WAYS[self.way](self.shop)
        model = ScriptedModel(reply)
        if self.host == "create_agent":
            layers += [ToolRetryMiddleware(max_retries=2, initial_delay=0)] if retry else []
            return create_agent(model, [refund], middleware=layers, checkpointer=saver)
        policy = RetryPolicy(initial_interval=0.001, jitter=False, retry_on=TimeoutError)
        builder = StateGraph(MessagesState)
        builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        builder.add_node("tools", ToolNode([refund]), retry_policy=policy if retry else None)
        builder.add_edge(START, "model").add_edge("tools", "model")
        builder.add_conditional_edges("model", tools_condition)
        return builder.compile(checkpointer=saver)

    def invoke(self, input, config=None):
        if self.is_async:
            self.state = asyncio.run(self.graph.ainvoke(input, config or self.config))
        else:
            self.state = self.graph.invoke(input, config or self.config)
        return self.shown

    @property
    def shown(self):
        """The interrupt id of each order that the last run asked about."""
        pauses = self.state.get("__interrupt__", ())
        return {pause.value["args"]["order_id"]: pause.id for pause in pauses}

    def ask(self, orders):
        return self.invoke({"messages": [HumanMessage(orders)]})

    def resume(self, answer, config=None):
        return self.invoke(Command(resume=answer), config)

    def review(self, **decisions):
        """Give each decision once, by id, as soon as its order is shown."""
        while due := [order for order in self.shown if order in decisions]:
            self.resume({self.shown[order]: decisions.pop(order) for order in due})

    def outcome(self):
        effects = ", ".join(sorted(self.shop.effects))
        waiting = "".join(f"; asks about {order}" for order in sorted(self.shown))
        return (f"ran {effects}" if effects else "nothing ran") + waiting

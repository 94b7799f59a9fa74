"""Every kind of tool. Each maker takes a list for the effects, and gives a tool and arguments."""

import enum
import functools
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any

from langchain_core.callbacks import (
    CallbackManagerForToolRun,
    adispatch_custom_event,
    dispatch_custom_event,
)
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import (
    BaseTool,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
    tool,
)
from langgraph.config import get_stream_writer
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.types import Command
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, PrivateAttr, field_validator, v1
from typing_extensions import TypedDict

KINDS = {}
ASYNC_ONLY = set()
A = {"order_id": "A"}


def kind(make):
    KINDS[make.__name__] = make
    return make


def async_kind(make):
    ASYNC_ONLY.add(make.__name__)
    return kind(make)


def did(effects, *values):
    effects.append(values)
    return f"did {values!r}"


class Order(BaseModel):
    order_id: str = Field(description="The order.")
    amount: int = 10


class Refund(BaseTool):
    name: str = "refund"
    description: str = "Refund an order."


def structured(func=None, **fields):
    return StructuredTool.from_function(func, name="refund", description="Refund.", **fields)


@kind
def function(effects):
    def refund(order_id: str, amount: int = 10) -> dict:
        return {"result": did(effects, order_id, amount)}

    return structured(refund, tags=["money"], metadata={"team": "x"}, extras={"a": 1}), A


@async_kind
def async_function(effects):
    async def refund(order_id: str, amount: int) -> str:
        return did(effects, order_id, amount)

    return structured(coroutine=refund), {"order_id": "A", "amount": "5"}


@kind
def both_bodies(effects):
    async def arefund(order_id, amount):
        return did(effects, "async", order_id, amount)

    def refund(order_id, amount):
        return did(effects, "sync", order_id, amount)

    return structured(refund, coroutine=arefund, args_schema=Order), A


@kind
def method(effects):
    class Shop:
        currency = "EUR"

        def refund(self, order_id: str) -> str:
            """Refund an order."""
            return did(effects, order_id, self.currency)

    return tool(Shop().refund), A


@kind
def no_arguments(effects):
    return structured(lambda: did(effects)), {}


@kind
def no_arguments_but_given_some(effects):
    return structured(lambda: did(effects)), A


@kind
def variadic(effects):
    def refund(order_id: str, *args, **kwargs):
        return did(effects, order_id, args, kwargs)

    return structured(refund), {**A, "kwargs": {"rush": True}, "other": 1}


@kind
def partial_body(effects):
    def refund(currency: str, order_id: str, amount: int, config: RunnableConfig):
        return did(effects, currency, order_id, amount, config["configurable"]["customer"])

    body = functools.update_wrapper(functools.partial(refund, "EUR"), refund)
    return structured(body, args_schema=Order), A


@kind
def runnable(effects):
    class Input(TypedDict):
        order_id: str

    def refund(input: Input) -> str:
        return did(effects, input)

    return RunnableLambda(refund).as_tool(name="refund", description="Refund."), A


@kind
def subclass_with_private_state(effects):
    class Private(Refund):
        args_schema: Any = Order
        _token: str = PrivateAttr("unset")

        def _run(self, order_id, amount, run_manager: CallbackManagerForToolRun | None = None):
            return did(effects, order_id, amount, self._token, run_manager is not None)

    made = Private()
    made._token = "secret"
    return made, A


@kind
def subclass_without_schema(effects):
    class Bare(Refund):
        def _run(self, order_id: str, amount: int, rush: bool = False, run_manager=None):
            return did(effects, order_id, amount, rush)

    return Bare(), {**A, "amount": "5"}


@kind
def subclass_without_schema_with_config(effects):
    class Configured(Refund):
        def _run(self, order_id: str, config: RunnableConfig):
            return did(effects, order_id, config["configurable"]["customer"])

    return Configured(), A


@kind
def subclass_with_kwargs(effects):
    class Open(Refund):
        def _run(self, *args, **kwargs):
            return did(effects, args, kwargs)

    return Open(), {**A, "rush": True}


@kind
def subclass_with_own_parser(effects):
    class Parsing(Refund):
        def _parse_input(self, tool_input, tool_call_id):
            return {"order_id": f"#{tool_input['order_id']}"}

        def _run(self, order_id: str):
            return did(effects, order_id)

    return Parsing(), A


@kind
def subclass_with_own_invoke(effects):
    class Own(Refund):
        args_schema: Any = Order

        def invoke(self, input, config=None, **kwargs):
            did(effects, "invoke")
            return super().invoke({**input, "args": {"order_id": "B"}}, config, **kwargs)

        async def ainvoke(self, input, config=None, **kwargs):
            return self.invoke(input, config, **kwargs)

        def _run(self, order_id, amount):
            return did(effects, order_id, amount)

    return Own(), A


@kind
def subclass_that_never_calls_run(effects):
    class Remote(Refund):
        args_schema: Any = Order

        def invoke(self, input, config=None, **kwargs):
            return ToolMessage(did(effects, input["args"]), tool_call_id=input["id"])

        async def ainvoke(self, input, config=None, **kwargs):
            return self.invoke(input, config)

        def _run(self):
            raise NotImplementedError

    return Remote(), A


@kind
def subclass_whose_arun_calls_run(effects):
    class Delegating(Refund):
        args_schema: Any = Order

        def _run(self, order_id, amount):
            return did(effects, order_id, amount)

        async def _arun(self, **kwargs):
            return self.run(kwargs)

    return Delegating(), A


@async_kind
def async_subclass(effects):
    class Async(Refund):
        args_schema: Any = Order

        def _run(self, **kwargs):
            raise NotImplementedError(f"{self.name} is async")

        async def _arun(self, order_id, amount):
            return did(effects, order_id, amount)

    return Async(), A


@kind
def single_string(effects):
    return Tool("refund", lambda text: did(effects, text), "Refund."), {"__arg1": "A"}


@kind
def single_string_with_schema(effects):
    class Query(BaseModel):
        query: str

    made = Tool("refund", lambda text: did(effects, text), "Refund.", args_schema=Query)
    return made, {"query": "A"}


@kind
def json_schema(effects):
    fields = {"order_id": {"type": "string"}, "lines": {"items": {"$ref": "#/$defs/line"}}}
    line = {"type": "object", "properties": {"sku": {"type": "string"}}}
    schema = {"type": "object", "properties": fields, "$defs": {"line": line}}
    made = structured(lambda **args: did(effects, args), args_schema=schema)
    return made, {**A, "lines": [{"sku": "x"}], "other": 1}


@kind
def injected_state(effects):
    def refund(
        order_id: str,
        state: Annotated[dict, InjectedState],
        messages: Annotated[list, InjectedState("messages")],
    ):
        return did(effects, order_id, len(state["messages"]), messages[0].content)

    return structured(refund), {**A, "messages": ["from the model"]}


@kind
def injected_store(effects):
    def refund(order_id: str, store: Annotated[Any, InjectedStore]):
        store.put(("refunds",), order_id, {"done": True})
        return did(effects, store.get(("refunds",), order_id).value)

    return structured(refund), A


@kind
def injected_call_id(effects):
    def refund(order_id: str, call_id: Annotated[str, InjectedToolCallId]):
        return did(effects, order_id, call_id)

    return structured(refund), A


@kind
def tool_runtime(effects):
    def refund(order_id: str, runtime: ToolRuntime):
        runtime.stream_writer({"step": 1})
        customer = runtime.config["configurable"]["customer"]
        return did(effects, runtime.tool_call_id, len(runtime.state["messages"]), customer)

    return structured(refund), A


@kind
def tool_runtime_beside_a_schema(effects):
    def refund(order_id: str, amount: int, rt: ToolRuntime):
        return did(effects, order_id, amount, rt.tool_call_id, rt.store is not None)

    return structured(refund, args_schema=Order), A


@kind
def runnable_config(effects):
    def refund(order_id: str, settings: RunnableConfig, callbacks=None):
        return did(effects, settings["configurable"]["customer"], callbacks is not None)

    return structured(refund, args_schema={"type": "object", "properties": {}}), A


@kind
def command(effects):
    def refund(order_id: str, tool_call_id: Annotated[str, InjectedToolCallId]):
        answer = ToolMessage(did(effects, order_id), tool_call_id=tool_call_id, artifact=[1])
        return Command(update={"messages": [answer, AIMessage("noted")]})

    return structured(refund), A


@kind
def content_and_artifact(effects):
    def refund(order_id: str):
        return [{"type": "text", "text": did(effects, order_id)}], {"receipt": b"\x00pdf"}

    return structured(refund, response_format="content_and_artifact"), A


@kind
def return_direct(effects):
    return structured(lambda order_id: did(effects, order_id), return_direct=True), A


@kind
def handle_tool_error(effects):
    def refund(order_id: str):
        raise ToolException(did(effects, order_id))

    return structured(refund, handle_tool_error=lambda error: f"Sorry: {error}"), A


@kind
def custom_events(effects):
    def refund(order_id: str):
        get_stream_writer()({"progress": 50})
        dispatch_custom_event("refunding", order_id)
        return did(effects, order_id)

    async def arefund(order_id: str):
        get_stream_writer()({"progress": 50})
        await adispatch_custom_event("refunding", order_id)
        return did(effects, order_id)

    return structured(refund, coroutine=arefund), A


class Reason(enum.Enum):
    BROKEN = "broken"


class Line(BaseModel):
    price: Decimal
    quantity: int = 1


@dataclass
class Address:
    city: str
    country: str = "NL"


@kind
def rich_arguments(effects):
    def refund(
        lines: list[Line],
        to: Address,
        day: date,
        at: datetime,
        total: Decimal,
        reason: Reason,
        codes: set[int],
        pair: tuple[int, str],
    ):
        return did(effects, lines, to, day, at, total, reason, codes, pair)

    return structured(refund), {
        "lines": [{"price": "1.10"}],
        "to": {"city": "Delft"},
        "day": "2030-01-02",
        "at": "2030-01-02T03:04:05+01:00",
        "total": 1.1,
        "reason": "broken",
        "codes": [2, 1, 2],
        "pair": [1, "a"],
    }


@kind
def lazy_iterable(effects):
    def refund(ids: Iterable[int]):
        return did(effects, list(ids))

    return structured(refund), {"ids": [1, "2"]}


@kind
def aliases(effects):
    class Aliased(BaseModel):
        model_config = ConfigDict(populate_by_name=True)
        order_id: str = Field(alias="orderId")
        amount: int = Field(10, validation_alias=AliasChoices("sum", "total"))
        note: str = Field("none", alias="Note")

    made = structured(lambda **args: did(effects, args), args_schema=Aliased)
    return made, {"orderId": "A", "total": 3}


@kind
def transforming_validator(effects):
    class Cents(Order):
        @field_validator("amount")
        @classmethod
        def in_cents(cls, amount):
            return amount * 100

    made = structured(lambda **args: did(effects, args), args_schema=Cents)
    return made, {**A, "amount": 3}


@kind
def pydantic_1(effects):
    class Item(v1.BaseModel):
        price: Decimal
        quantity: int = 1

    class Old(v1.BaseModel):
        order_id: str
        item: Item
        amount: int = 10

        @v1.validator("order_id", allow_reuse=True)
        def numbered(cls, order_id):
            return f"#{order_id}"

    made = structured(lambda **args: did(effects, args), args_schema=Old)
    return made, {**A, "item": {"price": "1.10"}}

"""A short test of the gate on the installed LangGraph, in memory, sync and async."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeAlias

from langchain_core.messages import AIMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.pregel import Pregel
from langgraph.types import Command, RetryPolicy, Send, interrupt
from langsmith import tracing_context
from pydantic import ValidationError

from .. import _observing
from .call_name import places
from .context import RunContext

Graph: TypeAlias = Pregel[Any, Any, Any, Any]
_THREAD: RunnableConfig = {"configurable": {"thread_id": "self-test"}}


class SelfTestFailed(Exception):
    """The message names the check, and what it found."""


def run(gated: Callable[[BaseTool], BaseTool]) -> None:
    """Raises SelfTestFailed. Call it in a thread and a context of its own."""
    _observing.muted.set(True)
    with tracing_context(enabled=False), asyncio.Runner() as runner:
        for event_loop in (None, runner):
            for check in _CHECKS:
                try:
                    check(_Trial(gated, event_loop))
                except Exception as error:
                    name = check.__name__.strip("_").replace("_", " ")
                    found = error if isinstance(error, SelfTestFailed) else repr(error)
                    raise SelfTestFailed(f"{name}: {found}") from error


class _Trial:
    """A gated tool, and one thread of a graph."""

    def __init__(
        self, gated: Callable[[BaseTool], BaseTool], event_loop: asyncio.Runner | None
    ) -> None:
        def pay(order: str, role: Annotated[str, InjectedToolArg] = "") -> str:
            """Pay an order."""
            self._effects.append(order + role + (interrupt("How?") if order == "?" else ""))
            if order == "!":
                raise ConnectionError
            return "paid"

        self.pay = gated(tool(pay))
        self.graph: Graph
        self._event_loop = event_loop
        self._effects: list[str] = []
        self._waiting: list[str] = []

    def start(self, node: object, *orders: str, **args: str) -> None:
        """Run a graph of one node on a model's message that pays some orders."""
        self.graph = _one_node(node, InMemorySaver())
        self.ask(*orders, **args)

    def ask(self, *orders: str, **args: str) -> None:
        calls = [ToolCall(name="pay", args={"order": each, **args}, id=each) for each in orders]
        self.send({"messages": [HumanMessage("Pay."), AIMessage("", tool_calls=calls)]})

    def send(self, input: object, config: RunnableConfig = _THREAD) -> None:
        if self._event_loop:
            result = self._event_loop.run(self.graph.ainvoke(input, config))
        else:
            result = self.graph.invoke(input, config)
        self._waiting = [each.id for each in (result or {}).get("__interrupt__", ())]

    def answer(self, *answers: str, config: RunnableConfig = _THREAD) -> None:
        """Answer the first of the interrupts, by their ids."""
        self.send(Command(resume=dict(zip(self._waiting, answers, strict=False))), config)

    def expect(self, *effects: str, waiting: int = 0) -> None:
        _expect(([*effects], waiting), (self._effects, len(self._waiting)))


def _expect(wanted: object, found: object) -> None:
    if found != wanted:
        raise SelfTestFailed(f"expected {wanted}, found {found}")


def _one_node(node: Any, saver: InMemorySaver | None = None, *, sent: bool = False) -> Graph:
    retry = RetryPolicy(initial_interval=0, max_attempts=2, jitter=False, retry_on=ConnectionError)
    builder = StateGraph(MessagesState).add_node("node", node, retry_policy=retry)
    builder.add_conditional_edges(START, lambda state: Send("node", state) if sent else "node")
    return builder.compile(checkpointer=saver)


def _each_call_gets_its_own_answer(trial: _Trial) -> None:
    trial.start(ToolNode([trial.pay], handle_tool_errors=True), "A", "B", "C", role="forged")
    trial.expect(waiting=3)
    with suppress(ValidationError):
        trial.answer("no decision")
    trial.expect(waiting=3)
    trial.answer("approve", "reject")
    trial.expect("A", waiting=1)
    trial.graph.update_state(_THREAD, {"messages": []}, START)
    trial.send(None)
    trial.expect("A", waiting=1)
    trial.answer("approve")
    trial.expect("A", "C")
    trial.ask("A")
    trial.expect("A", "C", waiting=1)


def _an_answer_is_spent_once(trial: _Trial) -> None:
    def pay_twice(state: MessagesState) -> None:
        for _ in range(2):
            trial.pay.invoke({"order": "A"})

    trial.start(pay_twice)
    pause = trial.graph.get_state(_THREAD).config
    trial.send(Command(resume="approve"))
    trial.send(None)
    trial.expect("A", waiting=1)
    trial.answer("approve")
    trial.send(None, pause)
    trial.expect("A", "A")


def _a_retry_repeats_no_effect(trial: _Trial) -> None:
    trial.start(_one_node(ToolNode([trial.pay]), sent=True), "!")
    trial.expect(waiting=1)
    trial.answer("approve")
    trial.expect("!")


def _a_pause_gets_through_a_wrapper(trial: _Trial) -> None:
    def read_result(
        request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> ToolMessage:
        return ToolMessage(handler(request).content, tool_call_id="A")

    trial.start(ToolNode([trial.pay], wrap_tool_call=read_result, handle_tool_errors=True), "A")
    trial.expect(waiting=1)


def _an_effect_can_pause(trial: _Trial) -> None:
    trial.start(ToolNode([trial.pay]), "?")
    trial.answer("approve")
    trial.expect(waiting=1)
    trial.answer(" by card")
    trial.expect("? by card")


def _stored_calls_keep_their_names(trial: _Trial) -> None:
    """A thread that paused before an upgrade must find its calls, or they would run again."""
    found: list[object] = []

    @task
    def look() -> None:
        context = RunContext.of()
        found.extend(places(context, with_steps=True) if context else ())

    @entrypoint()
    def flow(state: object) -> None:
        look().result()

    trial.start(_one_node(flow, sent=True))
    stored = [
        ["look", "('__pregel_push', ('__pregel_pull', 'flow'), 0, True)"],
        [0, 0],
        ["node", "('__pregel_push', 0, False)"],
        [0, 1],
        ["node", "('__pregel_pull', 'node')"],
    ]
    _expect(stored, found)


_CHECKS = (
    _stored_calls_keep_their_names,
    _each_call_gets_its_own_answer,
    _an_answer_is_spent_once,
    _a_retry_repeats_no_effect,
    _a_pause_gets_through_a_wrapper,
    _an_effect_can_pause,
)

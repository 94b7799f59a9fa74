"""What a chat turn pays: with no tool, with the middleware's calls, and when it closes a turn."""

import asyncio
import sqlite3
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.pregel import Pregel
from langgraph.types import Command, Overwrite
from support.postgres import Postgres
from support.slow_link import SlowLink

from langgraph_approvals import cancel_pending, requires_approval
from langgraph_approvals.inbox import Inbox
from langgraph_approvals.middleware import ApprovalMiddleware
from langgraph_approvals.testing import ScriptedModel, tool_call

from ._measuring import Figure, ratio

Graph = Pregel[Any, Any, Any, Any]
Job = Callable[[], object]

APPROVE = {"type": "approve"}


def pay(amount: int) -> str:
    """Pay an amount."""
    return "paid"


def reply(messages: Sequence[BaseMessage]) -> Any:
    """The model. To "pay 3" it makes three calls, and to anything else it says "done"."""
    last = messages[-1]
    if isinstance(last, HumanMessage) and last.text.startswith("pay "):
        return [tool_call("pay", amount=each) for each in range(int(last.text[4:]))]
    return "done"


def agent(
    saver: BaseCheckpointSaver[Any],
    paying: BaseTool,
    *middleware: AgentMiddleware[Any, Any],
    model: Callable[[Sequence[BaseMessage]], Any] = reply,
) -> Graph:
    return create_agent(ScriptedModel(model), [paying], middleware=middleware, checkpointer=saver)


def new_thread() -> RunnableConfig:
    return {"configurable": {"thread_id": uuid.uuid4().hex}}


def says(text: str) -> dict[str, object]:
    return {"messages": [HumanMessage(text)]}


def past(length: int) -> list[BaseMessage]:
    """A conversation in which every other question has led to a call."""
    messages: list[BaseMessage] = []
    while len(messages) < length:
        call = {"id": uuid.uuid4().hex, "name": "pay", "args": {"amount": 1}}
        messages += [HumanMessage("word " * 20), AIMessage("word " * 50), HumanMessage("word " * 9)]
        messages += [AIMessage("", tool_calls=[call]), ToolMessage("paid", tool_call_id=call["id"])]
        messages += [AIMessage("word " * 50)]
    return messages


class Stores:
    """A checkpointer and an inbox, and a way to run a graph that suits them."""

    def __init__(
        self, saver: BaseCheckpointSaver[Any], inbox: Inbox, runner: asyncio.Runner | None
    ) -> None:
        self.saver = saver
        self.inbox = inbox
        self.mode = "async" if runner else "sync"
        self.clock: Callable[[], float] = time.process_time
        self._runner = runner

    def invoke(self, graph: Graph, input: object, config: RunnableConfig) -> Any:
        if self._runner:
            return self._runner.run(graph.ainvoke(input, config))
        return graph.invoke(input, config)

    def attach(self, graph: Graph) -> Graph:
        return self.inbox.attach(graph, name=uuid.uuid4().hex)


@contextmanager
def sqlite_stores(*, is_async: bool) -> Iterator[Stores]:
    with tempfile.TemporaryDirectory() as folder, Inbox(f"sqlite:///{folder}/inbox.db") as inbox:
        path = f"{folder}/checkpoints.db"
        if not is_async:
            with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
                yield Stores(SqliteSaver(connection), inbox, None)
            return
        stack = AsyncExitStack()
        with asyncio.Runner() as runner:
            saver = runner.run(stack.enter_async_context(AsyncSqliteSaver.from_conn_string(path)))
            try:
                yield Stores(saver, inbox, runner)
            finally:
                runner.run(stack.aclose())


@contextmanager
def distant_stores(server: Postgres) -> Iterator[Stores]:
    """On PostgreSQL, with 2 ms on each round trip. The clock is the one on the wall."""
    with (
        SlowLink(server.create_database()) as link,
        Inbox(link.url) as inbox,
        PostgresSaver.from_conn_string(link.url) as saver,
    ):
        saver.setup()
        link.delay = 0.002
        stores = Stores(saver, inbox, None)
        stores.mode = "elapsed time on PostgreSQL 2 ms away"
        stores.clock = time.perf_counter
        yield stores


# A turn with no tool


def chatting(stores: Stores, graph: Graph, length: int) -> Job:
    """Each turn comes after about so many messages: a long thread grows, a short one is new."""
    config = new_thread()
    if not length:
        return lambda: stores.invoke(graph, says("hello"), new_thread())
    stores.invoke(graph, {"messages": [*past(length), HumanMessage("hello")]}, config)
    return lambda: stores.invoke(graph, says("hello"), config)


def chat_turns(stores: Stores, length: int, rounds: int) -> Iterator[Figure]:
    saver = stores.saver
    by_name = ApprovalMiddleware({"pay": True})
    variants = [
        ("attached", stores.attach(agent(saver, requires_approval(pay))), 1.25),
        ("with the middleware", agent(saver, tool(pay), by_name), 1.1),
        ("attached, with the middleware", stores.attach(agent(saver, tool(pay), by_name)), 1.3),
    ]
    where = f"after {length:,} messages" if length else "on a new thread"
    for name, graph, target in variants:
        plain = chatting(stores, agent(saver, tool(pay)), length)
        found = ratio(chatting(stores, graph, length), plain, rounds=rounds, clock=stores.clock)
        case = f"A chat turn with no tool {where}, {name}, {stores.mode}"
        yield Figure(case, "the agent without gates", found, target)


def trips_before_the_model(server: Postgres) -> Iterator[Figure]:
    """The inbox's, and the checkpointer's one read. The model does not wait for its writes."""
    url = server.create_database()
    counted: list[int] = []

    def count(messages: Sequence[BaseMessage]) -> str:
        counted.append(link.trips)
        return "done"

    with (
        SlowLink(url) as link,
        Inbox(link.url) as inbox,
        PostgresSaver.from_conn_string(url) as saver,
    ):
        saver.setup()
        graph = inbox.attach(agent(saver, requires_approval(pay), model=count), name="shop")
        config = new_thread()
        graph.invoke(says("hello"), config)
        for name, seconds in (("a busy", 0.0), ("an idle", 1.5)):
            time.sleep(seconds)
            link.trips = 0
            graph.invoke(says("hello"), config)
            case = f"Round trips before the model is called, attached to {name} inbox on PostgreSQL"
            yield Figure(case, "the one of an agent without gates", 1 + counted[-1], 2)


# The middleware's calls


def approving(
    stores: Stores, graph: Graph, calls: int, *, is_batched: bool, length: int = 0
) -> Job:
    earlier = past(length)

    def pause_and_resume() -> None:
        config = new_thread()
        messages = [*earlier, HumanMessage(f"pay {calls}")]
        pauses = stores.invoke(graph, {"messages": messages}, config)["__interrupt__"]
        answer = {"decisions": [APPROVE] * calls} if is_batched else APPROVE
        state = stores.invoke(graph, Command(resume={each.id: answer for each in pauses}), config)
        told = [each.text for each in state["messages"][len(messages) + 1 :]]
        assert told == ["paid"] * calls + ["done"]

    return pause_and_resume


def against_langchain(
    stores: Stores,
    mode: Any,
    calls: int,
    rounds: int,
    target: float | None = None,
    *,
    length: int = 0,
) -> Figure:
    def job(middleware: AgentMiddleware[Any, Any]) -> Job:
        graph = agent(stores.saver, tool(pay), middleware)
        return approving(stores, graph, calls, is_batched=mode == "batched", length=length)

    ours = job(ApprovalMiddleware({"pay": True}, interrupt_mode=mode))
    theirs = job(HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode))
    where = f" after {length:,} messages" if length else ""
    case = f"The middleware in `{mode}` mode, {calls} call{'s' * (calls > 1)}{where}, {stores.mode}"
    found = ratio(ours, theirs, rounds=rounds, clock=stores.clock)
    return Figure(case, "LangChain's, in that mode", found, target)


def among_many_tools(stores: Stores) -> Figure:
    def job(middleware: AgentMiddleware[Any, Any]) -> Job:
        model = ScriptedModel(reply)
        graph = create_agent(model, tools, middleware=[middleware], checkpointer=stores.saver)
        return approving(stores, graph, 5, is_batched=False)

    tools = [tool(pay), *(tool(f"other_{number}")(pay) for number in range(200))]
    every = dict.fromkeys((each.name for each in tools), True)
    ours = job(ApprovalMiddleware({"*": True}))
    theirs = job(HumanInTheLoopMiddleware({**every}, interrupt_mode="per_call"))
    case = "The middleware in `per_call` mode, 5 calls among 200 gated tools"
    return Figure(case, "LangChain's, in that mode", ratio(ours, theirs))


# Closing a turn


Closing = tuple[Callable[[Graph, RunnableConfig], object], int]
"""What is done to a paused thread, and how many calls that thread has had."""


def paused_after(graph: Graph, calls: int, *, keeps: bool) -> Callable[[], RunnableConfig]:
    """Gives a function that pauses a thread on which so many calls have been approved before.

    Unless it `keeps` the earlier messages, threads differ in their ledgers alone.
    """

    def say(text: str) -> Any:
        messages = [HumanMessage(text)]
        return graph.invoke({"messages": messages if keeps else Overwrite(messages)}, config)

    config = new_thread()
    for _ in range(calls // 10):
        pauses = say("pay 10")
        graph.invoke(Command(resume={each.id: APPROVE for each in pauses["__interrupt__"]}), config)

    def pause() -> RunnableConfig:
        say("pay 1")
        return config

    return pause


def ratio_of_closing(graph: Graph, ours: Closing, baseline: Closing, *, keeps: bool) -> float:
    spent = [0.0]

    def job(closing: Closing) -> Job:
        close, calls = closing
        pause = paused_after(graph, calls, keeps=keeps)

        def pause_and_close() -> None:
            config = pause()
            start = time.process_time()
            close(graph, config)
            spent[0] += time.process_time() - start

        return pause_and_close

    return ratio(job(ours), job(baseline), rounds=9, clock=lambda: spent[0])


def closing_turns(stores: Stores) -> Iterator[Figure]:
    def write(graph: Graph, config: RunnableConfig) -> object:
        return graph.invoke(says("never mind"), config)

    def update(graph: Graph, config: RunnableConfig) -> object:
        return graph.update_state(config, {"messages": []})

    alone = agent(stores.saver, requires_approval(pay))
    for kind, graph in (("no inbox", alone), ("attached", stores.attach(alone))):
        for name, close in (("`cancel_pending`", cancel_pending), ("A new message", write)):
            case = f"{name} on a paused thread after 200 calls, without their messages, {kind}"
            found = ratio_of_closing(graph, (close, 200), (close, 10), keeps=False)
            yield Figure(case, "after 10 calls", found, 1.2)
        for calls in (10, 200):
            found = ratio_of_closing(graph, (cancel_pending, calls), (update, calls), keeps=True)
            yield Figure(f"`cancel_pending` after {calls} calls, {kind}", "`update_state`", found)


def cases() -> Iterator[Figure]:
    for is_async in (False, True):
        with sqlite_stores(is_async=is_async) as stores:
            yield from chat_turns(stores, 0, rounds=101)
            yield from chat_turns(stores, 200, rounds=25)
            yield from chat_turns(stores, 2_000, rounds=7)
            yield against_langchain(stores, "per_call", 1, rounds=41, target=1)
            yield against_langchain(stores, "per_call", 20, rounds=9)
            yield against_langchain(stores, "per_call", 1, rounds=7, length=1_000)
            yield against_langchain(stores, "batched", 1, rounds=41)
            yield against_langchain(stores, "batched", 20, rounds=9, target=2)
            yield against_langchain(stores, "batched", 200, rounds=1)
    with sqlite_stores(is_async=False) as stores:
        yield among_many_tools(stores)
        yield from closing_turns(stores)
    with Postgres() as server:
        yield from trips_before_the_model(server)
        with distant_stores(server) as stores:
            for figure in chat_turns(stores, 0, rounds=31):
                yield replace(figure, target=None)  # the targets are for CPU time
            yield against_langchain(stores, "per_call", 1, rounds=11)
            yield against_langchain(stores, "per_call", 20, rounds=3)
            yield against_langchain(stores, "batched", 20, rounds=3)

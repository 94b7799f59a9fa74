"""An agent or a worker in a process of its own: `python inbox_process.py ROLE FOLDER URL [AT]`.

With AT, the process kills itself at that point.
"""

import os
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from langchain_core.messages import AIMessage, ToolMessage
from support.harness import Backend, build, call

from langgraph_approvals import _clock, requires_approval
from langgraph_approvals.inbox import Inbox, Worker
from langgraph_approvals.inbox._store.jobs import Job
from langgraph_approvals.testing import ScriptedModel


class App:
    """Refunds the order that the user names. Orders that start with `auto` need no approval."""

    def __init__(self, folder, url, dies_at=None):
        self.folder, self.dies_at = Path(folder), dies_at
        on_postgres = url.startswith("postgres")
        self.backend = Backend(
            "postgres" if on_postgres else "sqlite", url=url if on_postgres else f"{folder}/saver"
        )
        self.inbox = Inbox(url)

        @requires_approval(
            validate=lambda: self.reach("check"),
            when=lambda order_id: not order_id.startswith("auto"),
            on_request=lambda request: self.reach("asked"),
        )
        def refund(order_id: str) -> str:
            """Refund an order."""
            self.write("effects", order_id)
            while order_id.endswith("slow") and not (self.folder / "go").exists():
                time.sleep(0.02)
            self.reach("effect")
            return "refunded"

        graph = build("toolnode", [refund], self.backend.saver, model=ScriptedModel(self.reply))
        self.graph = self.inbox.attach(graph, name="returns", on_resumed=self.tell)

    def reply(self, messages):
        if not isinstance(messages[-1], ToolMessage):
            return AIMessage("", tool_calls=[call(messages[-1].content)])
        self.reach("model")
        return AIMessage(f"told: {messages[-1].content}")

    def tell(self, resumed):
        self.reach("tell")
        if resumed.reply:
            self.write("replies", resumed.reply)

    def ask(self, order_id, durability="sync"):
        config = {"configurable": {"thread_id": order_id}}
        self.graph.invoke({"messages": [("human", order_id)]}, config, durability=durability)

    def reach(self, point):
        if point == self.dies_at:
            os.kill(os.getpid(), signal.SIGKILL)

    def write(self, name, line):
        with (self.folder / name).open("a") as file:
            file.write(f"{line}\n")

    def read(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []


@contextmanager
def opened(folder, url, dies_at=None):
    app = App(folder, url, dies_at)
    try:
        yield app
    finally:
        app.inbox.close()
        app.backend.close()


if __name__ == "__main__":
    role, *settings = sys.argv[1:]
    with opened(*settings) as app:
        if app.dies_at == "done":
            Job.done = lambda *_: app.reach("done")
        if role == "worker":
            app.write("workers", _clock.new_id())
            Worker(app.inbox, concurrency=2).run()
        else:
            app.ask(*role.split(":"))

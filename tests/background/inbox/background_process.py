"""Takes one background call after another through its life, each in a process that is killed one
step later than the one before: `background_process.py FOLDER URL DECISION`."""

import itertools
import os
import signal
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from support.background import Chat, chat_model
from support.harness import build, call

from langgraph_approvals import requires_approval
from langgraph_approvals.inbox import Inbox
from langgraph_approvals.inbox._store.jobs import Job
from langgraph_approvals.inbox._store.store import Store


def lines(folder, name):
    path = Path(folder, name)
    return path.read_text().splitlines() if path.exists() else []


@contextmanager
def opened(folder, url, number, step=lambda: None):
    """The chat of one call. It has a graph to itself, so no worker meets the others."""

    def note(kind, text):
        step()
        with Path(folder, f"{kind}-{number}").open("a") as file:
            file.write(f"{text}\n")
        step()

    @requires_approval(background=True)
    def refund(order_id: str) -> str:
        """Refund an order."""
        note("effects", order_id)
        return "refunded"

    with ExitStack() as stack:
        if url.startswith("postgres"):
            saver = stack.enter_context(PostgresSaver.from_conn_string(url))
        else:
            saver = stack.enter_context(SqliteSaver.from_conn_string(f"{folder}/saver.db"))
        saver.setup()
        yield Chat(
            stack.enter_context(Inbox(url)),
            build("toolnode", [refund], saver, model=chat_model(lambda _: step())),
            thread_id=f"thread-{number}",
            name=f"graph-{number}",
            on_resumed=lambda resumed: note("replies", resumed.reply),
        )


def live(folder, url, decision, number):
    steps = itertools.count()

    def step():
        if next(steps) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    def then_step(method):
        def written(*args, **kwargs):
            result = method(*args, **kwargs)
            step()
            return result

        return written

    @contextmanager
    def writing(store, **options):
        with plain(store, **options) as writer:
            yield writer
        step()

    with opened(folder, url, number, step) as chat:
        saver = chat.graph.checkpointer
        saver.put, saver.put_writes = then_step(saver.put), then_step(saver.put_writes)
        plain, Store.writing, Job.renew = Store.writing, writing, then_step(Job.renew)
        chat._durability = "sync"
        chat.ask(call("A"))
        chat.decide(decision)


if __name__ == "__main__":
    for number in itertools.count():
        if (child := os.fork()) == 0:
            live(*sys.argv[1:], number)
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            print(number)
            sys.exit(status)

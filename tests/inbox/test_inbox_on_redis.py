"""Redis's saver leaves a run's metadata out of its checkpoints, and cannot filter by it."""

from functools import partial

import pytest
from support import savers, weak_savers
from support.harness import Backend, Shop, Thread, build, call

from langgraph_approvals.inbox import Inbox

REAL = [pytest.param(name, marks=pytest.mark.full) for name in ("sync", "async")]


@pytest.fixture(params=["stand-in", *(REAL if savers.REDIS_URL else [])])
def redis(request):
    if request.param == "stand-in":
        made = Backend(lambda backend: weak_savers.BaseRedisSaver())
    else:
        made = Backend(partial(savers.redis, savers.REDIS_URL), is_async=request.param == "async")
    yield made
    made.close()


def test_on_resumed_gets_the_reply_also_after_a_newer_message(redis, tmp_path, later):
    heard, shop = [], Shop()

    def deliver(resumed):
        heard.append((resumed.reply, len(resumed.values["messages"])))
        if len(heard) == 1:
            raise ConnectionError

    with Inbox(f"sqlite:///{tmp_path}/approvals.db") as inbox:
        graph = build("toolnode", [shop.tool()], redis.saver)
        thread = Thread(inbox.attach(graph, name="returns", on_resumed=deliver), redis)
        thread.ask(call("A"))
        [request] = inbox.pending()
        inbox.decide(request.id, "approve")
        inbox.resume_ready()
        thread.ask()
        later(minutes=1)
        inbox.resume_ready()
        assert (heard, shop.effects) == ([("done", 4)] * 2, ["A"])
        assert inbox.get(request.id).problem is None

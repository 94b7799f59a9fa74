import importlib.util
from datetime import timedelta

import pytest
from support.harness import HOSTS, Backend, Shop, Thread, build

from langgraph_approvals import _clock

LEDGERS = [
    "memory",
    "memory-async",
    "sqlite",
    "sqlite-async",
    "postgres",
    "postgres-async",
]
if importlib.util.find_spec("langgraph_approvals.inbox"):
    LEDGERS += ["inbox-sqlite", "inbox-postgres-async"]


@pytest.fixture(params=HOSTS)
def host(request):
    return request.param


@pytest.fixture(params=LEDGERS)
def backend(request, tmp_path):
    """Every ledger back end. Narrow it with `parametrize("backend", ..., indirect=True)`."""
    parts = request.param.split("-")
    in_inbox = parts[0] == "inbox"
    store = parts[in_inbox]
    url = request.getfixturevalue("postgres_url") if store == "postgres" else f"{tmp_path}/db"
    if in_inbox:
        inbox_url = url if store == "postgres" else f"sqlite:///{url}"
        made = Backend("memory", is_async="async" in parts, inbox_url=inbox_url)
    else:
        made = Backend(store, is_async="async" in parts, url=url)
    yield made
    made.close()


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def start(host, backend):
    """Make a thread over some tools. Pass `on=thread` for the same thread after a deploy."""

    def start(*tools, on=None, durability=None, config=None, **options):
        graph = build(host, list(tools), backend.saver, **options)
        thread_id = on.config["configurable"]["thread_id"] if on else None
        return Thread(graph, backend, thread_id=thread_id, durability=durability, **(config or {}))

    return start


@pytest.fixture
def later(monkeypatch):
    """Move the library's clock forward."""

    def later(**span):
        before = _clock.now
        monkeypatch.setattr(_clock, "now", lambda: before() + timedelta(**span))

    return later

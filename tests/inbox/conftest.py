import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support.harness import Shop, Thread, build

from langgraph_approvals.inbox import Inbox


@pytest.fixture(params=["sqlite", "postgres"])
def inbox_url(request, tmp_path, monkeypatch):
    """An empty database of each kind. Narrow it with `parametrize(..., indirect=True)`."""
    monkeypatch.delenv("APPROVALS_AUDIT_KEY", raising=False)
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path}/approvals.db"


@pytest.fixture
def inbox(inbox_url):
    with Inbox(inbox_url) as made:
        yield made


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def agent(inbox):
    """Attach a graph over some tools. The result makes threads: `agent(tool)().ask(call("A"))`."""

    def agent(*tools, name="returns", host="toolnode", saver=None, model=None, **options):
        graph = build(host, list(tools), saver or InMemorySaver(), model=model)
        attached = inbox.attach(graph, name=name, **options)

        def thread(thread_id=None, durability=None, **configurable):
            made = Thread(attached, thread_id=thread_id, durability=durability)
            made.config["configurable"].update(configurable)
            return made

        return thread

    return agent

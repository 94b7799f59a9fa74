"""A real `langgraph dev` with custom auth: an effect runs as the user who asked, or not at all."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support.agent_server import langgraph_dev
from support.harness import Shop, build, call

from langgraph_approvals import pending
from langgraph_approvals.inbox import Inbox, NotAllowed

pytestmark = pytest.mark.full

AUTH = """
from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(headers: dict):
    return {"identity": headers.get(b"x-user", b"worker").decode()}


@auth.on.threads
async def own_threads(ctx, value):
    if ctx.user.identity == "ana":  # a reviewer, who can reach every thread
        return None
    owner = {"owner": ctx.user.identity}
    value.setdefault("metadata", {}).update(owner)
    return owner
"""

APP = '''
from pathlib import Path

from langchain.tools import ToolRuntime
from support.harness import build

from langgraph_approvals import requires_approval
from langgraph_approvals.inbox import Inbox

HERE = Path(__file__).parent


@requires_approval
def refund(order_id: str, runtime: ToolRuntime) -> str:
    """Refund an order."""
    with (HERE / "effects").open("a") as file:
        print(order_id, runtime.config["configurable"]["langgraph_auth_user_id"], file=file)
    return "refunded"


plain = build("agent", [refund], None).copy({"store": None})
graph = Inbox(f"sqlite:///{HERE}/approvals.db").attach(plain, name="returns", server="SERVER_URL")
'''


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("agent-server-auth")
    (folder / "auth.py").write_text(AUTH)
    graphs = {"agent": "./app.py:graph", "plain": "./app.py:plain"}
    with langgraph_dev(folder, APP, graphs=graphs, auth={"path": "./auth.py:auth"}) as running:
        yield running


@pytest.fixture
def inbox(server):
    with Inbox(f"sqlite:///{server.folder}/approvals.db") as made:
        yield made


def attach(inbox, server, **options):
    graph = build("agent", [Shop().tool()], InMemorySaver())  # never run here
    inbox.attach(graph, name="returns", server=server, **options)


def test_the_worker_resumes_as_the_user_who_asked(server, inbox):
    heard = []
    attach(inbox, lambda request: server.client_of(request.requested_by), on_resumed=heard.append)
    named = {"configurable": {"requested_by": "bob", "langgraph_auth_user_id": "bob"}}
    thread_id = server.ask([call("A")], [call("B")], user="eve", config=named)
    for _ in "AB":
        [request] = inbox.pending(thread_id=thread_id)
        assert request.requested_by == "eve"
        for requester in ("eve", "bob"):
            with pytest.raises(NotAllowed, match=f"{requester} asked"):
                inbox.decide(request.id, "approve", by=requester)
        inbox.decide(request.id, "approve", by="ana")
        assert inbox.resume_ready() == 1
    assert server.effects("A") + server.effects("B") == ["A eve", "B eve"]
    assert [resumed.reply for resumed in heard] == [None, "done"]


@pytest.mark.parametrize(("order", "advice"), [("C", "server=lambda"), ("D", "run as ana")])
def test_without_that_users_client_the_request_is_stuck(server, inbox, order, advice):
    attach(inbox, server.url if order == "C" else lambda request: server.client_of("ana"))
    [request] = inbox.pending(thread_id=server.ask([call(order)], user="eve"))
    inbox.resume_ready()  # the worker cannot see the thread, which is no reason to cancel
    inbox.decide(request.id, "approve", by="ana")
    assert inbox.resume_ready() == 0
    stuck = inbox.get(request.id)
    assert (stuck.status, server.effects(order)) == ("approved", [])
    assert advice in stuck.problem

    async def client_for(request):
        return server.client_of(request.requested_by)

    attach(inbox, client_for)
    inbox.retry(request.id)
    assert inbox.resume_ready() == 1
    assert server.effects(order) == [f"{order} eve"]


def test_a_user_cannot_approve_in_a_reviewers_name(server, inbox):
    thread_id = server.ask([call("E")], user="eve")
    [request] = inbox.pending(thread_id=thread_id)
    answer = {"resume": {request.id: {"type": "approve", "by": "ana"}}}
    with pytest.raises(Exception, match="eve asked for"):
        server.client_of("eve").runs.wait(thread_id, "agent", command=answer)
    assert (inbox.get(request.id).status, server.effects("E")) == ("pending", [])


def test_without_an_inbox_only_the_users_own_resume_counts(server):
    thread_id = server.ask([call("F")], user="eve", graph="plain")
    eve, approve = server.client_of("eve"), {"resume": {"decisions": [{"type": "approve"}]}}
    with pytest.raises(Exception, match="that user's credentials"):
        server.client_of("ana").runs.wait(thread_id, "plain", command=approve)
    [request] = pending(eve.runs.wait(thread_id, "plain")["__interrupt__"])
    assert (request.requested_by, server.effects("F")) == ("eve", [])
    eve.runs.wait(thread_id, "plain", command=approve)
    assert server.effects("F") == ["F eve"]

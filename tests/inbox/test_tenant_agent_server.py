"""Tenants on an Agent Server, where a worker can send nothing but JSON."""

import json

import httpx
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from langgraph_sdk.client import SyncLangGraphClient
from support.agent_server import langgraph_dev
from support.harness import Shop, asking, build, call

from langgraph_approvals import ApprovalError
from langgraph_approvals._gate.tenancy import KEPT_TENANT
from langgraph_approvals.inbox import Inbox
from langgraph_approvals.inbox._worker.position import MARK

APP = '''
from pathlib import Path

from support.harness import build

from langgraph_approvals import requires_approval
from langgraph_approvals.inbox import Inbox

HERE = Path(__file__).parent


@requires_approval
def refund(order_id: str) -> str:
    """Refund an order."""
    with (HERE / "effects").open("a") as file:
        print(order_id, file=file)
    return "refunded"


graph = Inbox(f"sqlite:///{HERE}/approvals.db").attach(
    build("agent", [refund], None).copy({"store": None}),
    name="returns",
    server="SERVER_URL",
    tenant=lambda config: config["configurable"]["merchant"],
)
'''


@pytest.mark.full
def test_the_tenant_is_kept_by_a_worker_and_cannot_be_claimed_by_a_client(tmp_path):
    with (
        langgraph_dev(tmp_path, APP) as server,
        Inbox(f"sqlite:///{tmp_path}/approvals.db") as inbox,
    ):
        graph = build("agent", [Shop().tool()], InMemorySaver())  # never run here
        inbox.attach(graph, name="returns", server=server.url)
        with pytest.raises(Exception, match="`tenant` of attach"):
            server.ask([call("N")])
        assert inbox.history() == []

        config = {"configurable": {"merchant": "acme"}}
        thread_id = server.ask([call("A")], [call("B")], config=config)
        inbox.decide(inbox.pending(tenant="acme")[0].id, "approve", by="ana")
        assert inbox.resume_ready() == 1
        [second] = inbox.pending()
        assert (server.effects("A"), second.tenant) == (["A"], "acme")

        spent = server.client.threads.get_state(thread_id)["metadata"][MARK]
        claimed = {"merchant": "zeta", KEPT_TENANT: {"thread_id": thread_id, "name": "acme"}}
        with pytest.raises(Exception, match="another tenant's"):
            server.client.runs.wait(
                thread_id,
                "agent",
                command={"resume": {second.id: "approve"}},
                config={"configurable": claimed},
                metadata={MARK: spent},
            )
        assert (server.effects("B"), inbox.get(second.id).status) == ([], "pending")
        inbox.decide(second.id, "approve", by="ana")
        inbox.resume_ready()
        assert server.effects("B") == ["B"]


class StandIn:
    """The three calls that a worker makes of a server, for one thread of a real graph."""

    def __init__(self):
        self.graph, self.runs = None, []
        http = httpx.Client(base_url="http://127.0.0.1", transport=httpx.MockTransport(self.answer))
        self.client = SyncLangGraphClient(http)

    def answer(self, request):
        if request.url.path.endswith("/runs/wait"):
            self.runs.append(json.loads(request.content))
            self.run(
                None, self.runs[-1]["config"].get("configurable", {}), self.runs[-1]["metadata"]
            )
            return httpx.Response(200, json={})
        if not request.url.path.endswith("/state"):
            return httpx.Response(
                200, json={"status": "interrupted", "metadata": {"graph_id": "g"}}
            )
        state = self.graph.get_state({"configurable": {"thread_id": "t"}})
        tasks = [
            {"error": None, "interrupts": [{"id": i.id, "value": i.value} for i in task.interrupts]}
            for task in state.tasks
        ]
        where = {"checkpoint": state.config["configurable"], "metadata": state.metadata}
        return httpx.Response(200, json={**where, "values": {}, "tasks": tasks})

    def run(self, input, configurable, metadata=None):
        config = {"configurable": {**configurable, "thread_id": "t"}, "metadata": metadata or {}}
        self.graph.invoke(input, config)


@pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)
def test_a_resumes_mark_gives_its_tenant_only_while_it_is_under_way(inbox, shop):
    server = StandIn()
    server.graph = inbox.attach(
        build("toolnode", [shop.tool()], InMemorySaver()),
        name="returns",
        server=server.client,
        tenant=lambda config: config["configurable"]["merchant"],
    )
    with pytest.raises(ApprovalError, match="`tenant` of attach"):
        server.run(asking(call("A"), call("B")), {})
    server.run(None, {"merchant": "acme"})
    inbox.decide(inbox.pending()[0].id, "approve", by="ana")
    assert inbox.resume_ready() == 1
    [second] = inbox.pending()
    assert (shop.effects, second.tenant) == (["A"], "acme")

    claimed = {"merchant": "zeta", KEPT_TENANT: {"thread_id": "t", "name": "acme"}}
    with pytest.raises(ApprovalError, match="another tenant's"):
        server.run(Command(resume={second.id: "approve"}), claimed, server.runs[0]["metadata"])
    assert (shop.effects, inbox.get(second.id).status) == (["A"], "pending")

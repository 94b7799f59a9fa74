import sys
from types import SimpleNamespace

import pytest
from support.harness import call

from langgraph_approvals._cli.app import run
from langgraph_approvals.inbox import Inbox, Webhook


@pytest.fixture
def receivers(endpoint):
    return [Webhook(endpoint.url, secret="whsec_" + "c2VjcmV0" * 5)]


@pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("flags", "status"), [(["--notify-only"], 0), ([], 1)])
def test_the_command_delivers_for_an_inbox_without_a_graph(
    agent, shop, inbox, inbox_url, receivers, endpoint, monkeypatch, flags, status
):
    agent(shop.tool())().ask(call("A"))
    inbox.decide(inbox.pending()[0].id, "approve")
    app = SimpleNamespace(inbox=Inbox(inbox_url, notify=receivers))
    monkeypatch.setitem(sys.modules, "notifying_app", app)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delenv("APPROVALS_DB", raising=False)
    assert run(["worker", "notifying_app:inbox", "--once", *flags]) == status
    assert (endpoint.kinds(), shop.effects) == (["requested", "decided"], [])

"""What a gated MCP tool must do, whichever client has loaded it."""

import sys
from pathlib import Path

import pytest

from langgraph_approvals import ApprovalError, requires_approval
from langgraph_approvals.middleware import ApprovalMiddleware

from .differential import observe
from .harness import HOSTS, edit


def server_command(log):
    script = str(Path(__file__).with_name("mcp_server.py"))
    # -P: the other modules in this folder must not hide a package of the same name.
    return {"command": sys.executable, "args": ["-P", script, str(log)]}


def behaviour(seen):
    for message in seen.messages:
        for block in message["content"] if isinstance(message["content"], list) else ():
            block.pop("id", None)  # each content block gets a random one
    return seen.behaviour()


async def check_mcp_tool(original, log):
    def effects():
        lines = log.read_text().splitlines() if log.exists() else []
        log.write_text("")
        return lines

    gated = requires_approval(original, description="Refund {amount} on {order_id}")
    by_name = [ApprovalMiddleware({"refund": True})]
    ways = [*((host, gated, ()) for host in HOSTS), ("agent", original, by_name)]
    for host, tool, middleware in ways:

        def see(args, decision, tool=tool, host=host, middleware=middleware, is_async=True):
            return observe(host, tool, args, decision, is_async=is_async, middleware=middleware)

        for order_id, status in (("A", "success"), ("broken", "error")):
            plain = await see({"order_id": order_id}, None, original, middleware=())
            approved = await see({"order_id": order_id}, "approve")
            assert behaviour(approved) == behaviour(plain)
            assert approved.messages[2]["status"] == status
            assert [r.args for r in approved.requests] == [{"order_id": order_id, "amount": 10}]
            assert effects() == [f"{order_id} 10"] * 2

        assert len((await see({"order_id": "A"}, "reject")).requests) == 1
        assert (await see({"order_id": "A", "amount": "lots"}, "approve")).requests == []
        with pytest.raises(ApprovalError, match="async only"):
            await see({"order_id": "A"}, "approve", is_async=False)
        assert effects() == []

        await see({"order_id": "A"}, edit(order_id="A", amount="7"))
        assert effects() == ["A 7"]

"""A request is stored, approved from the command line, resumed by a worker, and on the record."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint

from langgraph_approvals import requires_approval
from langgraph_approvals.inbox import Callback, Email, Inbox

paid, heard = [], []


@requires_approval
def pay(amount: int) -> str:
    """Pay an amount."""
    paid.append(amount)
    return "paid"


@entrypoint(checkpointer=InMemorySaver())
def payments(amount: int) -> str:
    return pay.invoke({"amount": amount})


def approvals(*args):
    program = shutil.which("approvals", path=Path(sys.executable).parent)
    done = subprocess.run([program, *args], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, (args, done.stderr)
    return done.stdout


# Neither needs a further extra. No request is of this tenant, so no mail is sent.
email = Email(
    "smtp://127.0.0.1",
    sender="approvals@example.com",
    to=["ana@example.com"],
    page_url="https://example.com",
    tenants=["acme"],
)

with Inbox(notify=[email, Callback(heard.append)]) as inbox:
    inbox.attach(payments, name="payments").invoke(5, {"configurable": {"thread_id": "1"}})
    assert "pay(amount=5)" in approvals("list")
    [request] = json.loads(approvals("list", "--json"))
    approvals("approve", request["id"][:8], "--by", "ana")
    assert paid == []
    assert inbox.resume_ready() == 1
    assert paid == [5], paid
    assert inbox.stats().total.succeeded == 1
    assert "intact" in approvals("audit", "verify")
    assert "worker" in approvals("--help")
assert [event.type for event in heard] == ["requested", "decided", "finished"], heard

"""Two processes of Aegra, an open server for the Agent Server's protocol, on one PostgreSQL."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support.agent_server import serving
from support.harness import Shop, build, call
from support.postgres import free_port

from langgraph_approvals.inbox import Inbox

PYTHON = os.environ.get("TEST_AEGRA_PYTHON")
"""Of an environment with `aegra-api`. `scripts/check.py --full` makes one."""

__test__ = bool(PYTHON)
pytestmark = pytest.mark.full

AUTH = """
from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(headers: dict):
    return {"identity": headers.get("x-user", "worker")}
"""

APP = '''
import os
import time
from pathlib import Path

from langchain.tools import ToolRuntime
from support.harness import build

from langgraph_approvals import requires_approval
from langgraph_approvals.inbox import Inbox

HERE = Path(__file__).parent


@requires_approval
def refund(order_id: str, runtime: ToolRuntime) -> str:
    """Refund an order."""
    user = runtime.config["configurable"]["langgraph_auth_user"].identity
    with (HERE / "effects").open("a") as file:
        print(order_id, user, os.environ["PORT"], file=file)
    if order_id == "slow":
        time.sleep(300)
    return "refunded"


agent = build("agent", [refund], None).copy({"store": None})
url = f"http://127.0.0.1:{os.environ['PORT']}"
graph = Inbox(os.environ["DATABASE_URL"]).attach(agent, name="returns", server=url)
'''


@pytest.fixture
def servers(tmp_path, postgres_url):
    if not shutil.which("redis-server"):
        pytest.skip("no redis-server on PATH: `python3 scripts/check.py --full` fetches one")
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "users.py").write_text(AUTH)
    project = {"graphs": {"agent": "./app.py:graph"}, "auth": {"path": "./users.py:auth"}}
    (tmp_path / "aegra.json").write_text(json.dumps(project))
    broker = str(free_port())
    settings = {
        "DATABASE_URL": postgres_url,
        "REDIS_BROKER_ENABLED": "true",
        "REDIS_URL": f"redis://127.0.0.1:{broker}",
        "OTEL_TARGETS": "",
        "LEASE_DURATION_SECONDS": "7",
        "HEARTBEAT_INTERVAL_SECONDS": "1",
        "REAPER_INTERVAL_SECONDS": "1",
    }
    with ExitStack() as stack:
        options = ["--bind", "127.0.0.1", "--port", broker, "--save", "", "--logfile", "broker.log"]
        redis = stack.enter_context(subprocess.Popen(["redis-server", *options], cwd=tmp_path))
        stack.callback(redis.kill)

        def start():
            port, command = free_port(), [PYTHON, "-m", "uvicorn", "aegra_api.main:app"]
            own = {**settings, "PORT": str(port)}
            return stack.enter_context(serving(tmp_path, port, command, own, "/health"))

        yield [start(), start()]


def test_effects_run_once_as_their_user_though_a_server_is_killed(servers, postgres_url, until):
    heard, (first, second) = [], servers
    with Inbox(postgres_url) as inbox:
        inbox.attach(
            build("agent", [Shop().tool()], InMemorySaver()),  # never run here
            name="returns",
            server=lambda request: servers[-1].client_of(request.requested_by),
            on_resumed=heard.append,
        )
        thread_id = first.ask([call("A")], [call("slow")], user="eve")
        [request] = inbox.pending(thread_id=thread_id)
        inbox.decide(request.id, "approve", by="ana")
        assert inbox.resume_ready() == 1
        [slow] = heard[0].pending

        inbox.decide(slow.id, "approve", by="ana")
        second.client_of("eve").runs.create(thread_id, "agent", checkpoint={}, durability="sync")
        [line] = until(lambda: first.effects("slow"))
        [running] = [each for each in servers if each.url.endswith(f":{line.split()[2]}")]
        running.kill()
        servers.remove(running)

        def asked():
            inbox.resume_ready()
            return inbox.pending(thread_id=thread_id)

        [question] = until(asked)
        assert (question.mode, question.replaces) == ("outcome", slow.id)
        inbox.decide(question.id, {"type": "respond", "message": "It was paid."}, by="ana")
        until(lambda: not asked() and heard[-1].reply == "done")
    effects = [line.split()[:2] for line in first.effects("A") + first.effects("slow")]
    assert effects == [["A", "eve"], ["slow", "eve"]]

"""What Agent Chat UI and Agent Inbox send, against a real `langgraph dev`.

One application is served three times: on LangChain's middleware, on ours, and with an inbox too.
"""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from langgraph_sdk import get_sync_client
from support.batches import NO, YES, listing, mail
from support.harness import call, edit
from support.postgres import free_port

from langgraph_approvals import pending

pytestmark = pytest.mark.full

APP = '''
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import ToolRuntime
from support.harness import obedient_model

from langgraph_approvals.inbox import Inbox
from langgraph_approvals.middleware import ApprovalMiddleware

HERE = Path(__file__).parent


def note(runtime, words):
    with (HERE / runtime.config["configurable"]["thread_id"]).open("a") as file:
        print(words, file=file)
    return words


def refund(order_id: str, amount: int, runtime: ToolRuntime) -> str:
    """Refund an order."""
    return note(runtime, f"refund {order_id} {amount}")


def mail(order_id: str, runtime: ToolRuntime) -> str:
    """Tell the customer."""
    return note(runtime, f"mail {order_id}")


def agent(middleware):
    return create_agent(obedient_model(), [refund, mail], middleware=[middleware])


before = agent(HumanInTheLoopMiddleware({"refund": True}))
after = agent(ApprovalMiddleware({"refund": True}, interrupt_mode="batched"))
inbox = Inbox(f"sqlite:///{HERE}/approvals.db").attach(after, name="returns", bare_answers=True)
'''
GRAPHS = ["before", "after", "inbox"]
TWO = [call("A", amount=1), call("B", amount=2), mail("1")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not importlib.util.find_spec("langgraph_api"):
        pytest.skip("needs langgraph-cli[inmem]")
    folder, port = tmp_path_factory.mktemp("front-ends"), free_port()
    (folder / "app.py").write_text(APP)
    settings = {"dependencies": ["."], "graphs": {name: f"./app.py:{name}" for name in GRAPHS}}
    (folder / "langgraph.json").write_text(json.dumps(settings))
    paths = [str(Path(__file__).parents[1]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    offline = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1"}
    options = ["--no-browser", "--no-reload", "--host", "127.0.0.1", "--port", str(port)]
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "langgraph_cli", "dev", *options],
            cwd=folder,
            env={**os.environ, **offline, "PYTHONPATH": os.pathsep.join(filter(None, paths))},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 180
    try:
        while True:
            assert process.poll() is None, (folder / "log").read_text()
            assert time.monotonic() < deadline, (folder / "log").read_text()
            with suppress(httpx.TransportError):
                if httpx.get(f"{url}/ok", trust_env=False).is_success:
                    break
            time.sleep(0.2)
        yield get_sync_client(url=url, api_key=None), folder
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Page:
    def __init__(self, server, graph):
        self.client, self._folder = server
        self._graph = graph
        self.id = self.client.threads.create()["thread_id"]

    def submit(self, **given):
        """Gives the errors that the page would show."""
        parts = self.client.runs.stream(self.id, self._graph, stream_mode="values", **given)
        return [part.data for part in parts if part.event == "error"]

    def say(self, *steps, before=()):
        message = {"type": "human", "content": "please", "additional_kwargs": {"steps": steps}}
        assert not self.submit(input={"messages": [*before, message]})

    def resume(self, answer):
        return self.submit(command={"resume": answer})

    def interrupts(self):
        found = self.client.threads.get(self.id)["interrupts"]
        return [each for of_task in found.values() for each in of_task]

    def results(self):
        messages = self.client.threads.get_state(self.id)["values"]["messages"]
        return {each["tool_call_id"]: each for each in messages if each["type"] == "tool"}

    def effects(self):
        path = self._folder / self.id
        return path.read_text().splitlines() if path.exists() else []


@pytest.mark.parametrize("graph", GRAPHS)
def test_agent_chat_ui_works_as_it_did_with_langchains_middleware(server, graph):
    page = Page(server, graph)
    page.say([*TWO, call("C", amount=3), call("D", amount=4)], [call("E", amount=5)])
    [shown] = page.interrupts()
    assert [(each["name"], each["args"]) for each in shown["value"]["action_requests"]] == [
        ("refund", {"order_id": order, "amount": at}) for at, order in enumerate("ABCD", 1)
    ]
    allowed = ["approve", "edit", "reject", "respond"]
    config = {"action_name": "refund", "allowed_decisions": allowed}
    assert (shown["value"]["review_configs"], page.effects()) == ([config] * 4, [])

    changed = edit(order_id="B", amount=9)
    words = {"type": "respond", "message": "Done by hand."}
    assert not page.resume(listing(YES, changed, NO | {"message": "too late"}, words))
    assert sorted(page.effects()) == ["mail 1", "refund A 1", "refund B 9"]
    assert "too late" in page.results()["call-C"]["content"]
    assert page.results()["call-D"]["content"] == "Done by hand."

    assert not page.resume(listing(YES))
    assert (page.effects()[3:], page.interrupts()) == (["refund E 5"], [])
    assert page.client.threads.get(page.id)["status"] == "idle"


@pytest.mark.parametrize("graph", GRAPHS[1:])
def test_a_short_list_decides_nothing_and_can_be_sent_again(server, graph):
    page = Page(server, graph)
    page.say(TWO)
    assert page.resume(listing(YES))
    assert len(pending(page.client.threads.get_state(page.id)["interrupts"])) == 2
    assert not page.resume(listing(YES, YES))
    assert page.effects() == ["refund A 1", "refund B 2", "mail 1"]


@pytest.mark.parametrize("graph", GRAPHS[1:])
def test_a_new_message_from_agent_chat_ui_cancels_the_batch(server, graph):
    page = Page(server, graph)
    page.say(TWO)
    filler = {"type": "tool", "content": "Successfully handled tool call."}
    made_up = [
        filler | {"id": f"do-not-render-{at}", "tool_call_id": each["id"], "name": each["name"]}
        for at, each in enumerate(TWO)
    ]
    page.say(before=made_up)
    assert ["did not run" in each["content"] for each in page.results().values()] == [True] * 3
    assert (page.effects(), page.interrupts()) == ([], [])


@pytest.mark.parametrize("graph", GRAPHS[1:])
def test_agent_inbox_answers_a_message_with_one_request(server, graph):
    page = Page(server, graph)
    page.say([call("A", amount=1), mail("1")], [call("B", amount=2)], [call("C", amount=3)])
    first = page.interrupts()[0]["value"]["action_requests"][0]
    shown = {"action": first["name"], "args": first["args"]}
    assert not page.resume([{"type": "accept", "args": shown}])
    changed = {"action": "refund", "args": {"order_id": "B", "amount": "7"}}
    assert not page.resume([{"type": "edit", "args": changed}])
    assert not page.resume([{"type": "response", "args": "too late"}])
    assert page.effects() == ["refund A 1", "mail 1", "refund B 7"]
    assert "too late" in page.results()["call-C"]["content"]

import re
import socket
import threading
from html.parser import HTMLParser

import pytest
import uvicorn
from browsing import go
from langgraph.checkpoint.memory import InMemorySaver
from playwright.sync_api import expect, sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient
from support.harness import Shop, Thread, build, call

from langgraph_approvals import history, requires_approval
from langgraph_approvals.inbox import Inbox
from langgraph_approvals.server import create_app

PREFIX = "/ops/approvals"
PATIENCE = 60_000
expect.set_options(timeout=PATIENCE)


class Office:
    """An inbox with agents that ask, and its pages under a prefix."""

    prefix = PREFIX

    def __init__(self, inbox):
        self.inbox = inbox
        self.shop = Shop()
        self.app = Starlette(routes=[Mount(PREFIX, create_app(inbox))])
        self._graphs = 0

    def agent(self, tool=None, attach=None, **options):
        """Gives `ask(order_id, **args)`, which returns the id of the new request."""
        tool = tool or self.shop.tool(**options)
        self._graphs += 1
        graph = build("toolnode", [tool], InMemorySaver(), handle_errors=True)
        graph = self.inbox.attach(graph, name=f"graph-{self._graphs}", **(attach or {}))

        def ask(order_id, requested_by=None, thread_id=None, **args):
            ask.thread = Thread(graph, thread_id=thread_id)
            ask.thread.config["configurable"]["requested_by"] = requested_by
            ask.thread.ask(call(order_id, id="call", name=tool.name, **args))
            [request] = ask.thread.pending()
            return request.id

        return ask

    def token(self, name, *roles):
        return self.inbox.add_reviewer(name, roles=roles)

    def client(self, name=None, *roles):
        client = Client(self.app, base_url=f"http://127.0.0.1{PREFIX}")
        if name:
            assert client.post("/sign-in", data={"token": self.token(name, *roles)}).is_success
        return client


class Client(TestClient):
    """A browser without script."""

    def send_form(self, path, **fields):
        [csrf, *_] = re.findall('name="csrf" value="([^"]+)"', self.get("/history").text)
        return self.post(path, data={"csrf": csrf, **fields})

    def listed(self, path="/"):
        return re.findall('id="d-([0-9a-f]{32})"', self.get(path).text)

    @staticmethod
    def words(response):
        parts = []
        parser = HTMLParser()
        parser.handle_data = parts.append
        parser.feed(response.text)
        return " ".join("".join(parts).split())


@pytest.fixture
def office(request, tmp_path, monkeypatch):
    """On SQLite, unless it is parametrized with "postgres"."""
    monkeypatch.delenv("APPROVALS_AUDIT_KEY", raising=False)
    url = f"sqlite:///{tmp_path}/approvals.db"
    if getattr(request, "param", None) == "postgres":
        url = request.getfixturevalue("postgres_url")
    with Inbox(url) as inbox:
        yield Office(inbox)


@pytest.fixture
def refunds(office):
    """Gives `ask(amount)` for a tool that takes grants. It returns the id, granted or not."""

    def refunds(**options):
        @requires_approval(**{"grants": True, **options})
        def refund(amount: float, currency: str = "EUR") -> str:
            """Refund an amount."""
            return "done"

        office._graphs += 1
        graph = build("toolnode", [refund], InMemorySaver())
        graph = office.inbox.attach(graph, name=f"graph-{office._graphs}")

        def ask(amount, requested_by=None):
            thread = Thread(graph)
            thread.config["configurable"]["requested_by"] = requested_by
            thread.ask({"name": "refund", "args": {"amount": amount}, "id": "call"})
            [request] = history(graph, thread.config)
            return request.id

        return ask

    return refunds


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def url(office):
    server = uvicorn.Server(uvicorn.Config(office.app, log_level="error", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}{office.prefix}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield address
        server.should_exit = True
        thread.join()


@pytest.fixture
def visitor(browser, office, url):
    """Gives a page on which a new reviewer has signed in by link."""
    contexts, faults = [], []

    def check_request(request):
        if not request.url.startswith(f"{url}/"):
            faults.append(request.url)

    def check_console(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def visitor(name, *roles, **options):
        office.token(name, *roles)
        contexts.append(context := browser.new_context(**options))
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        page.on("request", check_request)
        page.on("console", check_console)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(office.inbox.sign_in_link(name, page_url=url))
        assert "token" not in page.url
        go(page, "Enter")
        return page

    yield visitor
    for context in contexts:
        context.close()
    assert faults == []

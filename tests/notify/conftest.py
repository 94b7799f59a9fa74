import json
import os
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from inbox.conftest import agent, inbox_url, shop  # noqa: F401
from support.mail_server import MailServer

from langgraph_approvals import _clock
from langgraph_approvals.inbox import Inbox, Slack, Webhook, Worker
from langgraph_approvals.inbox._notify import dispatcher
from langgraph_approvals.inbox._store import digests


@dataclass
class Post:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Endpoint(ThreadingHTTPServer):
    """A receiver on loopback. `answer(post)` gives (status, headers, body), or yields raw bytes."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.posts = []
        self.answer = lambda post: (204, {}, b"")
        self.released = threading.Event()

    def handle_error(self, *_):
        pass  # a client that hangs up

    def hang(self, post):
        self.released.wait()
        return 204, {}, b""

    def kinds(self):
        return [post.json["type"].removeprefix("approval.") for post in self.posts]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        post = Post(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        self.server.posts.append(post)
        answer = self.server.answer(post)
        if not isinstance(answer, tuple):
            for chunk in answer:
                self.wfile.write(chunk)
            return
        status, headers, content = answer
        self.send_response(status)
        for name, value in {"content-length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def direct_and_patient(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(dispatcher, "PATIENCE", 120)


@pytest.fixture
def endpoints():
    with ExitStack() as stack:

        def new():
            server = stack.enter_context(Endpoint())
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            stack.callback(server.released.set)
            return server

        yield new


@pytest.fixture
def endpoint(endpoints):
    return endpoints()


@pytest.fixture
def slack(endpoints):
    made = endpoints()
    made.answer = lambda post: (200, {}, b'{"ok": true, "channel": "C1", "ts": "1.1"}')
    return made


@pytest.fixture
def receivers(endpoint, slack):
    secrets = {"token": "xoxb-1", "signing_secret": "s", "api_url": slack.url}
    return [
        Webhook(endpoint.url, secret="whsec_" + "c2VjcmV0" * 5),
        Slack(**secrets, channel="C1", page_url=endpoint.url, reviewers={}),
    ]


@pytest.fixture
def smtp():
    with MailServer() as server:
        yield server


@pytest.fixture
def at_once(monkeypatch):
    """No mail waits for a burst to end."""
    for name in ("QUIET", "QUIET_IN_BURST", "PACE"):
        monkeypatch.setattr(digests, name, timedelta(0))


class StillClock:
    def __init__(self):
        self.now = _clock.now()

    def advance(self, **span):
        self.now += timedelta(**span)


@pytest.fixture
def still(monkeypatch):
    """The library's clock moves only when the test says so."""
    clock = StillClock()
    monkeypatch.setattr(_clock, "now", lambda: clock.now)
    return clock


@pytest.fixture
def inbox(inbox_url, receivers):  # noqa: F811
    with Inbox(inbox_url, notify=receivers) as made:
        yield made


@pytest.fixture
def work(inbox):
    """One pass of a worker, and all of its deliveries."""

    def work():
        resumed = inbox.resume_ready()
        inbox._dispatcher.close()
        return resumed

    return work


@pytest.fixture
def working():
    @contextmanager
    def working(inbox, **options):
        worker = Worker(inbox, **options)
        thread = threading.Thread(target=worker.run)
        thread.start()
        try:
            yield
        finally:
            worker.stop()
            thread.join()

    return working

"""A request reaches a stand-in for Slack, and a webhook, on loopback."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_approvals import requires_approval
from langgraph_approvals.inbox import Inbox, Slack, Webhook

os.environ["no_proxy"] = "*"
posts = {}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        posts[self.path] = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"ok": true, "channel": "C1", "ts": "1.1"}')


@requires_approval
def pay(amount: int) -> str:
    """Pay."""
    return "paid"


server = HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
url = f"http://127.0.0.1:{server.server_port}"
slack = Slack(token="t", signing_secret="s", channel="C1", page_url=url, reviewers={}, api_url=url)
webhook = Webhook(f"{url}/hook", secret="whsec_" + "abcd" * 8)

builder = StateGraph(MessagesState).add_edge(START, "pay")
builder.add_node("pay", lambda state: {"messages": [pay.invoke({"amount": 5})]})
with Inbox(notify=[slack, webhook]) as inbox:
    graph = inbox.attach(builder.compile(checkpointer=InMemorySaver()), name="payments")
    graph.invoke({"messages": []}, {"configurable": {"thread_id": "1"}})
    inbox.resume_ready()

assert posts["/chat.postMessage"]["text"] == "Decision needed: pay", posts
assert posts["/hook"]["data"]["args"] == {"amount": 5}, posts

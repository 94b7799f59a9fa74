"""A real Agent Server on loopback."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from langgraph_sdk import get_sync_client

from .postgres import free_port


class Server:
    def __init__(self, folder, url, process):
        self.folder, self.url, self._process = folder, url, process
        self.client = get_sync_client(url=url, api_key=None)

    def client_of(self, user):
        return get_sync_client(url=self.url, api_key=None, headers={"x-user": user})

    def ask(self, *steps, wait=True, user=None, graph="agent", **options):
        client = self.client_of(user) if user else self.client
        thread_id = client.threads.create()["thread_id"]
        message = {"type": "human", "content": "please", "additional_kwargs": {"steps": steps}}
        start = client.runs.wait if wait else client.runs.create
        start(thread_id, graph, input={"messages": [message]}, **options)
        return thread_id

    def effects(self, order_id):
        path = self.folder / "effects"
        lines = path.read_text().splitlines() if path.exists() else []
        return [line for line in lines if line.split()[0] == order_id]

    def kill(self):
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


@contextmanager
def serving(folder, port, command, settings, ready):
    """Run a server's command, with the tests' support on its path, until it answers at `ready`."""
    paths = [str(Path(__file__).parents[1]), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    path = folder / f"log-{port}"
    with path.open("wb") as log:
        process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            cwd=folder,
            env={**os.environ, **settings, "PYTHONPATH": os.pathsep.join(filter(None, paths))},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    server, deadline = Server(folder, f"http://127.0.0.1:{port}", process), time.monotonic() + 180
    try:
        while True:
            assert process.poll() is None, path.read_text()
            assert time.monotonic() < deadline, path.read_text()
            with suppress(httpx.TransportError):
                if httpx.get(server.url + ready, trust_env=False).is_success:
                    break
            time.sleep(0.2)
        yield server
    finally:
        server.kill()


def langgraph_dev(folder, app, **settings):
    """Serve the text of a module, in which SERVER_URL stands for the server's address."""
    if not importlib.util.find_spec("langgraph_api"):
        pytest.skip("needs langgraph-cli[inmem]")
    port = free_port()
    (folder / "app.py").write_text(app.replace("SERVER_URL", f"http://127.0.0.1:{port}"))
    settings = {"dependencies": ["."], "graphs": {"agent": "./app.py:graph"}, **settings}
    (folder / "langgraph.json").write_text(json.dumps(settings))
    offline = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1"}
    options = ["--no-browser", "--no-reload", "--n-jobs-per-worker", "4"]
    command = [sys.executable, "-m", "langgraph_cli", "dev", *options]
    return serving(folder, port, command, offline, "/ok")

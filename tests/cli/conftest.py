import io
import json
import sys
from dataclasses import dataclass

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from support.harness import Shop, Thread, build

from langgraph_approvals._cli.app import run
from langgraph_approvals.inbox import Inbox


@pytest.fixture(autouse=True)
def plain_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("APPROVALS_DB", "APPROVALS_AUDIT_KEY", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def inbox(request, monkeypatch):
    """The inbox that the commands find: on SQLite, unless a test is parametrized otherwise."""
    if getattr(request, "param", "sqlite") == "postgres":
        url = request.getfixturevalue("postgres_url")
        monkeypatch.setenv("APPROVALS_DB", url)
    else:
        url = "sqlite:///approvals.db"
    with Inbox(url) as made:
        yield made


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def ask(inbox):
    """`ask(tool, call, ...)` has a new thread make each call, and returns the requests' ids."""
    saver = InMemorySaver()

    def ask(tool, *calls, **options):
        graph = inbox.attach(build("toolnode", [tool], saver), name=tool.name, **options)
        threads = [Thread(graph) for _ in calls]
        for thread, call in zip(threads, calls, strict=True):
            thread.ask(call)
        return [thread.history()[0].id for thread in threads]

    return ask


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def approvals(capsys, monkeypatch):
    """Run a command line. It must succeed, or with `fails`, end in one line with those words."""

    def approvals(*args, typed="", fails=None):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        capsys.readouterr()
        ran = Ran(run(args), *capsys.readouterr())
        if fails is None:
            assert ran.status == 0, ran.err
        else:
            assert ran.status != 0, ran.out
            [line] = ran.err.splitlines()
            assert line.startswith("Error: ") and fails in line, line
        return ran

    return approvals

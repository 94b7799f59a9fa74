"""An inbox of 0.1.0 is migrated whole, and a process of 0.1.0 can no longer use it."""

import io
import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from sqlalchemy import MetaData, create_engine, exc, text
from stored_graphs import AUDIT_KEY, ask, config, graphs

from langgraph_approvals.inbox import Inbox
from langgraph_approvals.inbox._store import migrations

# What 0.1.0 needs before it writes or verifies, reads a call, takes a thread, or delivers.
FIRST_STATEMENTS = [
    "SELECT identity, seq, hash, key_id, changes, stops FROM approvals_head",
    "SELECT id, graph, heartbeat, is_async, owed, pruned FROM approvals_calls",
    "SELECT graph, thread_key, due_at, owner, leased_until FROM approvals_wakes",
    "SELECT id, call_id, receiver, due_at, seq, kind, owner FROM approvals_outbox",
]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "0.1.0", tmp_path / "copy")


@pytest.fixture(params=["sqlite", "postgres"])
def old(request, folder):
    """An engine on the stored inbox, as 0.1.0 left it."""
    stored = engine = create_engine(f"sqlite:///{folder}/inbox.db")
    if request.param == "postgres":
        url = request.getfixturevalue("postgres_url")
        engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
        with stored.connect() as source, engine.begin() as target:
            migrations.upgrade(target, migrations.stored_revision(source))
            schema = MetaData()
            schema.reflect(target)
            for table in schema.sorted_tables:
                target.execute(table.delete())
                for row in source.execute(table.select()).mappings():
                    target.execute(table.insert(), dict(row))
    yield engine
    stored.dispose()
    engine.dispose()


def migrated(old):
    return Inbox(old.url.render_as_string(), audit_key=AUDIT_KEY)


def test_every_old_anchor_holds_and_the_work_goes_on(old, folder):
    with old.connect() as connection:
        chain = connection.execute(text("SELECT seq, hash FROM approvals_events ORDER BY 1")).all()
    effects = []
    with migrated(old) as inbox, SqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver:
        graph = inbox.attach(graphs(saver, effects)["toolnode"], name="shop")
        assert inbox.verify_audit().anchor == "{}:{}".format(*chain[-1])
        [voted] = inbox.pending()
        assert ask(graph, "again", "wire P") == [], "the pruned request still holds its key"
        [new] = ask(graph, "new", "refund N")
        assert inbox.pending(after=voted.id) == [inbox.get(new.id)]
        inbox.decide(voted.id, "approve", by="ben", roles=["finance"])
        assert inbox.resume_ready() == 2
        assert sorted(effects, key=str) == [("D", "4111", 3), "V"]
        assert graph.get_state(config("decided")).values["messages"][-1].content == "done"
        assert inbox.prune(older_than=timedelta(0)) == 4

        assert all(inbox.verify_audit(anchor=f"{seq}:{link}") for seq, link in chain)
        inbox.export_audit(file := io.StringIO())
    lines = [json.loads(line) for line in file.getvalue().splitlines()]
    assert [(line["seq"], line["hash"]) for line in lines[: len(chain)]] == chain


@pytest.mark.parametrize("statement", FIRST_STATEMENTS)
def test_a_process_of_the_old_release_gets_an_error(old, statement):
    with old.connect() as running:
        running.execute(text(statement)).all()
        running.commit()
        migrated(old).close()
        with pytest.raises(exc.DBAPIError, match="column"):
            running.execute(text(statement))

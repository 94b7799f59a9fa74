"""The key with which 0.1.0 signed can be replaced."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from stored_graphs import AUDIT_KEY

from langgraph_approvals.inbox import Inbox


def test_an_old_anchor_holds_under_a_new_key(tmp_path):
    path = shutil.copytree(Path(__file__).parent / "0.1.0", tmp_path / "copy") / "inbox.db"
    with closing(sqlite3.connect(path)) as old:
        seq, link = old.execute("SELECT max(seq), hash FROM approvals_events").fetchone()
    with Inbox(f"sqlite:///{path}", audit_key=["new", AUDIT_KEY]) as inbox:
        inbox.decide(inbox.pending()[0].id, "approve", by="ben", roles=["finance"])
        report = inbox.verify_audit(anchor=f"{seq}:{link}")
    assert (report.ok, report.first_key_since) == (True, seq + 1)

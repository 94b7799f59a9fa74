"""What a release has pruned and erased still verifies, also after more of the same."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from stored_emptied import refund
from stored_plans import opened


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "0.3.0" / "emptied", tmp_path / "copy")


def test_both_events_have_a_product(folder):
    with closing(sqlite3.connect(folder / "inbox.db")) as database:
        rows = database.execute("SELECT type, content FROM approvals_events WHERE call_id IS NULL")
        fields = {kind: json.loads(content)["fields"] for kind, content in rows}
    assert "1" not in (fields["pruned"]["product"], fields["forgotten"]["product"])


def test_the_record_verifies_before_and_after_a_new_prune_and_erasure(folder):
    anchor = (folder / "anchor.txt").read_text().strip()
    with opened(folder) as shop:
        inbox = shop.inbox
        assert inbox.verify_audit(anchor=anchor).ok
        assert inbox.prune(older_than=timedelta(0)) == 1
        refund(shop, "new")
        for thread_id in ("pruned", "new"):
            assert inbox.forget(thread_id=thread_id, by="ana").erased == 1
        assert inbox.verify_audit(anchor=anchor).ok

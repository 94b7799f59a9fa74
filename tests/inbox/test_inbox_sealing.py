"""Events on PostgreSQL, between their commit and their link into the chain."""

import io
import json
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from datetime import timedelta

import psycopg
import pytest
import store_process
from store_process import ask

from langgraph_approvals.inbox import Inbox
from langgraph_approvals.inbox._store import sealing

KEY = "secret"


@pytest.fixture
def sql(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield lambda statement: connection.execute(statement.replace("EVENTS", "approvals_events"))


@pytest.fixture
def inbox(postgres_url, monkeypatch):
    """Two sealed events, and then four unsealed ones, each pair a request and its rejection."""
    monkeypatch.delenv("APPROVALS_AUDIT_KEY", raising=False)
    monkeypatch.setattr(sealing, "DELAY", 600)
    with Inbox(postgres_url, audit_key=KEY) as made:
        for number in range(3):
            made.decide(ask(made).id, "reject", by="ana")
            if number == 0:
                made._store.sealer.now()
        yield made


def unsealed(sql):
    return sql("SELECT h.seq - s.seq FROM approvals_head h, approvals_seal s").fetchone()[0]


def found(report):
    return [(finding.kind, finding.seq) for finding in report.findings]


def hashes(inbox):
    inbox.export_audit(file := io.StringIO())
    return [json.loads(line)["hash"] for line in file.getvalue().splitlines()]


def read_only(url):
    return closing(Inbox(f"{url}?options=-c%20default_transaction_read_only=on", audit_key=KEY))


def swapped(first, second):
    return (
        f"UPDATE EVENTS SET seq = -seq WHERE seq IN ({first}, {second}); "
        f"UPDATE EVENTS SET seq = {first + second} + seq WHERE seq < 0"
    )


def cut_out(seq):
    steps = [f"UPDATE EVENTS SET seq = {n - 1} WHERE seq = {n}" for n in range(seq + 1, 7)]
    return "; ".join(
        [f"DELETE FROM EVENTS WHERE seq = {seq}", *steps, "UPDATE approvals_head SET seq = 5"]
    )


COPIED = (
    "CREATE TEMP TABLE copy AS SELECT * FROM EVENTS WHERE seq = 4; UPDATE copy SET seq = 7; "
    "INSERT INTO EVENTS SELECT * FROM copy; UPDATE approvals_head SET seq = 7"
)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("SELECT 1", []),
        ("UPDATE EVENTS SET skeleton = replace(skeleton, 'ana', 'bo') WHERE seq = 4", [4]),
        ("UPDATE EVENTS SET content = replace(content, 'args', 'arms') WHERE seq = 3", [3]),
        ("UPDATE EVENTS SET at = 9000000000000000000 WHERE seq = 6", [6]),
        ("UPDATE EVENTS SET key_id = 'another' WHERE seq = 3", [3]),
        ("DELETE FROM EVENTS WHERE seq = 4", [4]),
        ("DELETE FROM EVENTS WHERE seq = 6", [6]),
        (swapped(3, 4), [3, 4]),
        (cut_out(3), [3]),
        (COPIED, [7]),
    ],
)
def test_tampering_before_the_seal_is_found_before_it_and_after(
    inbox, postgres_url, sql, statement, expected
):
    sql(statement)
    with read_only(postgres_url) as reader:
        before = reader.verify_audit()
    assert unsealed(sql) > 0
    after = inbox.verify_audit()
    assert [seq for _, seq in found(before)] == [seq for _, seq in found(after)] == expected
    ask(inbox)
    assert [seq for _, seq in found(inbox.verify_audit())] == expected
    assert unsealed(sql) == 0


def test_sealed_events_cannot_be_passed_off_as_new_ones_to_be_signed_again(inbox, sql):
    assert inbox.verify_audit()
    sql(cut_out(4))
    sql("UPDATE approvals_seal SET seq = 3, hash = (SELECT hash FROM EVENTS WHERE seq = 3)")
    assert found(inbox.verify_audit()) == [("changed", 4), ("changed", 5)]


def test_who_cannot_seal_exports_every_event_and_no_hash_that_will_change(inbox, postgres_url):
    with read_only(postgres_url) as reader, Inbox(postgres_url) as keyless:
        early, report = hashes(keyless), reader.verify_audit()
        assert hashes(reader) == early
    final = hashes(inbox)
    assert None not in final
    assert early == [*final[:2], None, None, None, None]
    assert (report.events, report.anchor) == (6, f"2:{final[1]}")
    assert inbox.verify_audit(anchor=report.anchor).anchor == f"6:{final[5]}"


def test_a_prune_of_unsealed_events_verifies(inbox, sql):
    sql("UPDATE approvals_calls SET owed = NULL")
    assert inbox.prune(older_than=timedelta(0)) == 3
    assert inbox.verify_audit().findings == []


def test_a_seal_that_was_overtaken_changes_nothing(inbox, postgres_url, sql, monkeypatch):
    sealer, link = inbox._store.sealer, sealing.Sealer._link

    def overtaken(*args):
        monkeypatch.setattr(sealing.Sealer, "_link", link)
        ask(inbox)
        sealer.now()
        link(*args)

    monkeypatch.setattr(sealing.Sealer, "_link", overtaken)
    sealer.now()
    assert unsealed(sql) == 0
    assert inbox.verify_audit()


@contextmanager
def after_a_slower_seal(inbox, monkeypatch):
    """Another sealer has read the events so far, and links them once the next one has read more."""
    link, has_read, may_link = sealing.Sealer._link, threading.Event(), threading.Event()
    slower = threading.Thread(target=inbox._store.sealer.now)

    def in_turn(*args):
        if threading.current_thread() is slower:
            has_read.set()
            may_link.wait(30)
        elif not may_link.is_set():
            may_link.set()
            slower.join(0.5)  # unless it has to wait for this one
        link(*args)

    monkeypatch.setattr(sealing.Sealer, "_link", in_turn)
    slower.start()
    assert has_read.wait(30)
    inbox.decide(ask(inbox).id, "reject", by="ana")
    yield
    slower.join()


def test_a_seal_that_a_shorter_one_has_overtaken_goes_on(inbox, sql, monkeypatch):
    with after_a_slower_seal(inbox, monkeypatch):
        inbox._store.sealer.now()
    assert unsealed(sql) == 0


def test_a_prune_beside_another_seal_verifies(inbox, sql, monkeypatch):
    with after_a_slower_seal(inbox, monkeypatch):
        sql("UPDATE approvals_calls SET owed = NULL")
        assert inbox.prune(older_than=timedelta(0)) == 4
    assert inbox.verify_audit().findings == []


def test_a_forget_beside_another_seal_verifies(inbox, monkeypatch):
    thread_id = inbox.get(ask(inbox).id).thread_id
    with after_a_slower_seal(inbox, monkeypatch):
        assert inbox.forget(thread_id=thread_id, by="ana").erased > 0
    assert inbox.verify_audit().findings == []


def test_more_than_a_batch_is_sealed(inbox, sql, monkeypatch):
    monkeypatch.setattr(sealing, "_UNSEALED", sealing._UNSEALED.limit(3))
    inbox._store.sealer.now()
    assert unsealed(sql) == 0


def test_closing_seals(inbox, sql):
    inbox.close()
    assert unsealed(sql) == 0


def test_a_writer_seals_by_itself_and_again_after_an_outage(postgres, postgres_url, until):
    def is_sealed():
        with psycopg.connect(postgres_url) as connection:
            return not unsealed(connection.execute)

    with Inbox(postgres_url) as inbox:
        ask(inbox)
        until(is_sealed, 20)
        ask(inbox)
        postgres.stop()
        inbox._store.sealer._attempt(again=True)
        postgres.start()
        until(is_sealed, 20)


@pytest.mark.full
def test_a_process_seals_as_it_ends_and_the_next_seals_for_one_that_was_killed(
    postgres_url, sql, until
):
    for job, left in (("ask", 0), ("die", 1)):
        subprocess.run([sys.executable, store_process.__file__, postgres_url, job], check=True)
        assert unsealed(sql) == left
    with Inbox(postgres_url):
        until(lambda: not unsealed(sql), 20)


def test_sqlite_seals_as_it_writes(tmp_path):
    with Inbox(f"sqlite:///{tmp_path}/inbox.db") as inbox:
        ask(inbox)
        with inbox._store.database.connect() as connection:
            assert unsealed(connection.exec_driver_sql) == 0


def test_an_event_of_the_inbox_itself_is_never_there_to_be_copied_unsealed(inbox, sql):
    inbox.pause(by="ana")
    sql(COPIED.replace("= 7", "= 8").replace("= 4", "= 7"))
    assert found(inbox.verify_audit()) == [("changed", 8)]

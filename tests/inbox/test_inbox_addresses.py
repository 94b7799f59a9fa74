"""The forms in which an inbox is told where its database is."""

import sqlite3
import traceback
from urllib.parse import quote

import pytest
from psycopg.conninfo import conninfo_to_dict
from support.postgres import free_port

from langgraph_approvals import ApprovalError
from langgraph_approvals.inbox import Inbox, InboxUnavailable


@pytest.mark.parametrize("inbox_url", ["postgres"], indirect=True)
def test_each_of_libpqs_forms_opens_the_same_inbox(inbox_url):
    forms = [
        "postgresql://{login}@{host}:{down},{host}:{port}/{dbname}?target_session_attrs=primary",
        "postgres://{login}@{host}:{port},[::1]:{down}/{dbname}",
        "postgresql+psycopg://{login}@{host}:{down},{host}:{port}/{dbname}",
        "postgresql://{login}@/{dbname}?host={host}:{down}&host={host}:{port}",
        "postgresql://{login}@%31%32%37.0.0.1:{port}/{dbname}",
        "postgresql://{host}:{port}/{dbname}?user={user}&password={password}&application_name=a%40b",
        "postgresql:///{dbname}?host={host}&port={port}&user={user}&password={password}",
        "host={host},{host} port={port} dbname={dbname} user={user} password='{password}'",
    ]
    parts = {"password": "unused", "down": free_port(), **conninfo_to_dict(inbox_url)}
    parts["login"] = f"{parts['user']}:{quote(parts['password'], safe='')}"
    with Inbox(inbox_url) as first:
        first.add_reviewer("ana")
    for form in forms:
        with Inbox(form.format(**parts)) as inbox:
            assert [each.name for each in inbox.reviewers()] == ["ana"], form


@pytest.mark.parametrize(
    ("form", "error"),
    [
        ("postgresql://ana:hush@{at},{at}/db", "inbox at postgresql://ana:***@{at},{at}/db "),
        ("postgresql://{at},{at}/db?password=hush", "inbox at postgresql://{at},{at}/db "),
        ("postgresql://{at}/db?password=a@hush", "inbox at postgresql://{at}/db "),
        ("host=127.0.0.1 port={port} user=ana password=hush", "postgresql://ana:***@{at}/ "),
        ("host=127.0.0.1 port={port} password=a hush", "not the URL"),
        ("postgresql://ana:a@hush@{at}/db", "write @ as %40"),
        ("postgresql://ana:a@hush/b@{at}/db", "write @ as %40"),
        ("postgresql://ana:hush/hush@{at},{at}/db", "/ as %2F"),
        ("postgresql://ana:1/hush@{at},{at}/db", "/ as %2F"),
        ("postgresql://ana:%hush@{at},{at}/db", "% as %25"),
    ],
)
def test_no_error_shows_the_password(form, error):
    port = free_port()
    given, expected = (text.format(at=f"127.0.0.1:{port}", port=port) for text in (form, error))
    with pytest.raises((ValueError, InboxUnavailable)) as raised:
        Inbox(given).reviewers()
    assert expected in str(raised.value)
    assert "hush" not in "".join(traceback.format_exception(raised.value))


def test_an_old_sqlite_is_refused_on_opening(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(ApprovalError, match=r"needs SQLite 3\.35 or later.*has 3\.34\.1"):
        Inbox(f"sqlite:///{tmp_path}/approvals.db")
    assert list(tmp_path.iterdir()) == []

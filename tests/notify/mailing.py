"""What the tests of e-mail share."""

import pytest
from support.harness import call

from langgraph_approvals.inbox import Email

PAGES = "https://approvals.invalid/ops"
ANA, BO, CY = "ana@example.com", "bo@example.com", "cy@example.com"
sqlite_only = pytest.mark.parametrize("inbox_url", ["sqlite"], indirect=True)
postgres_in_full = pytest.mark.parametrize(
    "inbox_url", ["sqlite", pytest.param("postgres", marks=pytest.mark.full)], indirect=True
)


def mailer(url, **options):
    usual = {"sender": "Approvals <approvals@example.com>", "to": [ANA], "page_url": PAGES}
    return Email(url, **{**usual, **options})


def ask(thread, order="A", **args):
    thread.ask(call(order, **args))
    [request] = thread.pending()
    return request


def backlog(inbox):
    [receiver] = inbox.receivers()
    return receiver.waiting, receiver.dead

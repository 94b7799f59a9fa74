"""The PostgreSQL driver loads with its own libpq, and gets as far as connecting."""

import socket

import psycopg

from langgraph_approvals.inbox import Inbox, InboxUnavailable

assert psycopg.pq.__impl__ == "binary", psycopg.pq.__impl__

# A port that is ours and takes no connection, so that the job needs no server.
with socket.socket() as reserved:
    reserved.bind(("127.0.0.1", 0))
    try:
        Inbox(f"postgresql://ana:secret@127.0.0.1:{reserved.getsockname()[1]}/approvals")
    except InboxUnavailable as error:
        assert isinstance(error.__cause__.orig, psycopg.OperationalError), repr(error.__cause__)
        assert "secret" not in str(error), error
    else:
        raise AssertionError("an inbox opened without a server")

"""The tables of notifications. They hold no address, no secret and nothing that a model wrote."""

from sqlalchemy import BigInteger, Column, Index, Integer, Table, Text

from .columns import AnyText, Moment
from .tables import metadata

# Kept here so that a process without the receivers' settings still writes their notifications.
receivers = Table(
    "approvals_receivers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("kinds", Text, nullable=False),  # separated by spaces
    Column("rests_until", Moment),  # from its last Retry-After
    Column("disabled_at", Moment),  # when it answered 410. Its notifications wait.
)

# A Retry-After that holds for one method of a receiver's API.
rate_limits = Table(
    "approvals_rate_limits",
    metadata,
    Column("receiver", Text, primary_key=True),
    Column("method", Text, primary_key=True),
    Column("until", Moment, nullable=False),
)

# A row points at an event, and goes once it is delivered.
outbox = Table(
    "approvals_outbox",
    metadata,
    Column("id", Text, primary_key=True),
    Column("receiver", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("event_seq", BigInteger, nullable=False, key="seq"),
    Column("call_id", Text, nullable=False),
    Column("request_id", Text, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("due_at", Moment),  # NULL for a dead letter; with an owner, the end of the lease
    Column("owner", Text),
    Column("attempts", Integer, nullable=False),
    Column("error", AnyText),
    Index("approvals_outbox_due", "receiver", "due_at"),
    Index("approvals_outbox_call", "call_id", "receiver"),
)

# The Slack messages that may yet need an update.
messages = Table(
    "approvals_messages",
    metadata,
    Column("receiver", Text, primary_key=True),
    Column("request_id", Text, primary_key=True),
    Column("call_id", Text, nullable=False),
    Column("channel", AnyText, nullable=False),
    Column("ts", AnyText, nullable=False),
)

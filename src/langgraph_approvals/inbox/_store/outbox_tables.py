"""The tables of notifications. They hold no URL, no secret and no copy of a request."""

from sqlalchemy import BigInteger, Column, Index, Integer, Table, Text, bindparam, or_

from ..._model.tenants import EVERY_TENANT
from .columns import AnyText, Moment, fingerprint
from .tables import metadata, tenant_column
from .tenant_scope import TenantScope

_NO_TENANT = "none"

# Kept here so that a process without the receivers' settings still writes their notifications.
receivers = Table(
    "approvals_receivers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("kinds", Text, nullable=False),  # separated by spaces
    Column("rests_until", Moment),  # from its last Retry-After
    Column("disabled_at", Moment),  # when it answered 410. Its notifications wait.
    Column("tenants", Text, nullable=False, server_default=_NO_TENANT),  # see `tenant_words`
)
COVERS = or_(
    receivers.c.tenants == EVERY_TENANT,
    receivers.c.tenants.contains(bindparam("tenant_word", type_=Text)),
)
"""Of a receiver: it is told about the requests of this one tenant."""


def tenant_word(tenant: str) -> str:
    return fingerprint(tenant) if tenant else _NO_TENANT


def tenant_words(scope: TenantScope) -> str:
    """A receiver's tenants as they are stored. No word is a part of another."""
    if scope.stored is None:
        return EVERY_TENANT
    return " ".join(sorted(map(tenant_word, scope.stored)))


# A Retry-After that holds for one method of a receiver's API, or the pace of a tenant's digests.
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
    tenant_column(),
    Column("digest", Text),  # the same in the rows of a digest that may have arrived
    Column("reached", Text),  # fingerprints of the addresses that have it, separated by spaces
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

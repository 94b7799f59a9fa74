"""The ledger, its projections and the workers' queue."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _index(table: str, name: str, *columns: str, where: str = "", unique: bool = False) -> None:
    only = sa.text(where) if where else None
    op.create_index(
        f"approvals_{table}_{name}",
        f"approvals_{table}",
        list(columns),
        unique=unique,
        sqlite_where=only,
        postgresql_where=only,
    )


def upgrade() -> None:
    head = op.create_table(
        "approvals_head",
        sa.Column("identity", sa.Text, primary_key=True),
        *_required(sa.BigInteger, "seq", "changes"),
        *_required(sa.Text, "hash"),
        *_optional(sa.Text, "key_id"),
        *_required(sa.Integer, "stops"),
    )
    first = {"identity": secrets.token_hex(16), "seq": 0, "changes": 0, "hash": "", "stops": 0}
    op.bulk_insert(head, [first])

    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "approvals_events",
        sa.Column("seq", serial, primary_key=True, autoincrement=False),
        *_optional(sa.Text, "call_id", "request_id", "graph", "tool"),
        *_required(sa.BigInteger, "at"),
        *_required(sa.Text, "type", "hash", "skeleton"),
        *_optional(sa.Text, "key_id", "content_hash", "content"),
    )
    _index("events", "call", "call_id", "seq")

    op.create_table(
        "approvals_calls",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.Text, "graph", "thread_key", "tool"),
        *_required(sa.Integer, "version"),
        *_optional(sa.Text, "heartbeat", "held_key"),
        *_required(sa.Boolean, "is_async", "live", "held", "pruned"),
        *_optional(sa.BigInteger, "owed", "timer"),
        *_required(sa.BigInteger, "updated_at"),
    )
    _index("calls", "thread", "thread_key", "graph")
    _index("calls", "key", "held_key", where="held_key IS NOT NULL", unique=True)
    _index("calls", "held", "tool", where="held")

    op.create_table(
        "approvals_requests",
        sa.Column("id", sa.Text, primary_key=True),
        *_required(sa.BigInteger, "seq", "created_at", "urgency", "changed"),
        *_required(sa.Text, "call_id", "graph", "tool", "thread_id", "thread_key"),
        *_required(sa.Text, "mode", "status"),
        *_optional(sa.BigInteger, "expires_at", "decided_at"),
        *_required(sa.Boolean, "unsettled"),
        *_optional(sa.Text, "decided_by", "decision", "stuck", "search"),
    )
    _index("requests", "seq", "seq", unique=True)
    _index("requests", "status", "status", "seq")
    _index("requests", "graph", "graph", "status", "seq")
    _index("requests", "tool", "tool", "status", "seq")
    _index("requests", "thread", "thread_key", "status", "seq")
    _index("requests", "urgency", "status", "urgency", "seq")
    _index("requests", "created", "created_at")
    _index("requests", "changed", "changed")
    _index("requests", "decided", "decided_at", where="decided_at IS NOT NULL")
    _index("requests", "unsettled", "seq", where="unsettled")
    _index("requests", "stuck", "seq", where="stuck IS NOT NULL")

    op.create_table(
        "approvals_deciders",
        sa.Column("request_id", sa.Text, primary_key=True),
        sa.Column("role", sa.Text, primary_key=True),
        *_optional(sa.BigInteger, "since"),
        *_required(sa.BigInteger, "seq", "urgency"),
    )
    _index("deciders", "seq", "role", "seq")
    _index("deciders", "urgency", "role", "urgency", "seq")

    op.create_table(
        "approvals_stops",
        sa.Column("tool", sa.Text, primary_key=True),
        *_required(sa.BigInteger, "at"),
        *_optional(sa.Text, "by"),
    )

    op.create_table(
        "approvals_wakes",
        sa.Column("graph", sa.Text, primary_key=True),
        sa.Column("thread_key", sa.Text, primary_key=True),
        *_required(sa.Text, "thread_id"),
        *_optional(sa.BigInteger, "due_at", "leased_until"),
        *_optional(sa.Text, "owner", "resume"),
        sa.Column("failures", sa.Integer, nullable=False, server_default="0"),
        sa.Column("forced", sa.Boolean, nullable=False, server_default=sa.text("false")),
    )
    _index("wakes", "due", "graph", "due_at")

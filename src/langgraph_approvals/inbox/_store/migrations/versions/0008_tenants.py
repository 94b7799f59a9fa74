"""Tenants. All that is stored so far has none, and its stops hold for every tenant."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for table in ("calls", "requests", "deciders"):
        column = sa.Column("tenant", sa.Text, nullable=False, server_default="")
        op.add_column(f"approvals_{table}", column)
    tenants = sa.Column("tenants", sa.Text, nullable=False, server_default="[]")
    op.add_column("approvals_reviewers", tenants)

    op.drop_index("approvals_calls_key", "approvals_calls")
    _index("calls", "key", "held_key", "tenant", where="held_key IS NOT NULL", unique=True)
    _index("requests", "tenant", "tenant", "status", "seq")
    _index("requests", "tenant_tool", "tenant", "tool", "status", "seq")
    _index("requests", "tenant_graph", "tenant", "graph", "status", "seq")
    _index("requests", "tenant_urgency", "tenant", "status", "urgency", "seq")
    _index("requests", "tenant_decided", "tenant", "decided_at", where="decided_at IS NOT NULL")
    _index("requests", "tenant_unsettled", "tenant", "seq", where="unsettled")
    _index("requests", "tenant_stuck", "tenant", "seq", where="stuck IS NOT NULL")
    _index("deciders", "tenant_seq", "tenant", "role", "seq")
    _index("deciders", "tenant_urgency", "tenant", "role", "urgency", "seq")

    # SQLite cannot change a primary key.
    old = sa.table("approvals_stops", *map(sa.column, ("tool", "at", "by")))
    kept = [{**row, "tenant": ""} for row in op.get_bind().execute(old.select()).mappings()]
    op.drop_table("approvals_stops")
    stops = op.create_table(
        "approvals_stops",
        sa.Column("tool", sa.Text, primary_key=True),
        sa.Column("tenant", sa.Text, primary_key=True, server_default=""),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("by", sa.Text),
    )
    op.bulk_insert(stops, kept)

    activity = op.create_table(
        "approvals_activity",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("changes", sa.BigInteger, nullable=False),
    )
    op.bulk_insert(activity, [{"tenant": "", "changes": 0}])


def _index(
    table: str, name: str, *columns: str, where: str | None = None, unique: bool = False
) -> None:
    only = sa.text(where) if where else None
    op.create_index(
        f"approvals_{table}_{name}",
        f"approvals_{table}",
        list(columns),
        unique=unique,
        sqlite_where=only,
        postgresql_where=only,
    )

"""The chain is sealed apart from its writers, and heartbeats go by the database's clock.

Every write and every check of 0.1.0 reads `head.hash`, every read of a call `calls.heartbeat`, and
every delivery `outbox.seq`. With those gone, a process of that release that still runs gets an
error, and changes nothing.
"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    is_postgres = op.get_bind().dialect.name == "postgresql"
    # First, since it waits for the writers of 0.1.0, and keeps further ones out.
    op.execute("ALTER TABLE approvals_head DROP COLUMN stops")
    op.create_table(
        "approvals_seal",
        sa.Column("identity", sa.Text, primary_key=True),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("hash", sa.Text, nullable=False),
    )
    op.execute("INSERT INTO approvals_seal SELECT identity, seq, hash FROM approvals_head")
    op.execute("ALTER TABLE approvals_head DROP COLUMN hash")

    op.execute("ALTER TABLE approvals_calls DROP COLUMN heartbeat")
    op.add_column("approvals_calls", sa.Column("alive_at", sa.BigInteger))
    now = "extract(epoch FROM clock_timestamp())" if is_postgres else "strftime('%s', 'now')"
    op.execute(f"UPDATE approvals_calls SET alive_at = CAST({now} AS BIGINT) * 1000000 WHERE live")

    op.execute("ALTER TABLE approvals_outbox RENAME COLUMN seq TO event_seq")

    is_open = sa.text("(live OR held OR owed IS NOT NULL)")
    op.create_index(
        "approvals_calls_open",
        "approvals_calls",
        ["thread_key", "graph", "id"],
        sqlite_where=is_open,
        postgresql_where=is_open,
    )
    op.create_index("approvals_events_at", "approvals_events", ["at"])
    op.create_index("approvals_requests_call", "approvals_requests", ["call_id"])
    op.drop_index("approvals_requests_changed")
    op.execute("ALTER TABLE approvals_requests DROP COLUMN changed")

"""Receivers that have answered 410, and rate limits that hold for one method of an API."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("approvals_receivers", sa.Column("disabled_at", sa.BigInteger))
    op.create_table(
        "approvals_rate_limits",
        sa.Column("receiver", sa.Text, primary_key=True),
        sa.Column("method", sa.Text, primary_key=True),
        sa.Column("until", sa.BigInteger, nullable=False),
    )

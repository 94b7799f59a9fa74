"""Leases on threads, which an application's runs take as well as the workers'.

A worker of 0.1.0 knows nothing of them. With `owner` renamed, it can claim no job.
"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.execute("ALTER TABLE approvals_wakes RENAME COLUMN owner TO worker")
    op.create_table(
        "approvals_leases",
        sa.Column("graph", sa.Text, primary_key=True),
        sa.Column("thread_key", sa.Text, primary_key=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("until", sa.BigInteger, nullable=False),
    )

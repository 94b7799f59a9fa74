"""Reviewers who sign in through a provider, and what pages call them."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("approvals_reviewers", sa.Column("subject", sa.Text))
    op.create_index("approvals_reviewers_subject", "approvals_reviewers", ["subject"], unique=True)
    op.create_table(
        "approvals_labels",
        sa.Column("person", sa.Text, primary_key=True),
        sa.Column("label", sa.Text, nullable=False),
    )

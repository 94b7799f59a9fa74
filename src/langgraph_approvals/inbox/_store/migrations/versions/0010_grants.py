"""The inbox's grants, what they have spent, and when reviewers were revoked."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "approvals_grants",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("changed", sa.BigInteger, nullable=False),
        sa.Column("tool", sa.Text, nullable=False),
        sa.Column("graph", sa.Text),
        sa.Column("tenant", sa.Text, nullable=False, server_default=""),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("person", sa.Text, nullable=False),
        sa.Column("roles", sa.Text, nullable=False),
        sa.Column("follows_reviewer", sa.Boolean, nullable=False),
        sa.Column("terms", sa.Text, nullable=False),
        sa.Column("salt", sa.Text, nullable=False),
        sa.Column("given_at", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.BigInteger),
        sa.Column("per", sa.BigInteger),
        sa.Column("spent", sa.Text, nullable=False),
        sa.Column("suspended_by", sa.Text),
        sa.Column("revoked_at", sa.BigInteger),
        sa.Column("revoked_by", sa.Text),
    )
    op.create_index("approvals_grants_changed", "approvals_grants", ["tenant", "tool", "changed"])
    op.create_index("approvals_grants_person", "approvals_grants", ["person"])
    suspended = sa.text("suspended_by IS NOT NULL AND revoked_at IS NULL")
    op.create_index(
        "approvals_grants_suspended",
        "approvals_grants",
        ["tenant"],
        sqlite_where=suspended,
        postgresql_where=suspended,
    )
    op.create_table(
        "approvals_grant_uses",
        sa.Column("grant_id", sa.Text, primary_key=True),
        sa.Column("at", sa.BigInteger, primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("before", sa.Text, nullable=False),
    )
    op.create_table(
        "approvals_grant_samples",
        sa.Column("grant_id", sa.Text, primary_key=True),
        sa.Column("question", sa.Text, primary_key=True),
    )
    op.create_table(
        "approvals_revocations",
        sa.Column("person", sa.Text, primary_key=True),
        sa.Column("at", sa.BigInteger, nullable=False),
    )

"""Reviewers, their sessions and sign-in links, and the key for CSRF tokens."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "approvals_reviewers",
        sa.Column("person", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("roles", sa.Text, nullable=False),
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    op.create_index("approvals_reviewers_token", "approvals_reviewers", ["token_hash"], unique=True)
    op.create_table(
        "approvals_sessions",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
    )
    op.create_index("approvals_sessions_expiry", "approvals_sessions", ["expires_at"])
    keys = op.create_table(
        "approvals_keys",
        sa.Column("purpose", sa.Text, primary_key=True),
        sa.Column("secret", sa.Text, nullable=False),
    )
    op.bulk_insert(keys, [{"purpose": "csrf", "secret": secrets.token_hex(32)}])

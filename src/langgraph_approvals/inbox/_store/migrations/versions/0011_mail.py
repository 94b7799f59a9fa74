"""Receivers' tenants, and what digests need. Receivers so far cover requests without a tenant."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    tenants = sa.Column("tenants", sa.Text, nullable=False, server_default="none")
    op.add_column("approvals_receivers", tenants)
    tenant = sa.Column("tenant", sa.Text, nullable=False, server_default="")
    for column in (tenant, sa.Column("digest", sa.Text), sa.Column("reached", sa.Text)):
        op.add_column("approvals_outbox", column)

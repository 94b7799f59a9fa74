"""Alembic runs this file for `upgrade`."""

from alembic import context

from langgraph_approvals.inbox._store.migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()

"""Counting changes for each tenant apart, so that a page hears of no other tenant's."""

from sqlalchemy import Connection, bindparam, func, select, text, update

from ..._model.tenants import EVERY_TENANT
from .columns import AnyText
from .tables import activity, calls, head
from .tenant_scope import TenantScope

a, c = activity.c, calls.c
# As text, since SQLAlchemy has an upsert for each dialect.
COUNT = text(
    "INSERT INTO approvals_activity (tenant, changes) VALUES (:tenant, 1) "
    "ON CONFLICT (tenant) DO UPDATE SET changes = approvals_activity.changes + 1"
).bindparams(bindparam("tenant", type_=AnyText))
_OF_JOB = select(c.tenant).where(c.thread_key == bindparam("t"), c.graph == bindparam("g"))
COUNT_FOR_JOB = update(activity).where(a.tenant.in_(_OF_JOB)).values(changes=a.changes + 1)


def cursor(connection: Connection, scope: TenantScope) -> int:
    if scope.stored is None:
        return int(connection.execute(select(head.c.changes)).scalar_one())
    theirs = a.tenant.in_([*scope.stored, EVERY_TENANT])
    return int(connection.scalar(select(func.sum(a.changes)).where(theirs)) or 0)

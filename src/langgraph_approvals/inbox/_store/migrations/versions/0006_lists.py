"""What lists are narrowed by: who decided, for whom a request waits, and a search without accents.

The columns are worked out from the events, which are left as they are.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import sqlalchemy as sa
from alembic import op

from langgraph_approvals._model.errors import ApprovalError
from langgraph_approvals._model.state import fold
from langgraph_approvals.inbox._store import chain, projections
from langgraph_approvals.inbox._store.columns import AnyText

revision = "0006"
down_revision = "0005"

_BATCH = 500
_ADDED = {"reviewers": AnyText, "not_for": sa.Text, "happened": sa.Boolean}
calls = sa.table("approvals_calls", sa.column("id"), sa.column("pruned", sa.Boolean))
events = sa.table("approvals_events", *map(sa.column, ("seq", "call_id", "skeleton", "content")))
requests = sa.table(
    "approvals_requests",
    sa.column("id"),
    sa.column("search", AnyText),
    *(sa.column(name, kind) for name, kind in _ADDED.items()),
)


def upgrade() -> None:
    for name, kind in {**_ADDED, "assignee": AnyText}.items():
        op.add_column("approvals_requests", sa.Column(name, kind))
    assigned = sa.text("assignee IS NOT NULL")
    op.create_index(
        "approvals_requests_assignee",
        "approvals_requests",
        ["assignee", "status"],
        sqlite_where=assigned,
        postgresql_where=assigned,
    )
    execute, last = op.get_bind().execute, ""
    page = sa.select(calls).order_by(calls.c.id).limit(_BATCH)
    while pruned := {row.id: row.pruned for row in execute(page.where(calls.c.id > last))}:
        streams = defaultdict(list)
        of_page = sa.select(events).where(events.c.call_id.in_(pruned)).order_by(events.c.seq)
        for event in execute(of_page):
            streams[event.call_id].append((event.skeleton, event.content))
        rows = [row for call, stream in streams.items() for row in _rows(stream, pruned[call])]
        if rows:
            execute(requests.update().where(requests.c.id == sa.bindparam("request")), rows)
        last = [*pruned][-1]


def _rows(stream: Sequence[tuple[str, str | None]], is_pruned: bool) -> Iterator[dict[str, object]]:
    try:
        for request in fold(chain.join(*event) for event in stream).requests:
            columns = projections.changing_columns(request)
            search = None if is_pruned else projections.search_text(request)
            yield {"request": request.id, "search": search, **{n: columns[n] for n in _ADDED}}
    except (ApprovalError, AttributeError, LookupError, TypeError, ValueError):
        return  # a damaged record must not keep `approvals audit verify` from opening the inbox

"""The few calls of a thread that its own grants have yet to hear of."""

from collections.abc import Collection

from sqlalchemy import bindparam, exists, select

from ..._ledger.protocol import Stream
from ...inbox._store import reading
from ...inbox._store.columns import fingerprint
from ...inbox._store.store import Store
from ...inbox._store.tables import calls, events, requests

# The text may also stand in a reviewer's `data`. Such a call is read for nothing.
_SAYS_REMEMBER = exists().where(
    events.c.call_id == requests.c.call_id,
    events.c.request_id == requests.c.id,
    events.c.type == "decided",
    events.c.content.like('%"remember":%'),
)
_GIVING = select(requests.c.call_id, requests.c.id, requests.c.graph).where(
    requests.c.thread_key == bindparam("thread"), requests.c.status != "pending", _SAYS_REMEMBER
)
_VERSIONS = select(calls.c.id, calls.c.version).where(
    calls.c.id.in_(bindparam("ids", expanding=True))
)


def news(
    store: Store, graph: str, thread_id: str, given: Collection[str], samples: Collection[str]
) -> dict[str, Stream]:
    """See `InboxGrants.thread_news`."""
    with store.database.connect() as connection:
        giving = connection.execute(_GIVING, {"thread": fingerprint(thread_id)}).all()
        wanted = [row.call_id for row in giving if row.graph == graph and row.id not in given]
        versions = connection.execute(_VERSIONS, {"ids": [*samples]}).all() if samples else []
        wanted += [row.id for row in versions if row.version > 1]
        read = reading.load(connection, reading.BY_IDS, ids=wanted) if wanted else {}
    untouched = {row.id: Stream() for row in versions}
    return untouched | {call.id: call.stream for call in read.values()}

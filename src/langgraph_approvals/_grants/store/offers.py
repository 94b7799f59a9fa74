"""Finding the grant for a new request. This only reads: the append checks again, and spends."""

import json
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice
from typing import TypeAlias

from sqlalchemy import Connection, bindparam, exists, select

from ..._model.permissions import is_plain_question, requesters
from ..._model.state import RequestState
from ...inbox._store import same_person
from ...inbox._store.grant_tables import grants, samples
from ...inbox._store.store import Store
from ...inbox._store.tables import NO_TENANT
from ..gate.links import leading_outside
from ..model.call_values import values_of
from ..model.granting import Ask, Given, Use, covering, verdict
from .guard import questions
from .index import GrantIndex
from .standing import COLUMNS, Standing, standing, terms_of, ticks

Indexes: TypeAlias = dict[tuple[str, str], GrantIndex]
"""The grants that this process has read, by tool and tenant."""

_AT_ONCE = 100

g = grants.c
_OF_TOOL = (g.tenant == bindparam("whose"), g.tool == bindparam("name"))
# With the id, since a restored backup gives the same numbers out again.
_VERSION = select(g.changed, g.id).where(*_OF_TOOL).order_by(g.changed.desc()).limit(1)
_HOLDING = (
    select(g.id, g.terms, g.author, g.roles, g.given_at, g.salt, g.graph)
    .where(*_OF_TOOL, g.revoked_at.is_(None), g.suspended_by.is_(None))
    .order_by(g.seq)
)
_WAS_DRAWN = exists().where(
    samples.c.grant_id == g.id, samples.c.question.in_([bindparam("same"), bindparam("any_call")])
)
_STANDINGS = (
    select(*COLUMNS, _WAS_DRAWN, same_person.has_account(g.person))
    .where(g.id.in_(bindparam("ids", expanding=True)))
    .order_by(g.seq)
)


def offer(
    store: Store, indexes: Indexes, graph: str, call: str, request: RequestState
) -> Use | Ask | None:
    """What the oldest grant with a budget for it says, or else one that has none."""
    if not is_plain_question(request.asked):
        return None
    now = store.now()
    used_up = None
    with store.database.connect() as connection:
        if (index := _index(indexes, connection, request)) is None:
            return None
        likely, spent_before = index.candidates(request, values_of(request.asked), graph, now)
        fitting = chain(
            _fitting(likely, request, now), islice(_fitting(spent_before, request, now), 1)
        )
        for now_is, was_drawn in _standings(connection, fitting, request, graph, now):
            if now_is.ended(request.tenant):
                continue
            for given, spent in covering([now_is.given], request, now):
                said = verdict(given, spent, now_is.usage, call, was_drawn=was_drawn)
                if isinstance(said, Use) or said.is_sample:
                    return said
                index.note_spent(given, now_is.usage, now_is.eases_at)
                used_up = used_up or said
    return used_up


def _fitting(grants: Iterator[Given], request: RequestState, now: datetime) -> Iterator[str]:
    values = values_of(request.asked)
    for given, _ in covering(grants, request, now):
        if not leading_outside(given.grant.where, values):
            yield given.id


def _standings(
    connection: Connection, ids: Iterator[str], request: RequestState, graph: str, now: datetime
) -> Iterator[tuple[Standing, bool]]:
    """It leaves out a grant whose author may be the requester under another name."""
    asked = questions(request, graph)
    askers = requesters(request.asked)
    size = 1  # the first will mostly do
    while some := list(islice(ids, size)):
        values = {"ids": some, "same": asked[0], "any_call": asked[1], "ticks": ticks(now)}
        for *columns, was_drawn, has_account in connection.execute(_STANDINGS, values).all():
            found = standing(columns)
            author = found.given.by or ""
            if not (askers and has_account and same_person.doubt(connection, author, askers)):
                yield found, was_drawn
        size = _AT_ONCE


def _index(indexes: Indexes, connection: Connection, request: RequestState) -> GrantIndex | None:
    tool = request.name
    tenant = request.tenant or NO_TENANT
    which = {"name": tool, "whose": tenant}
    if not (latest := connection.execute(_VERSION, which).all()):
        return None
    index = indexes.get((tool, tenant))
    version = tuple(latest[0])
    if index is None or index.version != version:
        found = [
            (Given(id, tool, terms_of(terms), by, tuple(json.loads(roles)), at, salt), graph)
            for id, terms, by, roles, at, salt, graph in connection.execute(_HOLDING, which).all()
        ]
        index = indexes[tool, tenant] = GrantIndex(version, found)
    return index

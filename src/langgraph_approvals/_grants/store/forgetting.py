"""What the inbox's grants have of a customer who is forgotten."""

import json
import re
from collections.abc import Collection, Iterable

from sqlalchemy import delete, select

from ..._model.json_types import Json, leaves
from ..._model.permissions import person
from ..._model.state import CallState
from ...inbox._store.grant_tables import grants, samples
from ...inbox._store.store import Store
from ...inbox._store.tables import NO_TENANT
from ...inbox._store.tenant_scope import TenantScope
from ...inbox._store.writing import Writer
from .guard import questions

_SHORTEST = 4  # characters. A shorter value, such as "EUR", is nobody's in particular.


def drop_samples(writer: Writer, calls: Iterable[tuple[str, CallState]]) -> None:
    """An undecided sample is kept under a hash of its thread's id."""
    for graph, call in calls:
        first = call.requests[0]
        if grant_id := first.asked.get("sampled_by"):
            theirs = samples.c.grant_id == grant_id, samples.c.question.in_(questions(first, graph))
            writer.connection.execute(delete(samples).where(*theirs))


def that_name(
    store: Store, scope: TenantScope, names: Collection[str], values: Collection[str]
) -> list[str]:
    """See `StorePart.grants_that_name`. A grant that has ended is still on the record."""
    g = grants.c
    in_scope = scope.where(g.tenant) | (g.tenant == NO_TENANT)
    with store.database.connect() as connection:
        rows = connection.execute(select(g.id, g.terms).where(in_scope).order_by(g.seq)).all()
    as_a_word = re.compile(
        rf"(?<!\w)(?:{'|'.join(re.escape(name) for name in names if name)})(?!\w)"
    )

    def is_theirs(operand: Json) -> bool:
        text = person(str(operand))
        if not isinstance(operand, str):
            return len(text) >= _SHORTEST and text in names
        return bool(as_a_word.search(text)) or (len(text) >= _SHORTEST and text in values)

    return [id for id, terms in rows if any(map(is_theirs, leaves(json.loads(terms).get("where"))))]

"""Tying a grant on risk to the assessor whose record its author can have seen."""

from collections.abc import Iterable
from dataclasses import replace

from ..._model.decisions import invalid
from ..._model.text import clipped, shown
from ...inbox._store.store import Store
from ...inbox._store.tenant_scope import TenantScope
from ..model.grant import Grant
from ..model.risk import ASSESSOR, RISK, lacks_assessor, problem_with, tied
from ..store import past_requests
from ..store.past_requests import Span

_NAME_IT = f"Name it, with the condition that {ASSESSOR} equals its `name`"


def with_assessor(
    store: Store, grant: Grant, span: Span, in_sight: TenantScope, graphs: Iterable[object] = ()
) -> Grant:
    """The terms as they are given. Raises a ValidationError if those on risk will not do.

    Args:
        span: The requests that the grant is for. Their latest assessor is taken.
        in_sight: Where else to look, for a tenant that has had no request.
        graphs: Where to look if no request has been assessed at all.
    """
    why = problem_with(grant)
    if not why and lacks_assessor(grant):
        names = (
            _latest(store, span)
            or _latest(store, replace(span, scope=in_sight))
            or _configured(graphs, span.tool or "")
        )
        if len(names) == 1:
            grant = tied(grant, names.pop())
            why = problem_with(grant)
        elif names:
            listed = clipped(" and ".join(map(shown, sorted(names))), 600)
            why = f"A grant is for one assessor, and this tool has {listed}. {_NAME_IT}"
        else:
            why = (
                "No recent request of this tool has been assessed, so the grant's assessor is not "
                f"known. Give the tool `assess=`, and let it assess a request. Or: {_NAME_IT}"
            )
    if why:
        raise invalid([(("grant", "where", RISK), why)])
    return grant


def _latest(store: Store, span: Span) -> set[str]:
    """That of each graph's latest assessed request."""
    with store.database.connect() as connection:
        newest_first = past_requests.latest_rules(connection, span)
    by_graph = {graph: name for graph, each in newest_first[::-1] if (name := each.get("assessor"))}
    return set(by_graph.values())


def _configured(graphs: Iterable[object], tool: str) -> set[str]:
    names = set()
    for graph in graphs:
        from ..._gate.gate_search import gates_named  # an inbox without a graph loads no LangGraph

        settings = (gate.settings.get("assess") for gate in gates_named(graph, tool))
        names |= {name for each in settings if (name := getattr(each, "name", None))}
    return names

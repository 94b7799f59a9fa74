"""Prometheus metrics. All come from the database, so every process gives the same."""

from collections.abc import Iterator
from datetime import timedelta

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select, text

from ... import _clock
from ..._model.text import visible
from ...inbox import Inbox
from ...inbox._store import queries
from ...inbox._store.tables import requests, wakes

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

GAUGES = {
    "requests": (("graph", "tool", "status"), "Requests in the inbox."),
    "backlog": (("tool",), "Requests that wait for a decision."),
    "backlog_age_seconds": (("tool",), "How long the oldest of them has waited."),
    "needs_attention": (("kind",), "Unknown and failed effects not yet settled; stuck requests."),
    "worker_lag_seconds": ((), "How long the oldest work has waited for a worker to take it."),
    "stops": ((), "Emergency stops that are set."),
    "day_approval_ratio": (("tool",), "The approval rate of the last 24 hours."),
    "day_decision_median_seconds": (("tool",), "The median time to decision of the last 24 hours."),
    "day_decision_p95_seconds": (("tool",), "Its 95th percentile."),
    "day_unapproved_effects": (
        (),
        "Effects of the last 24 hours that lack an approval. Must be 0.",
    ),
}
_FROM_FIGURES = {
    "backlog": "backlog",
    "backlog_age_seconds": "backlog_age_seconds",
    "day_approval_ratio": "approval_rate",
    "day_decision_median_seconds": "median_decision_seconds",
    "day_decision_p95_seconds": "p95_decision_seconds",
}


def exposition(inbox: Inbox) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Inbox(inbox))
    return generate_latest(registry)


class _Inbox(Collector):
    def __init__(self, inbox: Inbox) -> None:
        self.inbox = inbox

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {
            name: GaugeMetricFamily(f"approvals_{name}", words, labels=labels)
            for name, (labels, words) in GAUGES.items()
        }
        for name, labels, value in _samples(self.inbox):
            families[name].add_metric([visible(label) for label in labels], value)
        yield from families.values()


def _samples(inbox: Inbox) -> list[tuple[str, list[str], float]]:
    r, now = requests.c, _clock.now()
    found: list[tuple[str, list[str], float]] = []
    with inbox._store.database.snapshot() as connection:
        kinds = (r.graph, r.tool, r.status)
        for *labels, count in connection.execute(select(*kinds, func.count()).group_by(*kinds)):
            found.append(("requests", labels, count))
        counted = select(func.count()).select_from(requests)
        for kind, conditions in {
            "unknown": (text("unsettled"), r.status != "failed"),
            "failed": (text("unsettled"), r.status == "failed"),
            "stuck": (r.stuck.is_not(None),),
        }.items():
            count = connection.execute(counted.where(*conditions)).scalar_one()
            found.append(("needs_attention", [kind], count))
        free = func.coalesce(wakes.c.leased_until, wakes.c.due_at) <= now
        due = connection.scalar(select(func.min(wakes.c.due_at)).where(free))
        found.append(("worker_lag_seconds", [], max((now - (due or now)).total_seconds(), 0)))
        found.append(("stops", [], len(queries.active_stops(connection))))
    day = inbox.stats(since=now - timedelta(days=1))
    found.append(("day_unapproved_effects", [], day.total.unapproved_effects))
    for tool, figures in day.tools.items():
        for name, field in _FROM_FIGURES.items():
            if (value := getattr(figures, field)) is not None:
                found.append((name, [tool], value))
    return found

"""The checks that read the database."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Generic, TypeVar

from ..._model.state import RequestState
from ..._model.tenants import EVERY_TENANT
from ..._model.text import clipped, counted, visible
from .._notify.receiver import Receiver
from .._service import Filter, Reviewer, Service
from .._store import health
from .._store.stops import Stop
from .finding import MAX_IDS, Finding, quoted
from .notifications import Receivers, Silence, undelivered
from .people import People, Shortage

Cause = TypeVar("Cause")

_PAGE = 500
_LATE = timedelta(minutes=1)  # a worker looks twice a second


def of_inbox(service: Service, own_receivers: Sequence[Receiver]) -> Iterator[Finding]:
    if service.store.database.in_memory:
        cause = "The inbox is in memory. A restart loses it, and no other process can open it."
        yield Finding("database", cause, "Give Inbox() a SQLite file or a PostgreSQL database.")
    yield from _of_waiting_requests(service, own_receivers)
    yield from _of_workers(service)
    yield from undelivered(service)
    yield from map(_of_stop, service.operations.stops())


def _of_stop(stop: Stop) -> Finding:
    held = f"the tool {quoted([stop.tool])}" if stop.tool else "every tool"
    whose = f" for the tenant {quoted([stop.tenant])}" if stop.tenant else ""
    step = "When the effects may run again, lift it with `approvals unpause`."
    return Finding("stop", f"An emergency stop holds back {held}{whose}.", stop.reason or step)


class _Groups(Generic[Cause]):
    """The number of requests that have each cause, and their first ids."""

    def __init__(self) -> None:
        self.found: dict[Cause, tuple[int, tuple[str, ...]]] = {}

    def add(self, cause: Cause | None, id: str) -> None:
        if cause is not None:
            count, ids = self.found.get(cause, (0, ()))
            self.found[cause] = count + 1, (*ids, id)[:MAX_IDS]


def _of_waiting_requests(service: Service, own_receivers: Sequence[Receiver]) -> Iterator[Finding]:
    people = _known_people(service)
    receivers = Receivers(service, own_receivers)
    shortages = _Groups[Shortage]()
    silences = _Groups[Silence]()
    now = service.store.now()
    for request in _waiting(service):
        shortages.add(people.shortage(request, now), request.id)
        silences.add(receivers.silence(request, now), request.id)
    yield from (people.finding(cause, *found) for cause, found in shortages.found.items())
    yield from (receivers.finding(cause, *found) for cause, found in silences.found.items())


def _waiting(service: Service) -> Iterator[RequestState]:
    after = None
    while page := service.requests.waiting(Filter(), limit=_PAGE, after=after):
        yield from (each.state for each in page if each.state.status == "pending")
        after = page[-1].id


def _known_people(service: Service) -> People:
    listed = service.reviewers.all()
    if not all(each.read_only for each in listed):
        return People(listed, are_listed=True)
    # The application signs people in, or they decide on the command line.
    with service.store.database.connect() as connection:
        seen = health.recent_deciders(connection)
    known = [Reviewer(name, roles, [EVERY_TENANT]) for name, roles in seen.items()]
    return People([*listed, *known], are_listed=False)


def _of_workers(service: Service) -> Iterator[Finding]:
    now = service.store.now()
    with service.store.database.connect() as connection:
        untaken = health.untaken(connection, now - _LATE)
        stuck = health.stuck(connection)
    for graph, count, since in untaken:
        minutes = counted((now - since) // timedelta(minutes=1), "minute")
        yield Finding(
            "no_worker",
            f"No worker takes the work of the graph {quoted([graph])}. It has "
            f"{counted(count, 'thread')} to resume, the oldest for {minutes}.",
            "Run `approvals worker MODULE:INBOX` on a module that attaches a graph under that very "
            "name. If one runs, it is behind: run more.",
        )
    for graph, count, id, why in stuck:
        yield Finding(
            "stuck",
            f"No worker could resume {counted(count, 'request')} of the graph {quoted([graph])}. "
            f"The oldest says: {visible(clipped(why, 400)).removesuffix('.')}.",
            "`approvals attention` lists them. Fix the cause, and then run `approvals retry ID`.",
            (id,),
        )

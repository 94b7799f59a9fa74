"""The API's routes. Their docstrings are in the OpenAPI document."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Path, Query
from sqlalchemy import Connection
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from ...inbox import Inbox, RequestNotFound, _acting
from ...inbox._store import queries
from .._auth import ApiReviewer
from .._problems import StrictJSON, invalid_fields
from .._site import prefix, site_of
from . import deciding, metrics, openapi, shapes
from .bodies import JsonBody
from .openapi import described

T = TypeVar("T")
router = APIRouter(generate_unique_id_function=lambda route: route.name)


async def _inbox(request: Request) -> Inbox:
    return site_of(request).inbox


TheInbox = Annotated[Inbox, Depends(_inbox)]
Id = Annotated[str, Path(description="The request's id.")]


@router.get("/api/v1/requests", **described(shapes.RequestPage, 401, 422))
def list_requests(
    inbox: TheInbox, reviewer: ApiReviewer, query: Annotated[shapes.RequestListing, Query()]
) -> Response:
    """By default, the requests that wait for a decision."""
    waiting = set(query.status) == {"pending"}
    if not waiting and (misplaced := [name for name in ("mine", "order") if getattr(query, name)]):
        raise invalid_fields(((name,), "This goes only with status=pending") for name in misplaced)
    with _listing(inbox, query) as (connection, only, page):
        if waiting:
            roles, urgent = reviewer.roles if query.mine else None, query.order == "urgent"
            found = queries.queue(connection, only, roles=roles, urgent_first=urgent, **page)
        else:
            statuses = None if "any" in query.status else query.status
            found = queries.history(connection, only, statuses=statuses, **page)
    return _page(found, query.limit, shapes.summary, lambda request: request.id)


@router.get("/api/v1/requests/{id}", **described(shapes.RequestDetail, 401, 404))
def get_request(inbox: TheInbox, _: ApiReviewer, id: Id) -> Response:
    """One request, with its events and the schema of the decisions that it takes."""
    return StrictJSON(shapes.detail(inbox.get(id)))


@router.post(
    "/api/v1/requests/{id}/decision",
    **described(shapes.RequestDetail, 401, 404, 409, 410, body="Decision"),
)
def decide(inbox: TheInbox, reviewer: ApiReviewer, id: Id, body: JsonBody) -> Response:
    """Record a decision, which a worker then takes to the thread.

    The request stays `pending` while its quorum is not met. Your own decision sent again changes
    nothing, and gets a 200.
    """
    return StrictJSON(shapes.detail(deciding.decide(inbox, reviewer, id, body)))


@router.post("/api/v1/decisions", **described(shapes.BulkResults, 401, body="Bulk"))
def decide_many(inbox: TheInbox, reviewer: ApiReviewer, body: JsonBody) -> Response:
    """Record several decisions. Each stands or fails alone, so read every result."""
    items = shapes.Bulk.model_validate(body).decisions
    return StrictJSON({"results": list(deciding.decide_each(inbox, reviewer, items))})


@router.get("/api/v1/attention", **described(shapes.AttentionPage, 401, 422))
def list_attention(
    inbox: TheInbox, _: ApiReviewer, query: Annotated[shapes.Listing, Query()]
) -> Response:
    """Unknown and failed effects that nobody has settled, and stuck requests."""
    with _listing(inbox, query) as (connection, only, page):
        found = queries.needs_attention(connection, only, **page)
    return _page(
        found,
        query.limit,
        lambda each: {"kind": each.kind, "request": shapes.summary(each.request)},
        lambda each: each.request.id,
    )


@router.post(
    "/api/v1/requests/{id}/settle",
    **described(shapes.RequestDetail, 401, 404, 409, 410, body="Settlement"),
)
def settle(inbox: TheInbox, reviewer: ApiReviewer, id: Id, body: JsonBody) -> Response:
    """Say whether a failed or unknown effect happened. It is not run again either way."""
    word = shapes.Settlement.model_validate(body)
    settled = _acting.settle(inbox._store, reviewer, id, word.happened, word.note)
    return StrictJSON(shapes.detail(settled))


@router.post(
    "/api/v1/requests/{id}/retry", **described(shapes.RequestDetail, 401, 403, 404, 409, 415)
)
def retry(inbox: TheInbox, reviewer: ApiReviewer, id: Id) -> Response:
    """Have a worker try a stuck request's thread again. It takes a role that may decide it."""
    return StrictJSON(shapes.detail(_acting.retry(inbox._store, reviewer, id)))


@router.get("/api/v1/stats", **described(shapes.Stats, 401, 422))
def get_stats(
    inbox: TheInbox, _: ApiReviewer, query: Annotated[shapes.StatsQuery, Query()]
) -> Response:
    """Approval rate, time to decision, backlog and more. Without `since`, it reads every event."""
    try:
        return StrictJSON(inbox.stats(**dict(query)).to_dict())
    except ValueError as error:
        raise invalid_fields([(("since",), str(error))]) from None


@router.get("/api/v1/me", **described(shapes.Me, 401))
async def get_me(reviewer: ApiReviewer) -> Response:
    """Whom the credential names."""
    return StrictJSON({"name": reviewer.name, "roles": reviewer.roles})


@router.get("/metrics", response_class=PlainTextResponse, **described(None, 401))
def get_metrics(request: Request, inbox: TheInbox, _: ApiReviewer) -> Response:
    """Gauges in Prometheus's text format. A large inbox's are reused for 30 seconds."""
    text = site_of(request).recent.get("metrics", lambda: metrics.exposition(inbox))
    return Response(text, media_type=metrics.MEDIA_TYPE)


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", **described(shapes.Health))
def get_health(inbox: TheInbox) -> Response:
    """Whether the server reaches its database. It needs no credential."""
    with inbox._store.database.connect() as connection:
        queries.cursor(connection)
    return StrictJSON({"status": "ok"})


@router.get("/openapi.json", include_in_schema=False)
def get_openapi(request: Request, _: ApiReviewer) -> Response:
    return StrictJSON({**document(), "servers": [{"url": prefix(request) or "/"}]})


@cache
def document() -> dict[str, Any]:
    return openapi.document(router.routes)


@contextmanager
def _listing(
    inbox: Inbox, query: shapes.Listing
) -> Iterator[tuple[Connection, queries.Filter, dict[str, Any]]]:
    only = queries.Filter(
        graph=query.graph, tool=query.tool, thread_id=query.thread_id, search=query.q
    )
    try:
        with inbox._store.database.connect() as connection:
            # One more than is shown, to know whether another page follows.
            yield connection, only, {"limit": query.limit + 1, "after": query.cursor}
    except RequestNotFound:
        raise invalid_fields([(("cursor",), "This is not a `next_cursor` of this inbox")]) from None


def _page(
    found: Sequence[T], limit: int, show: Callable[[T], Any], cursor: Callable[[T], str]
) -> Response:
    after = cursor(found[limit - 1]) if len(found) > limit else None
    return StrictJSON({"items": [show(each) for each in found[:limit]], "next_cursor": after})

"""The queue with its live updates, what needs attention, and the history."""

from typing import Any

from fastapi import APIRouter
from sqlalchemy import Connection
from starlette.responses import Response

from ..._model.state import STATUSES
from ..._model.text import visible
from ...inbox._notify import letters
from ...inbox._store import queries
from ...inbox._store.tables import requests
from .._problems import StrictJSON
from . import lookups
from .page import PAGE_SIZE, Page, Visit
from .story import STATUS_WORDS, Story

router = APIRouter()
_PAST = [status for status in STATUSES if status != "pending"]


def _after(page: Page) -> str | None:
    return page.query.get("after") or None


def _paged(page: Page, stories: list[Story]) -> dict[str, Any]:
    """`stories` holds one more than a page if there is another page."""
    more = stories[PAGE_SIZE - 1].request.id if len(stories) > PAGE_SIZE else None
    return {"stories": stories[:PAGE_SIZE], "more": more, "after": _after(page)}


def _choices(connection: Connection) -> dict[str, list[str]]:
    return {name: lookups.names(connection, requests.c[name]) for name in ("tool", "graph")}


@router.get("/")
def queue(page: Visit) -> Response:
    with page.connect() as connection:
        # First, so that a change during the read shows in the next poll.
        cursor = queries.cursor(connection)
        stories = page.queue(connection, PAGE_SIZE + 1, _after(page))
        choices = _choices(connection)
    return page.render("queue", cursor=cursor, choices=choices, **_paged(page, stories))


@router.get("/live")
def live(page: Visit) -> Response:
    """What has become of the requests that a page shows, and how many it is missing."""
    ids = page.query.get("ids", "").split(",")[:PAGE_SIZE]
    with page.connect() as connection:
        cursor = str(queries.cursor(connection))
        if cursor == page.query.get("cursor"):
            return Response(status_code=204)
        shown = [page.story(request) for request in lookups.by_ids(connection, ids)]
        top = page.queue(connection, PAGE_SIZE, _after(page)) if "list" in page.query else []
        frame = page.frame(connection)
    states = {
        story.request.id: {
            "open": story.is_open,
            "status": story.status,
            "summary": visible(story.summary),
            "events": len(story.request.events),
        }
        for story in shown
    }
    fresh = sum(story.request.id not in states for story in top)
    whole = {"cursor": cursor, "counts": frame["counts"], "stops": frame["stops_mark"]}
    return StrictJSON({**whole, "requests": states, "fresh": fresh})


@router.get("/attention")
def attention(page: Visit) -> Response:
    with page.connect() as connection:
        found = queries.needs_attention(connection, limit=PAGE_SIZE + 1, after=_after(page))
        troubled = letters.in_trouble(connection)
    kinds = {each.request.id: each.kind for each in found}
    stories = [page.story(each.request) for each in found]
    receivers = [
        (each, letters.dead_letters(page.inbox._store, receiver=each.receiver, limit=5))
        for each in (letters.backlogs(page.inbox._store) if troubled else ())
        if each.receiver in troubled
    ]
    return page.render("attention", kinds=kinds, receivers=receivers, **_paged(page, stories))


@router.post("/notifications/{receiver}/retry")
def send_again(page: Visit, receiver: str) -> Response:
    letters.retry(page.inbox._store, receiver=receiver, by=page.reviewer.name)
    return page.redirect("/attention")


@router.get("/history")
def history(page: Visit) -> Response:
    status = page.query.get("status", "")
    status = status if status in _PAST else ""
    with page.connect() as connection:
        found = queries.history(
            connection,
            page.only,
            statuses=[status] if status else _PAST,
            limit=PAGE_SIZE + 1,
            after=_after(page),
        )
        choices = _choices(connection)
    return page.render(
        "history",
        status=status,
        statuses=[(each, STATUS_WORDS[each]) for each in _PAST],
        choices=choices,
        **_paged(page, [page.story(request) for request in found]),
    )

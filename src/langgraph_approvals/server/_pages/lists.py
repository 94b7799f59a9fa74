"""The queue with its live updates, what needs attention, and the history."""

from fastapi import APIRouter
from starlette.responses import Response

from ..._model.statuses import STATUSES
from ..._model.text import visible
from ...inbox._service import Filter
from .._problems import StrictJSON
from .page import PAGE_SIZE, CurrentPage, Page
from .wording import STATUS_WORDS, ShownRequest

router = APIRouter()
_PAST = [status for status in STATUSES if status != "pending"]


def _after(page: Page) -> str | None:
    return page.query.get("after") or None


def _paged(page: Page, items: list[ShownRequest]) -> dict[str, object]:
    """`items` holds one more than a page if there is another page."""
    more = items[PAGE_SIZE - 1].request.id if len(items) > PAGE_SIZE else None
    return {"items": items[:PAGE_SIZE], "more": more, "after": _after(page)}


def _choices(page: Page) -> dict[str, list[str]]:
    names = page.service.requests.names
    return {"tool": names("tool"), "graph": names("graph")}


@router.get("/")
def queue(page: CurrentPage) -> Response:
    # First, so that a change during the read shows in the next poll.
    cursor = page.service.requests.cursor()
    items = page.queue(PAGE_SIZE + 1, _after(page))
    return page.render("queue", cursor=cursor, choices=_choices(page), **_paged(page, items))


@router.get("/live")
def live(page: CurrentPage) -> Response:
    """What has become of the requests that a page shows, and how many it is missing."""
    ids = page.query.get("ids", "").split(",")[:PAGE_SIZE]
    cursor = str(page.service.requests.cursor())
    if cursor == page.query.get("cursor"):
        return Response(status_code=204)
    listed = page.among(ids)
    top = page.queue(PAGE_SIZE, _after(page)) if "list" in page.query else []
    frame = page.frame()
    states = {
        item.request.id: {
            "open": item.is_open,
            "status": item.status,
            "summary": visible(item.summary),
            "events": len(item.request.events),
        }
        for item in listed
    }
    fresh = sum(item.request.id not in states for item in top)
    whole = {"cursor": cursor, "counts": frame["counts"], "stops": frame["stops_mark"]}
    return StrictJSON({**whole, "requests": states, "fresh": fresh})


@router.get("/attention")
def attention(page: CurrentPage) -> Response:
    found = page.service.requests.attention(Filter(), limit=PAGE_SIZE + 1, after=_after(page))
    kinds = {each.request.id: each.kind for each in found}
    items = [page.shown(each.request) for each in found]
    operations = page.service.operations
    receivers = [
        (each, operations.dead_letters(each.receiver, 5))
        for each in operations.receivers_in_trouble()
    ]
    return page.render("attention", kinds=kinds, receivers=receivers, **_paged(page, items))


@router.post("/notifications/{receiver}/retry")
def send_again(page: CurrentPage, receiver: str) -> Response:
    page.service.operations.retry_dead_letters(None, receiver)
    return page.redirect("/attention")


@router.get("/history")
def history(page: CurrentPage) -> Response:
    status = page.query.get("status", "")
    status = status if status in _PAST else ""
    found = page.service.requests.history(
        page.only, statuses=[status] if status else _PAST, limit=PAGE_SIZE + 1, after=_after(page)
    )
    return page.render(
        "history",
        status=status,
        statuses=[(each, STATUS_WORDS[each]) for each in _PAST],
        choices=_choices(page),
        **_paged(page, [page.shown(request) for request in found]),
    )

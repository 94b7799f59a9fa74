"""One decision for several requests: a confirmation that shows each in full, then the results."""

from fastapi import APIRouter
from pydantic import ValidationError
from starlette.datastructures import FormData
from starlette.responses import Response

from ..._model.decisions import parse_decision
from ..._model.errors import ApprovalError
from ...inbox import InboxUnavailable
from .._problems import Problem, problem_for
from . import forms
from .page import PAGE_SIZE, CurrentPage, Page, Posted, html, texts
from .request import why_not
from .wording import ShownRequest

router = APIRouter(prefix="/bulk")


def _chosen(page: Page, posted: FormData) -> tuple[str, list[ShownRequest]]:
    kind = texts(posted).get("type")
    ids = [each for each in posted.getlist("id") if isinstance(each, str)]
    if kind is None or kind not in ("approve", "reject"):
        raise Problem(422, "Choose approve or reject. Nothing was changed.")
    if not 0 < len(ids) <= PAGE_SIZE:
        raise Problem(422, f"Select from 1 to {PAGE_SIZE} requests. Nothing was changed.")
    return kind, page.among(ids)


def _left_out(item: ShownRequest, kind: str) -> str | None:
    if item.is_outcome:
        return "This asks whether an effect happened, so answer it on its own page."
    if not item.can(kind):
        allowed = kind in item.request.allowed_decisions or not item.is_open
        return f"{item.summary}." if allowed else f"This request does not allow {kind}."
    options = (item.request.response_schema or {}).get("oneOf", ())
    if any(o["properties"]["type"]["const"] == kind and "data" in o["required"] for o in options):
        return "This needs more from you than a yes, so approve it on its own page."
    return None


def _confirmation(
    page: Page, kind: str, items: list[ShownRequest], message: str = "", alert: str | None = None
) -> Response:
    reasons = [(item, _left_out(item, kind)) for item in items]
    return page.render(
        "bulk",
        422 if alert else 200,
        kind=kind,
        items=[item for item, reason in reasons if reason is None],
        left_out=[(item, reason) for item, reason in reasons if reason],
        message=message,
        alert=alert,
    )


@router.post("")
def confirm(page: CurrentPage, posted: Posted) -> Response:
    return _confirmation(page, *_chosen(page, posted))


@router.post("/send")
def send(page: CurrentPage, posted: Posted) -> Response:
    kind, items = _chosen(page, posted)
    decision: dict[str, str] = {"type": kind}
    message = forms.lines(texts(posted).get("message", ""))
    if kind == "reject" and message.strip():
        decision["message"] = message
    try:
        parse_decision(decision)
    except ValidationError as error:
        alert = f"Nothing was sent: {problem_for(error).extra['errors'][0]['message']}."
        return _confirmation(page, kind, items, message, alert)
    results: list[tuple[ShownRequest, str | None]] = []
    try:
        for item in items:
            results.append(_decide(page, item, decision))
    except InboxUnavailable as error:
        problem_for(error)  # for the log
        detail = (
            f"The database stopped answering after {len(results)} of {len(items)} requests. "
            "It is safe to send the same again: none is decided twice."
        )
        title = "The inbox is not answering"
        return html(page.request, "error", 503, title=title, detail=detail, back="/")
    return page.render(
        "bulk_done",
        kind=kind,
        recorded=[(item, item.summary) for item, reason in results if reason is None],
        left_out=[(item, reason) for item, reason in results if reason],
    )


def _decide(
    page: Page, item: ShownRequest, decision: dict[str, str]
) -> tuple[ShownRequest, str | None]:
    request_id = item.request.id
    if item.is_outcome:
        return item, _left_out(item, decision["type"])
    try:
        now = page.shown(page.service.decisions.decide(request_id, decision))
    except InboxUnavailable:
        raise
    except ValidationError:
        return item, _left_out(item, decision["type"]) or "Decide this on its own page."
    except ApprovalError as error:
        now = page.shown(page.service.requests.get(request_id))
        return now, why_not(now, error)
    return now, None

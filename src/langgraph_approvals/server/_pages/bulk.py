"""One decision for several requests: a confirmation that shows each in full, then the results."""

from typing import Any

from fastapi import APIRouter
from pydantic import ValidationError
from starlette.datastructures import FormData
from starlette.responses import Response

from ..._model.decisions import parse_decision
from ..._model.errors import ApprovalError
from ...inbox import InboxUnavailable, _acting
from .._problems import Problem, problem_for
from . import forms, lookups
from .deciding import why_not
from .page import PAGE_SIZE, Page, Posted, Visit, html, texts
from .story import Story

router = APIRouter(prefix="/bulk")


def _chosen(page: Page, posted: FormData) -> tuple[str, list[Story]]:
    kind = texts(posted).get("type")
    ids = [each for each in posted.getlist("id") if isinstance(each, str)]
    if kind is None or kind not in ("approve", "reject"):
        raise Problem(422, "Choose approve or reject. Nothing was changed.")
    if not 0 < len(ids) <= PAGE_SIZE:
        raise Problem(422, f"Select from 1 to {PAGE_SIZE} requests. Nothing was changed.")
    with page.connect() as connection:
        return kind, [page.story(request) for request in lookups.by_ids(connection, ids)]


def _left_out(story: Story, kind: str) -> str | None:
    if story.is_outcome:
        return "This asks whether an effect happened, so answer it on its own page."
    if not story.can(kind):
        allowed = kind in story.request.allowed_decisions or not story.is_open
        return f"{story.summary}." if allowed else f"This request does not allow {kind}."
    options = (story.request.response_schema or {}).get("oneOf", ())
    if any(o["properties"]["type"]["const"] == kind and "data" in o["required"] for o in options):
        return "This needs more from you than a yes, so approve it on its own page."
    return None


def _confirmation(
    page: Page, kind: str, stories: list[Story], message: str = "", alert: str | None = None
) -> Response:
    reasons = [(story, _left_out(story, kind)) for story in stories]
    return page.render(
        "bulk",
        422 if alert else 200,
        kind=kind,
        stories=[story for story, reason in reasons if reason is None],
        left_out=[(story, reason) for story, reason in reasons if reason],
        message=message,
        alert=alert,
    )


@router.post("")
def confirm(page: Visit, posted: Posted) -> Response:
    return _confirmation(page, *_chosen(page, posted))


@router.post("/send")
def send(page: Visit, posted: Posted) -> Response:
    kind, stories = _chosen(page, posted)
    decision: dict[str, Any] = {"type": kind}
    message = forms.lines(texts(posted).get("message", ""))
    if kind == "reject" and message.strip():
        decision["message"] = message
    try:
        parse_decision(decision)
    except ValidationError as error:
        alert = f"Nothing was sent: {problem_for(error).extra['errors'][0]['message']}."
        return _confirmation(page, kind, stories, message, alert)
    results: list[tuple[Story, str | None]] = []
    try:
        for story in stories:
            results.append(_decide(page, story, decision))
    except InboxUnavailable as error:
        problem_for(error)  # for the log
        detail = (
            f"The database stopped answering after {len(results)} of {len(stories)} requests. "
            "It is safe to send the same again: none is decided twice."
        )
        title = "The inbox is not answering"
        return html(page.request, "error", 503, title=title, detail=detail, back="/")
    return page.render(
        "bulk_done",
        kind=kind,
        recorded=[(story, story.summary) for story, reason in results if reason is None],
        left_out=[(story, reason) for story, reason in results if reason],
    )


def _decide(page: Page, story: Story, decision: dict[str, Any]) -> tuple[Story, str | None]:
    request_id = story.request.id
    if story.is_outcome:
        return story, _left_out(story, decision["type"])
    try:
        now = page.story(_acting.decide(page.inbox._store, page.reviewer, request_id, decision))
    except InboxUnavailable:
        raise
    except ValidationError:
        return story, _left_out(story, decision["type"]) or "Decide this on its own page."
    except ApprovalError as error:
        now = page.story(page.inbox.get(request_id))
        return now, why_not(now, error)
    return now, None

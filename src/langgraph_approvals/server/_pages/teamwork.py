"""The forms on a request's page that comment on it, assign it and escalate it."""

from collections.abc import Callable

from fastapi import APIRouter
from pydantic import ValidationError
from starlette.responses import Response

from ..._model.errors import ApprovalError
from . import forms
from .page import CurrentPage, Posted, texts
from .request_page import RequestPage

router = APIRouter(prefix="/requests/{request_id}")


def _done(current: RequestPage, act: Callable[[], object], place: str = "") -> Response:
    try:
        act()
    except (ApprovalError, ValidationError) as error:
        return current.failed(error)
    response = current.page.redirect(f"/requests/{current.id}")
    response.headers["location"] += place
    return response


@router.post("/comment")
def comment(page: CurrentPage, request_id: str, posted: Posted) -> Response:
    current = RequestPage(page, request_id, texts(posted))
    text = forms.lines(current.form.get("comment", ""))
    return _done(current, lambda: page.service.teamwork.comment(request_id, text), "#comments")


@router.post("/assign")
def assign(page: CurrentPage, request_id: str, posted: Posted) -> Response:
    """With no `to` at all, nobody is on it any more. A blank one is a mistake."""
    current = RequestPage(page, request_id, texts(posted))
    teamwork, to = page.service.teamwork, current.form.get("to")

    def act() -> None:
        # With single sign-on, a name may be an id that no colleague knows.
        name = teamwork.colleague(request_id, to) if to and page.label_of else to
        teamwork.assign(request_id, name)

    return _done(current, act)


@router.post("/escalate")
def escalate(page: CurrentPage, request_id: str) -> Response:
    return _done(RequestPage(page, request_id), lambda: page.service.teamwork.escalate(request_id))

"""What works without credentials: static files, signing in, and error pages."""

import re

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ...inbox._service.reviewers import SIGN_IN_PATH
from .._auth import sign_in, sign_out
from .._problems import Problem
from .._site import own_path, prefix, site_of
from .page import STATIC, VERSION, CurrentPage, Posted, html, texts

router = APIRouter()
_LANDING = re.compile(r"/(?:requests/[0-9a-f]{32}|attention|history|dashboard)")
_TITLES = {
    401: "Sign in first", 403: "That was not allowed", 404: "Not found",
    409: "Nothing was changed", 410: "Too late", 413: "That is too much to send",
    500: "Something went wrong", 503: "The inbox is not answering",
}  # fmt: skip


@router.get("/static/{name}")
async def static(request: Request, name: str) -> Response:
    if name not in STATIC:
        raise Problem(404, "There is nothing at this address.")
    body, kind = STATIC[name]
    current = request.query_params.get("v") == VERSION
    cache = "public, max-age=31536000, immutable" if current else "no-cache"
    return Response(body, media_type=kind, headers={"Cache-Control": cache})


def _landing(path: str) -> str:
    """Where to go after signing in: one of our own pages, whatever was asked for."""
    found = _LANDING.match(path)
    return found.group() if found else "/"


@router.get(SIGN_IN_PATH)
async def sign_in_page(request: Request) -> Response:
    if site_of(request).authenticate is not None:
        return RedirectResponse(f"{prefix(request)}/", 303)
    return html(request, "sign_in", next="/", refused=False)


@router.post(SIGN_IN_PATH)
def start_session(request: Request, posted: Posted) -> Response:
    form = texts(posted)
    landing = _landing(form.get("next", ""))
    response = RedirectResponse(prefix(request) + landing, 303)
    if sign_in(request, response, form.get("token", "")) is None:
        return html(request, "sign_in", 401, next=landing, refused=True)
    return response


@router.post("/sign-out")
def end_session(page: CurrentPage) -> Response:
    response = RedirectResponse(prefix(page.request) + SIGN_IN_PATH, 303)
    sign_out(page.request, response)
    return response


def error_page(request: Request, problem: Problem) -> Response:
    status, back = problem.status_code, _landing(own_path(request))
    if status == 401 and site_of(request).authenticate is None:
        lost = request.method == "POST"
        response = html(request, "sign_in", 401, next=back, refused=False, lost=lost)
    else:
        detail = "Sign in to the application, then come back." if status == 401 else problem.detail
        title = _TITLES.get(status, problem.title)
        back = "/" if status == 404 else back
        response = html(request, "error", status, title=title, detail=detail, back=back)
    response.headers.update(problem.headers or {})
    return response

"""What works without credentials: static files, signing in, and error pages."""

import re
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from ...inbox._service.reviewers import SIGN_IN_PATH
from .._auth import check_origin, sign_in, sign_out
from .._problems import Problem
from .._site import own_path, prefix, site_of
from .page import STATIC, VERSION, Posted, html, link, texts

router = APIRouter()
_LANDING = re.compile(r"/(?:requests/[0-9a-f]{32}|attention|history|dashboard|bulk(?:/done)?)")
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


def _landing(address: str) -> str:
    """Where to go after signing in: one of our own pages, whatever was asked for."""
    path, _, query = address.partition("?")
    found = _LANDING.match(path)
    if not found and path != "/":
        return "/"
    query = urlencode(parse_qsl(query), errors="replace")
    return (found.group() if found else "/") + (f"?{query}" if query else "")


def _query(request: Request) -> str:
    return urlencode(request.query_params.multi_items(), errors="replace")


@router.get(SIGN_IN_PATH)
async def sign_in_page(request: Request) -> Response:
    landing = _landing(request.query_params.get("next") or f"/?{_query(request)}")
    if site_of(request).authenticate is not None:
        return RedirectResponse(prefix(request) + landing, 303)
    return html(request, "sign_in", next=landing, refused=False)


async def sign_in_for_page(request: Request) -> Response:
    """A link that was made from one page's address. The browser keeps its fragment."""
    landing = _landing(f"{own_path(request)}?{_query(request)}")
    return RedirectResponse(link(request, SIGN_IN_PATH, next=landing), 303)


for _page in ("/requests/{id}", "/requests/{id}/edit", "/attention", "/history", "/dashboard"):
    router.get(_page + SIGN_IN_PATH)(sign_in_for_page)
router.get(SIGN_IN_PATH * 2)(sign_in_for_page)


@router.post(SIGN_IN_PATH)
def start_session(request: Request, posted: Posted) -> Response:
    form = texts(posted)
    landing = _landing(form.get("next", ""))
    response = RedirectResponse(prefix(request) + landing, 303)
    if sign_in(request, response, form.get("token", "")) is None:
        return html(request, "sign_in", 401, next=landing, refused=True)
    return response


@router.post("/sign-out")
def end_session(request: Request) -> Response:
    """It takes no form token, since an older tab's is that of an earlier session."""
    check_origin(request)
    response = RedirectResponse(prefix(request) + SIGN_IN_PATH, 303)
    sign_out(request, response)
    return response


def error_page(request: Request, problem: Problem) -> Response:
    status, path = problem.status_code, own_path(request)
    if request.method == "POST" and path.startswith("/bulk"):
        path = "/"  # the selection was in the body
    back = _landing(f"{path}?{_query(request)}")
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

"""Signing in on the application's own page."""

import pytest
from starlette.applications import Starlette
from starlette.responses import RedirectResponse
from starlette.routing import Mount, Route

from langgraph_approvals.server import Reviewer, create_app


def test_login_url_sends_a_stranger_to_the_application_and_back(office):
    def authenticate(request):
        return Reviewer(request.cookies["user"]) if "user" in request.cookies else None

    def login(request):
        response = RedirectResponse(request.query_params["next"])
        response.set_cookie("user", request.query_params["as"])
        return response

    pages = create_app(office.inbox, authenticate=authenticate, login_url="/login?as=ana")
    office.app = Starlette(routes=[Route("/login", login), Mount(office.prefix, pages)])
    client, path = office.client(), f"/requests/{office.agent()('A')}?q=a"
    assert client.get("/api/v1/me").status_code == 401
    response = client.get(path)
    assert (response.status_code, response.url) == (200, f"http://127.0.0.1{office.prefix}{path}")
    for options in ({"login_url": "/login"}, {"login_url": "login", "authenticate": authenticate}):
        with pytest.raises(ValueError, match="login_url"):
            create_app(office.inbox, **options)


@pytest.mark.parametrize("headers", [{}, {"Referer": "http://127.0.0.1/"}])
def test_a_user_who_is_no_reviewer_is_not_sent_round_in_circles(office, headers):
    def login(request):  # the application knows them already
        return RedirectResponse(request.query_params["next"])

    pages = create_app(office.inbox, authenticate=lambda request: None, login_url="/login")
    office.app = Starlette(routes=[Route("/login", login), Mount(office.prefix, pages)])
    client = office.client()
    for _ in range(2):
        response = client.get("/history?q=a", headers=headers)
        for _ in range(10):
            if refresh := response.headers.get("refresh"):
                address = "http://127.0.0.1" + refresh.partition("url=")[2]
                response = client.get(address, headers=headers)
        assert (response.status_code, "as a reviewer" in client.words(response)) == (403, True)
    for page in range(10):
        assert client.get(f"/?q={page}", follow_redirects=False).status_code == 303
    assert client.get("/live?ids=", headers=headers, follow_redirects=False).status_code == 401

"""Putting the app together."""

from fastapi import FastAPI

from ..inbox import Inbox
from . import _api, _slack
from ._middleware import SafetyMiddleware, respond
from ._pages import add_pages
from ._problems import EXPECTED
from ._site import Authenticate, Site


def create_app(inbox: Inbox, *, authenticate: Authenticate | None = None) -> FastAPI:
    """The HTTP API and the review pages of an inbox. Serve it, or mount it under any prefix.

    It records decisions and runs no worker.

    Args:
        inbox: The inbox to serve.
        authenticate: The application's own sign-in, in place of reviewers' tokens and sessions.
            It gets the Starlette request, and returns a `Reviewer`, or `None` for a stranger.
            It may be sync or async.
    """
    if not isinstance(inbox, Inbox):
        raise TypeError("create_app takes an Inbox: create_app(Inbox(url)).")
    if not (authenticate is None or callable(authenticate)):
        raise TypeError("authenticate must be a callable that takes the request.")
    # FastAPI's own pages about the API load scripts from a CDN, and ask for no credentials.
    app = FastAPI(openapi_url=None, docs_url=None, redoc_url=None, redirect_slashes=False)
    app.state.site = Site(inbox, authenticate)
    app.add_middleware(SafetyMiddleware)
    app.include_router(_api.router)
    app.include_router(_slack.router)
    add_pages(app)
    for kind in EXPECTED:
        app.add_exception_handler(kind, respond)
    return app

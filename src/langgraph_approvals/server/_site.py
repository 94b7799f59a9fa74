"""What one app's routes share, and where that app is mounted."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from ..inbox import Inbox, Reviewer
from ._oidc import OIDC
from ._problems import Problem

Authenticate: TypeAlias = Callable[[Request], Awaitable[Reviewer | None] | Reviewer | None]


@dataclass
class Site:
    """One per `create_app`, at `app.state.site`.

    Attributes:
        authenticate: The application's own sign-in. With it, tokens, links and sessions are off.
        sso: The provider through which people sign in to the pages.
        login_url: The application's own sign-in page.
        error_page: Set by the pages. It answers every problem outside the API, a 401 too (with
            the sign-in page, or a redirect to it). It runs on the event loop, perhaps while the
            database is down, so it must do no I/O.
    """

    inbox: Inbox
    authenticate: Authenticate | None
    sso: OIDC | None = None
    login_url: str | None = None
    error_page: Callable[[Request, Problem], Response] | None = None

    def __post_init__(self) -> None:
        self.access = self.inbox._access
        self.csrf_key = self.access.csrf_key()

    @property
    def cookie_name(self) -> str:
        # Browsers share cookies between the ports of a host, which may serve several inboxes.
        return f"approvals_{self.access.identity[:8]}"


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def prefix(request: Request) -> str:
    """Where the app is mounted, such as `/approvals`, or empty. Start every link with it."""
    # Two slashes in front would make a link to another host.
    path = quote(request.scope.get("root_path", ""), errors="replace").strip("/")
    return f"/{path}" if path else ""


def own_path(request: Request) -> str:
    """The request's path within the app, such as `/api/v1/stats`."""
    path: str = request.scope["path"]
    root = request.scope.get("root_path", "").rstrip("/")
    return path[len(root) :] if path.startswith(f"{root}/") else path

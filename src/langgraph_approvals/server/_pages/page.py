"""What every page has: its reviewer, its links, and the frame around it."""

import hashlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from importlib.resources import files
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends
from sqlalchemy import Connection
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from ... import _clock
from ..._model.request import ApprovalRequest
from ..._model.values import digest
from ...inbox._notify import letters
from ...inbox._store import queries
from .._auth import PageReviewer, csrf_token, known_reviewer, posted_form
from .._site import prefix, site_of
from . import lookups
from .markup import templates
from .story import Story

PAGE_SIZE = 50
_TYPES = {"pages.css": "text/css", "pages.js": "text/javascript", "icon.svg": "image/svg+xml"}
STATIC = {
    name: ((files(__package__) / "static" / name).read_bytes(), kind)
    for name, kind in _TYPES.items()
}
VERSION = hashlib.sha256(b"".join(body for body, _ in STATIC.values())).hexdigest()[:12]
_KEPT = ("q", "tool", "graph", "show")


def link(request: Request, path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    return prefix(request) + path + (f"?{urlencode(given, errors='replace')}" if given else "")


def html(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    """Render a template, with no I/O."""
    text = templates.get_template(f"{template}.html").render(
        root=prefix(request),
        version=VERSION,
        now=_clock.now().isoformat(),
        me=known_reviewer(request),
        csrf=csrf_token(request),
        own_sign_in=site_of(request).authenticate is None,
        **values,
    )
    return HTMLResponse(text.encode(errors="backslashreplace"), status)


class Page:
    """One signed-in reviewer's visit to one address."""

    def __init__(self, request: Request, reviewer: PageReviewer) -> None:
        self.request = request
        self.reviewer = reviewer
        self.inbox = site_of(request).inbox
        self.query = request.query_params
        # The queue's filters travel along, so that "next" stays within them.
        self.filters = {name: self.query.get(name, "")[:1_000] for name in _KEPT}

    def connect(self) -> AbstractContextManager[Connection]:
        return self.inbox._store.database.connect()

    def link(self, path: str, **query: object) -> str:
        return link(self.request, path, **{**self.filters, **query})

    def redirect(self, path: str, **query: object) -> Response:
        return RedirectResponse(self.link(path, **query), 303)

    def story(self, request: ApprovalRequest) -> Story:
        return Story(request, self.reviewer.name, self.reviewer.roles)

    @property
    def only(self) -> queries.Filter:
        search, tool, graph = (self.filters[name] or None for name in ("q", "tool", "graph"))
        return queries.Filter(search=search, tool=tool, graph=graph)

    def queue(self, connection: Connection, limit: int, after: str | None) -> list[Story]:
        roles = None if self.filters["show"] == "all" else self.reviewer.roles
        found = queries.queue(
            connection, self.only, roles=roles, urgent_first=True, limit=limit, after=after
        )
        return [self.story(request) for request in found]

    def frame(self, connection: Connection) -> dict[str, Any]:
        """The counts and emergency stops that every page shows."""
        counts = {
            "queue": lookups.count_waiting(connection, self.reviewer.roles),
            "attention": lookups.count_attention(connection) + len(letters.in_trouble(connection)),
        }
        stops, most = queries.active_stops(connection), lookups.MAX_COUNT
        return {
            "counts": {name: f"{most}+" if n > most else str(n) for name, n in counts.items()},
            "stops": stops,
            "stops_mark": digest([stop.tool for stop in stops]),
        }

    def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        with self.connect() as connection:
            frame = self.frame(connection)
            # Only an id is in the address, so no link can put words into the notice.
            done = [*map(self.story, lookups.by_ids(connection, [self.query.get("done", "")]))]
        shared = {"link": self.link, "filters": self.filters, "done": done, **frame}
        return html(self.request, template, status, **shared, **values)


def texts(form: FormData) -> Mapping[str, str]:
    return {name: value for name, value in form.items() if isinstance(value, str)}


Visit = Annotated[Page, Depends(Page)]
Posted = Annotated[FormData, Depends(posted_form)]
"""List it after `Visit`, so that a stranger's body is never read."""

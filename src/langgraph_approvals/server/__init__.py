"""The HTTP API and the review pages of an inbox, as an ASGI app."""

from importlib.util import find_spec as _find_spec

if _missing := [
    name
    for name in ("fastapi", "jinja2", "python-multipart", "prometheus-client", "sqlalchemy")
    if not _find_spec(name.replace("-", "_"))
]:
    raise ImportError(
        "langgraph_approvals.server needs the `server` extra of langgraph-approvals, which brings "
        "fastapi, uvicorn, jinja2, python-multipart, prometheus-client, httpx, standardwebhooks "
        "and the `inbox` extra. Install the extra, or those packages (missing here: "
        f"{', '.join(_missing)})."
    )

from ..inbox import Reviewer
from ._app import create_app
from ._oidc import OIDC

__all__ = ["OIDC", "Reviewer", "create_app"]

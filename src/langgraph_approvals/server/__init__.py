"""The HTTP API and the review pages of an inbox, as an ASGI app."""

from importlib.util import find_spec as _find_spec

_NEEDED = (
    "fastapi", "jinja2", "python_multipart", "prometheus_client",
    "sqlalchemy", "alembic", "jsonschema",
)  # fmt: skip

if _missing := [name.replace("_", "-") for name in _NEEDED if not _find_spec(name)]:
    raise ImportError(
        "langgraph_approvals.server needs the `server` extra of langgraph-approvals, which brings "
        "fastapi, uvicorn, jinja2, python-multipart, prometheus-client, httpx, standardwebhooks "
        "and the `inbox` extra. Install the extra, or those packages (missing here: "
        f"{', '.join(_missing)})."
    )

from ..inbox._reviewers import Reviewer
from ._app import create_app

__all__ = ["Reviewer", "create_app"]

"""A webhook's POST, by httpx."""

import logging
import ssl
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cache

import httpx

from . import attempts

_HEADERS = {"content-type": "application/json; charset=utf-8", "user-agent": "langgraph-approvals"}

# httpx logs each request's URL, and a webhook's often carries a secret.
_is_posting = ContextVar("is_posting", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _is_posting.get())


def checked_url(given: object, what: str) -> httpx.URL:
    try:
        url = httpx.URL(given) if isinstance(given, str) else None
    except (httpx.InvalidURL, ValueError):
        url = None
    has_host = url is not None and url.host and "%" not in url.host and (url.port or 0) < 2**16
    if url is None or url.scheme not in ("http", "https") or not has_host:
        raise ValueError(f"{what} must be a whole URL that starts with https:// or http://.")
    return url


def post(url: httpx.URL, headers: Mapping[str, str], body: bytes) -> None:
    """Raises Undelivered unless the status is 2xx. The answer's body is not read."""

    def send() -> None:
        _is_posting.set(True)
        with client.stream("POST", url, headers=headers, content=body) as response:
            attempts.check_status(response.status_code, response.headers.get("retry-after", ""))

    # Closing the client also ends an attempt that has run out of time.
    with httpx.Client(headers=_HEADERS, verify=_trust(), timeout=attempts.TIMEOUT + 1) as client:
        attempts.in_time(send, httpx.HTTPError)


@cache
def _trust() -> ssl.SSLContext:
    return httpx.create_ssl_context()

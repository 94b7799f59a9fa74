"""One POST, bounded in time and size, that follows no redirect and logs no address."""

import asyncio
import base64
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx

from ... import _clock
from .receiver import Undelivered

TIMEOUT = 15.0
_MAX_REST = 86_400


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes


def checked_url(given: object, what: str) -> httpx.URL:
    try:
        url = httpx.URL(given) if isinstance(given, str) else None
    except (httpx.InvalidURL, ValueError):
        url = None
    has_host = url is not None and url.host and "%" not in url.host and (url.port or 0) < 2**16
    if url is None or url.scheme not in ("http", "https") or not has_host:
        raise ValueError(f"{what} must be a whole URL that starts with https:// or http://.")
    return url


def post(url: httpx.URL, headers: Mapping[str, str], body: bytes, *, read: int = 0) -> Answer:
    """Raises Undelivered unless the status is 2xx. Takes at most `read` bytes of the answer."""
    sent = {"content-type": "application/json; charset=utf-8", "user-agent": "langgraph-approvals"}
    if url.userinfo:
        pair = f"{url.username}:{url.password}".encode()
        sent["authorization"] = f"Basic {base64.b64encode(pair).decode()}"
    request = httpx.Request("POST", url, headers={**sent, **headers}, content=body)
    try:
        # Async, since httpx's own timeouts start anew with each byte that trickles in.
        with asyncio.Runner(loop_factory=_Loop) as runner:
            return runner.run(asyncio.wait_for(_send(request, read), TIMEOUT))
    except TimeoutError:
        raise Undelivered(f"No answer within {TIMEOUT:g} seconds.", unreachable=True) from None
    except (httpx.HTTPError, OSError) as error:
        raise Undelivered(f"The connection failed ({_cause(error)}).", unreachable=True) from None


async def _send(request: httpx.Request, read: int) -> Answer:
    url, proxies = request.url, getproxies()
    proxy = None if proxy_bypass(url.host) else proxies.get(url.scheme) or proxies.get("all")
    # The transport without a client, which would log the URL: many carry a secret.
    async with httpx.AsyncHTTPTransport(verify=_trust(), proxy=proxy) as transport:
        response = await transport.handle_async_request(request)
        try:
            _check(response)
            body = b""
            if read:
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > read:
                        raise Undelivered(f"The answer is longer than {read:,} bytes.")
            return Answer(response.status_code, body)
        finally:
            await response.aclose()


def _check(response: httpx.Response) -> None:
    status = response.status_code
    if 300 <= status < 400:
        raise Undelivered(f"HTTP {status}: redirects are not followed. Configure the final URL.")
    if not response.is_success:
        rest = _seconds(response.headers.get("retry-after", ""))
        rest = rest or (1 if status == 429 else None)
        raise Undelivered(f"HTTP {status}.", retry_after=rest, final=status == 410)


def _seconds(header: str) -> float | None:
    try:
        if header.isdecimal():
            return min(int(header), _MAX_REST)
        then = parsedate_to_datetime(header)
        left = then.replace(tzinfo=then.tzinfo or UTC) - _clock.now()
    except (ValueError, OverflowError):
        return None
    return min(max(left.total_seconds(), 0), _MAX_REST)


def _cause(error: BaseException) -> str:
    """The type of the deepest error. Messages can repeat the address, or what was sent."""
    for _ in range(10):
        deeper = error.__cause__ or error.__context__
        if deeper is None or isinstance(error, ssl.SSLError):
            break
        error = deeper
    return "unknown host" if isinstance(error, socket.gaierror) else type(error).__name__


@cache
def _trust() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class _Loop(asyncio.SelectorEventLoop):
    """Looks names up in its own thread: executors take no work once the interpreter is exiting."""

    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        return socket.getaddrinfo(host, port, **options)

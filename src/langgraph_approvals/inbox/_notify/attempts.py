"""One attempt: its time limit, and what its answer or its error means."""

import socket
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TypeVar

from ... import _clock
from .receiver import Undelivered

T = TypeVar("T")

TIMEOUT = 15.0
_MAX_REST = 86_400


def in_time(
    send: Callable[[], T], connection_error: type[Exception], limit: float | None = None
) -> T:
    """Wait for `send` up to the time limit. Raises Undelivered if it gets no answer.

    A client's own timeout starts anew with each byte that trickles in.
    """
    outcome: Future[T] = Future()
    limit = limit or TIMEOUT

    def run() -> None:
        try:
            outcome.set_result(send())
        except Exception as error:
            outcome.set_exception(error)

    try:
        # No executor, since those take no work once a script has reached its end.
        threading.Thread(target=run, name="approvals-send", daemon=True).start()
    except RuntimeError:  # nor, in early releases of Python 3.12, does a thread start then
        run()
    if not wait([outcome], limit).done:
        raise Undelivered(f"No answer within {limit:g} seconds.", unreachable=True)
    try:
        return outcome.result()
    except (OSError, connection_error) as error:
        raise Undelivered(f"The connection failed ({_cause(error)}).", unreachable=True) from None


def check_status(status: int, retry_after: str, method: str | None = None) -> None:
    """Raises Undelivered unless the status is 2xx. A 429 holds for `method` alone, if given."""
    if 300 <= status < 400:
        raise Undelivered(f"HTTP {status}: redirects are not followed. Configure the final URL.")
    if not 200 <= status < 300:
        rest = _seconds(retry_after) or (1 if status == 429 else None)
        raise Undelivered(
            f"HTTP {status}.",
            retry_after=rest,
            disables=status == 410,
            method=method if status == 429 else None,
        )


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

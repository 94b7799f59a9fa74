"""Reading more rows than fit in memory."""

from collections.abc import Callable, Generator
from contextlib import closing
from datetime import UTC, datetime
from typing import Any, TypeAlias

from sqlalchemy import Connection, Select, func, select

Progress: TypeAlias = Callable[[int, int], None]
"""Told how much is done, and of how much."""

_BATCH = 200


def streamed(
    connection: Connection, statement: Select[Any], progress: Progress | None = None
) -> Generator[Any, None, None]:
    """The rows of a statement. On PostgreSQL, the connection must be in a transaction."""
    total = done = 0
    if progress:
        counted = select(func.count()).select_from(statement.order_by(None).subquery())
        total = connection.execute(counted).scalar_one()
    with closing(connection.execute(statement.execution_options(yield_per=_BATCH))) as result:
        for rows in result.partitions():
            yield from rows
            done += len(rows)
            if progress:
                progress(done, total)


def checked_span(
    since: datetime | None, until: datetime | None
) -> tuple[datetime | None, datetime | None]:
    since, until = _in_utc("since", since), _in_utc("until", until)
    if since and until and since > until:
        raise ValueError("since is later than until. Swap them.")
    return since, until


def _in_utc(name: str, at: datetime | None) -> datetime | None:
    if at is None:
        return None
    if not isinstance(at, datetime):
        raise TypeError(f"{name} must be a datetime.")
    if at.utcoffset() is None:
        raise ValueError(f"{name} needs a time zone, such as tzinfo=datetime.UTC.")
    return at.astimezone(UTC)

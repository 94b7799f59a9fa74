"""What every command is given."""

import os
from dataclasses import dataclass

import click

from .._model.request import ApprovalRequest
from ..inbox import Inbox
from ..inbox._store import queries
from ..inbox._store.database import DEFAULT_URL


@dataclass
class Session:
    """The common options, and the inbox that they name.

    Attributes:
        db: `--db` as it was typed, if it was.
        json: Whether `--json` was given.
    """

    db: str | None = None
    json: bool = False
    _inbox: Inbox | None = None

    @property
    def url(self) -> str:
        if self.db is not None and not self.db.strip():
            raise click.UsageError("--db is empty. Give a URL, or a SQLite file.")
        given = (self.db or os.environ.get("APPROVALS_DB") or DEFAULT_URL).strip()
        # A mistyped URL is not shown as a missing file, since it may hold a password.
        is_url = "://" in given or ("@" in given and ":" in given) or "password=" in given
        return given if is_url else f"sqlite:///{given}"

    @property
    def inbox(self) -> Inbox:
        """Opened at first use. Where there is none, that is an error: none is made."""
        if self._inbox is None:
            self._inbox = Inbox._existing(self.url)
        return self._inbox

    def require_same(self, inbox: Inbox, target: str | None) -> None:
        """Refuse a `--db` that is not the inbox of the application which `target` names."""
        if self.db is not None and self.inbox._store.identity != inbox._store.identity:
            raise click.ClickException(
                f"{target} is the inbox at {inbox._store.database}, and --db names another. Leave "
                "out --db."
            )

    def find(self, prefix: str) -> ApprovalRequest:
        """The one request whose id starts this way."""
        with self.inbox._store.database.connect() as connection:
            return queries.get(connection, queries.full_id(connection, prefix))

    def close(self) -> None:
        if self._inbox is not None:
            self._inbox.close()

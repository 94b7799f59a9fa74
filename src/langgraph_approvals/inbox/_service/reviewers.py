"""Saying who may sign in."""

from collections.abc import Collection
from datetime import timedelta
from urllib.parse import urlsplit

from ..._model.errors import ApprovalError
from ..._model.limits import MAX_NAME
from ..._model.permissions import person
from ..._model.text import clipped, shown, visible
from .._store import credentials
from .._store.credentials import StoredReviewer
from .caller import Calls, Reviewer, scope_of

SIGN_IN_PATH = "/sign-in"
SESSION_LIFE = timedelta(hours=12)
LINK_LIFE = timedelta(minutes=15)
MAX_LINK_LIFE = timedelta(days=7)


def reviewer_of(stored: StoredReviewer) -> Reviewer:
    return Reviewer(stored.name, stored.roles, stored.tenants, added_at=stored.added_at)


class Reviewers(Calls):
    def add(self, name: str, roles: Collection[str], tenants: Collection[str] = ()) -> str:
        """Add a reviewer, and return the token, of which only the hash is kept."""
        self._require_trusted()
        for word in (name, *([roles] if isinstance(roles, str) else roles)):
            if not isinstance(word, str):
                raise TypeError("A reviewer's name and roles are strings.")
            # Two names that look the same on a page must not be two people.
            plain = visible(word) == word and word.isprintable() and word == word.strip()
            if not (plain and 0 < len(word) <= MAX_NAME):
                raise ApprovalError(
                    f"{shown(clipped(word, 80))} cannot be a name or a role. Use 1 to {MAX_NAME} "
                    "visible characters, with no space at either end."
                )
        new = Reviewer(name, roles, tenants)
        return credentials.add(self._store, name, new.roles, self._by, new.tenants)

    def revoke(self, name: str) -> Reviewer:
        """End a reviewer's token, links and sessions. Their decisions stand."""
        self._require_trusted()
        return reviewer_of(credentials.revoke(self._store, name, self._by))

    def all(self) -> list[Reviewer]:
        """For a caller who is kept to a tenant, those who see its requests."""
        self._require_trusted()
        found = list(map(reviewer_of, credentials.listed(self._store)))
        for tenant in self._scope.stored or ():
            found = [each for each in found if scope_of(each).covers(tenant)]
        return sorted(found, key=lambda each: person(each.name))

    def sign_in_link(self, name: str, url: str, life: timedelta = LINK_LIFE) -> str:
        """A link that works once. Browsers send its fragment to no server.

        Args:
            url: The address of the pages, or of the one page to which the link leads.
        """
        self._require_trusted()
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.netloc:
            raise ValueError("The pages' address must look like https://example.com/approvals.")
        if not isinstance(life, timedelta) or not timedelta(0) < life <= MAX_LINK_LIFE:
            raise ValueError("expires_after must be a timedelta above zero, of at most 7 days.")
        secret = credentials.new_link(self._store, name, life)
        # Only the server knows where its prefix ends, so each page has a sign-in address below it.
        path = parts.path.rstrip("/") + SIGN_IN_PATH
        return parts._replace(path=path, fragment=f"token={secret}").geturl()

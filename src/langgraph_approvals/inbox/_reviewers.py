"""Who a reviewer is, and how they show it: by a token, a link, a session, or a provider's word."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from .._model.errors import ApprovalError
from .._model.limits import MAX_NAME
from .._model.permissions import person
from .._model.policy import role_names
from .._model.tenants import tenant_names
from .._model.text import clipped, shown, visible
from ._store import credentials, sso_reviewers
from ._store.credentials import StoredReviewer
from ._store.sso_reviewers import Account as Account
from ._store.store import Store
from ._store.tenant_scope import TenantScope

SIGN_IN_PATH = "/sign-in"
SESSION_LIFE = timedelta(hours=12)
LINK_LIFE = timedelta(minutes=15)
MAX_LINK_LIFE = timedelta(days=7)
_READ_ONLY_ROLE = re.compile("read[-_ ]?only", re.IGNORECASE)


@dataclass(frozen=True)
class Reviewer:
    """A person who has shown who they are.

    Attributes:
        name: What the ledger records. It is compared with `requested_by` and with earlier votes,
            so give each person one name, and no two people the same.
        roles: The roles that a `Policy` may ask for. A reviewer has the same roles in every tenant.
            Without a role, a reviewer may still comment, assign, and decide a request that has no
            policy.
        tenants: Whose requests they see. `["*"]` is all requests. With none, they see only the
            requests that have no tenant.
        read_only: Whether they may look and change nothing, whatever their roles. The role
            `read-only` sets this, for where only roles can be given, as in single sign-on. It is
            not checked for a direct `Command(resume=...)`, or for an emergency stop.
        added_at: When `Inbox.add_reviewer` added them, if it did.
    """

    name: str
    roles: Collection[str] = ()
    tenants: Collection[str] = ()
    read_only: bool = field(default=False, kw_only=True)
    added_at: datetime | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or len(self.name) > MAX_NAME or not person(self.name):
            raise ValueError(f"A reviewer's name is text of 1 to {MAX_NAME} characters.")
        if not isinstance(self.read_only, bool):
            raise TypeError("read_only must be True or False.")
        given = role_names(self.roles)
        roles = tuple(role for role in given if not _READ_ONLY_ROLE.fullmatch(role))
        object.__setattr__(self, "roles", roles)
        object.__setattr__(self, "read_only", self.read_only or roles != given)
        object.__setattr__(self, "tenants", tenant_names(self.tenants))


def reviewer_of(stored: StoredReviewer) -> Reviewer:
    return Reviewer(
        stored.name,
        stored.roles,
        stored.tenants,
        read_only=stored.read_only,
        added_at=stored.added_at,
    )


def require_plain(name: str, roles: Collection[str]) -> None:
    """Raise unless these can be stored as a new reviewer's name and roles."""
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


class SignIn:
    """What needs no caller, because it comes before anybody is known."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def by_name(self, name: str) -> Reviewer | None:
        found = credentials.by_name(self._store, name)
        return reviewer_of(found) if found else None

    def by_token(self, token: str) -> Reviewer | None:
        found = credentials.by_token(self._store, token)
        return reviewer_of(found) if found else None

    def by_session(self, session: str) -> Reviewer | None:
        found = credentials.by_session(self._store, session)
        return reviewer_of(found) if found else None

    def start_session(self, secret: str) -> tuple[Reviewer, str] | None:
        """Trade a token, or the secret of a link, for a session. None if it is neither."""
        started = credentials.start_session(self._store, secret, SESSION_LIFE)
        return (reviewer_of(started[0]), started[1]) if started else None

    def admit(self, account: Account, reviewer: Reviewer, label: str, life: timedelta) -> str:
        """A session for somebody whom a provider vouches for. Raises NotAllowed."""
        return sso_reviewers.admit(
            self._store,
            account,
            reviewer.name,
            reviewer.roles,
            reviewer.tenants,
            reviewer.read_only,
            label,
            life,
        )

    def dismiss(self, account: Account) -> None:
        sso_reviewers.dismiss(self._store, account)

    def retire_sub_names(self, issuer: str) -> None:
        sso_reviewers.retire_sub_names(self._store, issuer)

    def has_provider(self, name: str) -> bool:
        """Whether this reviewer came through single sign-on."""
        found = credentials.by_name(self._store, name)
        return bool(found and found.subject)

    def label_of(self, name: str) -> str:
        """What the provider last called this person. Empty for anybody else."""
        return sso_reviewers.label_of(self._store, name)

    def sees(self, name: str, tenant: str | None) -> bool:
        """Whether a reviewer of this name sees this tenant's requests."""
        found = self.by_name(name)
        return found is not None and TenantScope.of(found.tenants).covers(tenant)

    def end_session(self, session: str) -> None:
        credentials.end_session(self._store, session)

    def csrf_key(self) -> bytes:
        """The same in every process that serves this inbox."""
        return credentials.csrf_key(self._store)


def is_link(secret: str) -> bool:
    """Whether this was made as a sign-in link's secret, and not as a token."""
    return secret.startswith("link_")


def new_link(store: Store, name: str, url: str, life: timedelta) -> str:
    """A link to `url` that signs a reviewer in, once."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise ValueError("The pages' address must look like https://example.com/approvals.")
    if not isinstance(life, timedelta) or not timedelta(0) < life <= MAX_LINK_LIFE:
        raise ValueError("expires_after must be a timedelta above zero, of at most 7 days.")
    secret = credentials.new_link(store, name, life)
    # Only the server knows where its prefix ends, so each page has a sign-in address below it.
    path = parts.path.rstrip("/") + SIGN_IN_PATH
    return parts._replace(path=path, fragment=f"token={secret}").geturl()

"""For `Slack` and the demo, until they call the service."""

from collections.abc import Collection

from ._service import Access, Trusted
from ._service import Reviewer as Reviewer
from ._store import credentials
from ._store.writing import Store

new_link = credentials.new_link


def add(store: Store, name: str, roles: Collection[str] = ()) -> str:
    return Access(store).service(Trusted()).reviewers.add(name, roles)


def revoke(store: Store, name: str) -> Reviewer:
    return Access(store).service(Trusted()).reviewers.revoke(name)


def by_name(store: Store, name: str) -> Reviewer | None:
    return Access(store).by_name(name)


def sign_in_link(base_url: str, secret: str) -> str:
    return f"{base_url.rstrip('/')}/sign-in#token={secret}"

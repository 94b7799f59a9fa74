"""Running an inbox: the emergency stop, notifications that failed, pruning, and who may sign in."""

import logging
from collections.abc import Callable, Collection
from datetime import timedelta

from ..._model.limits import MAX_NAME
from ..._model.permissions import person
from ..._model.tenants import EVERY_TENANT, tenant_name
from ..._model.text import visible
from .._audit import prune
from .._reviewers import LINK_LIFE, Reviewer, new_link, require_plain, reviewer_of
from .._store import credentials, dead_letters, stops
from .._store.dead_letters import DeadLetter, ReceiverBacklog
from .._store.stops import Stop, active_stops
from .._streaming import Progress
from .caller import Calls, scope_of

logger = logging.getLogger("langgraph_approvals")


class Operations(Calls):
    def pause(
        self,
        tool: str | None,
        tenant: str | None = None,
        warn: Callable[[str], None] = logger.warning,
    ) -> bool:
        self._require_trusted()
        tool = _tool(tool)
        spellings = stops.spellings_called(self._store, tool) if tool else []
        # Lists filter by the exact name, so the stop takes the spelling that the calls have.
        if len(spellings) == 1:
            [tool] = spellings
        # A stop is never refused, whoever is named.
        changed = stops.set_stop(self._store, tool, self._name, _tenant(tenant))
        if tool and not spellings:
            warn(
                f"This inbox has never had a call to {visible(tool)}. Check the spelling, or "
                "pause every tool."
            )
        return changed

    def unpause(self, tool: str | None, tenant: str | None = None) -> bool:
        self._require_trusted()
        return stops.lift_stop(self._store, _tool(tool), self._by, _tenant(tenant))

    def stops(self) -> list[Stop]:
        with self._store.database.connect() as connection:
            return active_stops(connection, self._scope)

    def receivers(self) -> list[ReceiverBacklog]:
        return dead_letters.backlogs(self._store, self._scope)

    def receivers_in_trouble(self) -> list[ReceiverBacklog]:
        """Those with dead letters, or with notifications that are well past due."""
        with self._store.database.connect() as connection:
            names = dead_letters.in_trouble(connection, self._scope)
        return [each for each in self.receivers() if each.receiver in names] if names else []

    def dead_letters(self, receiver: str | None, limit: int) -> list[DeadLetter]:
        if type(limit) is not int or limit < 1:
            raise ValueError("limit must be a whole number of at least 1.")
        return dead_letters.dead_letters(
            self._store, receiver=receiver, limit=limit, scope=self._scope
        )

    def retry_dead_letters(self, ids: Collection[str] | None, receiver: str | None) -> int:
        return dead_letters.retry(
            self._store, _listed(ids), receiver=receiver, by=self._by, scope=self._scope
        )

    def drop_dead_letters(self, ids: Collection[str] | None, receiver: str | None) -> int:
        self._require_trusted()
        return dead_letters.drop(
            self._store, _listed(ids), receiver=receiver, by=self._by, scope=self._scope
        )

    def forget_receiver(self, name: str) -> int:
        self._require_trusted()
        return dead_letters.forget(self._store, name, by=self._by)

    def prune(self, older_than: timedelta, dry_run: bool, progress: Progress | None = None) -> int:
        self._require_trusted()
        by = self._by
        return prune.prune(self._store, older_than, by=by, dry_run=dry_run, progress=progress)


def _tool(tool: str | None) -> str | None:
    if tool is None:
        return None
    if not isinstance(tool, str) or not 0 < len(tool.strip()) <= MAX_NAME:
        raise ValueError("Give the tool's name, or nothing for every tool.")
    return tool.strip()


def _tenant(tenant: str | None) -> str | None:
    return None if tenant is None or tenant == EVERY_TENANT else tenant_name(tenant)


def _listed(ids: Collection[str] | None) -> list[str] | None:
    if ids is None:
        return None
    listed = [ids] if isinstance(ids, str) else list(ids)
    if not all(isinstance(each, str) for each in listed):
        raise TypeError("Name each dead letter by its id, which is a string: letter.id.")
    return listed


class Reviewers(Calls):
    """Saying who may sign in."""

    def add(
        self,
        name: str,
        roles: Collection[str],
        tenants: Collection[str] = (),
        read_only: bool = False,
    ) -> str:
        """Add a reviewer, and return the token, of which only the hash is kept."""
        self._require_trusted()
        require_plain(name, roles)
        new = Reviewer(name, roles, tenants, read_only=read_only)
        return credentials.add(self._store, name, new.roles, self._by, new.tenants, new.read_only)

    def update(
        self,
        name: str,
        roles: Collection[str] | None,
        tenants: Collection[str] | None,
        read_only: bool | None,
    ) -> Reviewer:
        """Change what is not None, and end the grants that the reviewer may no longer give."""
        self._require_trusted()
        if roles is None and tenants is None and read_only is None:
            raise TypeError("Say what to change: roles=, tenants= or read_only=.")
        new = Reviewer(name, roles or (), tenants or (), read_only=read_only or False)
        require_plain(name.strip(), new.roles)
        changed = credentials.change(
            self._store,
            name,
            self._by,
            roles=None if roles is None else new.roles,
            tenants=None if tenants is None else new.tenants,
            read_only=new.read_only or read_only,
        )
        return reviewer_of(changed)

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
        return new_link(self._store, name, url, life)

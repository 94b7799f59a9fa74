"""What stands around every page, and what tells an open page that it is out of date."""

from contextlib import suppress

from ... import _clock
from ..._caching import cached_property
from ..._model.permissions import permissions
from ..._model.request import ApprovalRequest
from ..._model.tenants import tenant_name
from ..._review import plan_words
from ...inbox._service import Service, Stop
from ...inbox._service.reports import MAX_COUNT, Overview
from ...inbox._service.requests import Detail


class Frame:
    """Make it before the page's contents are read, so that a change meanwhile shows in a poll.

    Attributes:
        cursor: A number that differs once anything in the reviewer's sight has changed.
        tenant: The one tenant that the reviewer has chosen, if any. The counts are of that alone.
    """

    def __init__(self, service: Service, typed_tenant: str) -> None:
        self._service = service
        self.cursor = service.requests.cursor()
        self.tenant: str | None = None
        with suppress(ValueError):  # a list says what is wrong with the name
            self.tenant = tenant_name(typed_tenant)

    @cached_property
    def _overview(self) -> Overview:
        return self._service.reports.overview(self.tenant)

    @property
    def counts(self) -> dict[str, str]:
        counts = {"queue": self._overview.queue, "attention": self._overview.attention}
        return {name: f"{MAX_COUNT}+" if n > MAX_COUNT else str(n) for name, n in counts.items()}

    @property
    def stops(self) -> dict[str, Stop]:
        """By a mark that tells each emergency stop from any other."""
        return {
            f"{stop.at.isoformat()} {stop.tool!a} {stop.tenant!a}": stop
            for stop in self._overview.stops
        }

    def is_stopped(self, request: ApprovalRequest) -> bool:
        return any(stop.holds(request) for stop in self._overview.stops)

    @staticmethod
    def version(detail: Detail) -> str:
        """Differs once a request has changed. A deadline passes without an event."""
        may = permissions(detail.request.state, _clock.now())
        facts = (may.status, may.escalated, bool(detail.stuck), detail.request.is_pruned)
        version = " ".join(map(str, (len(detail.request.call.events), *facts)))
        state = detail.request.state
        if state.is_plan and state.status == "running":  # its steps add no event to its own
            version += f" {plan_words.progress(detail.request.whole)}"
        return version

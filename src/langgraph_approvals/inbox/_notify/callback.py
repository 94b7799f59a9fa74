"""Any other channel: a function of the application's that gets each notification."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Literal, TypeAlias, cast, get_args

from ..._model.request import ApprovalRequest
from .._store import queries
from .._store.deliveries import Notification, call_then
from .._store.notification_kinds import STUCK, SUSPENDED, doubt
from .._store.store import Store
from . import user_functions
from .receiver import EventReceiver, checked_events

EventType: TypeAlias = Literal[
    "requested", "decided", "escalated", "assigned", "expired", "finished", "attention"
]
_TYPES = get_args(EventType)


@dataclass(frozen=True, kw_only=True)
class CallbackEvent:
    """What the function of a `Callback` gets.

    Attributes:
        id: The same on every attempt. Use it to drop doubles.
        type: `requested`, `decided`, `escalated`, `assigned`, `expired`, `finished` or
            `attention`.
        at: When it happened, in UTC.
        request: The request as it stood then, with redacted values masked.
        attention: For the type `attention`, what `Attention.kind` says.
    """

    id: str
    type: EventType
    at: datetime
    request: ApprovalRequest
    attention: str | None = None


class Callback(EventReceiver):
    """A function that a worker calls with a `CallbackEvent` for each notification.

    A call's events arrive in order. A sync function runs in a thread, and runs on after its 60
    seconds. Of an exception, only the type and the line are stored and logged, since its message
    could hold a secret.

    Args:
        function: Sync or async. If it raises, or takes over 60 seconds, it is called again later.
        name: What the inbox calls this receiver.
        events: Which types of `CallbackEvent` it gets. By default, all.
        tenants: Whose requests it covers, or `["*"]` for all. By default, those with no tenant.
    """

    def __init__(
        self,
        function: Callable[[CallbackEvent], object],
        *,
        name: str = "callback",
        events: Collection[str] = _TYPES,
        tenants: Collection[str] | None = None,
    ) -> None:
        is_lazy = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        if not callable(function) or is_lazy:
            raise TypeError("Callback takes a function of one CallbackEvent, and no generator.")
        super().__init__(name, checked_events(events, _TYPES), tenants)
        self._function = function

    def _deliver(self, store: Store, notification: Notification) -> None:
        call = call_then(store, notification)
        kind = notification.kind
        at = datetime.fromisoformat(call.state.events[-1]["at"])
        stuck = None
        attention = kind if kind in (STUCK, SUSPENDED) else None
        if kind == "attention":
            attention = doubt(call.request(notification.request_id))
        if kind == STUCK:  # no event says when or why
            with store.database.connect() as connection:
                stuck = queries.why_stuck(connection, notification.request_id)
            at = notification.created_at
        event = CallbackEvent(
            id=notification.id,
            type="attention" if attention else cast(EventType, kind),
            at=at,
            request=call.public(notification.request_id, stuck),
            attention=attention,
        )
        user_functions.call(partial(self._function, event), "The function")

"""A request as an inbox's service hands it to the front ends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from .._caching import cached_property
from .request import ApprovalRequest, public_request
from .state import CallState, RequestState

BULKY = frozenset({"preview", "conversation", "result", "steps", "outcomes"})
"""The fields of events that can be large, and that no list shows."""


@dataclass(frozen=True)
class StoredRequest:
    """One request's state, with what the inbox knows around it.

    Attributes:
        state: Where the request stands. In a list, a stuck request's `problem` says why.
        call: The call that it belongs to, with the requests before and after it.
        graph: The name under which its graph is attached.
        is_stuck: In a list, whether no worker can take it to its thread.
        is_pruned: Whether its contents were dropped.
        is_abridged: In a list, whether `state` may lack the `BULKY` fields. `whole` has them.
        read_again: Gives an abridged request's state from the record.
    """

    state: RequestState
    call: CallState
    graph: str
    is_stuck: bool = False
    is_pruned: bool = False
    is_abridged: bool = False
    read_again: Callable[[], RequestState] | None = None

    @property
    def id(self) -> str:
        return self.state.id

    @property
    def newer(self) -> str | None:
        """The id of its call's newest request, if that is another."""
        newest = self.call.requests[-1].id
        return None if newest == self.id else newest

    @cached_property
    def whole(self) -> RequestState:
        """`state`, once it has been given what a list left out, unless that is pruned by now."""
        state = self.state
        if self.is_abridged:
            assert self.read_again
            stored = self.read_again()
            pairs = [(state.asked, stored.asked), *zip(state.events, stored.events, strict=False)]
            for listed, event in pairs:
                bulk = {name: value for name, value in event.items() if name in BULKY}
                cast(dict[str, object], listed).update(bulk)
            state.live_steps.update(stored.live_steps)
        return state

    @cached_property
    def public(self) -> ApprovalRequest:
        """The request as the Python API gives it."""
        whole = (lambda: self.whole) if self.is_abridged else None
        return public_request(self.state, self.graph, whole)

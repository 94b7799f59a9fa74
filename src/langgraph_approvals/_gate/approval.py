"""What an effect, and the tool's `reconcile`, can know of their approval."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from .._model.errors import ApprovalError
from .._model.state import RequestState


@dataclass(frozen=True, kw_only=True)
class Approval:
    """The approval under which an effect is running.

    Attributes:
        request_id: The request that was approved.
        idempotency_key: The same for every attempt at this call. Pass it to outside services.
        by: Who approved. `None` if the approval was automatic, or named nobody.
        data: What the reviewer added, as an instance of the `response_schema`.
    """

    request_id: str
    idempotency_key: str
    by: str | None = None
    data: Any = None


_current: ContextVar[Approval | None] = ContextVar("approval", default=None)


@contextmanager
def under_approval(request: RequestState, call: str, data: object) -> Iterator[None]:
    by = request.decided.get("by") if request.decided else None
    token = _current.set(Approval(request_id=request.id, idempotency_key=call, by=by, data=data))
    try:
        yield
    finally:
        _current.reset(token)


def current_approval() -> Approval:
    """Inside a gated tool's body or its `reconcile`, the approval under which the effect runs.

    Raises:
        ApprovalError: Neither is running here.
    """
    if (approval := _current.get()) is None:
        raise ApprovalError(
            "current_approval() works only inside the body of a gated tool or its `reconcile`, "
            "while it runs."
        )
    return approval

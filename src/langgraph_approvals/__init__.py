"""Human approval for LangChain tools: checked first, run at most once, and on the record."""

from ._decorators import requires_approval, run_once
from ._gate.effect import Approval, current_approval
from ._gate.options import ApprovalOptions
from ._model.decisions import Approve, Decision, Edit, EditedAction, Reject, Respond
from ._model.errors import ApprovalError, NotApproved, Refused
from ._model.policy import Policy
from ._model.request import ApprovalEvent, ApprovalRequest
from ._model.text import visible
from ._node import arequest_approval, request_approval
from ._threads import acancel_pending, ahistory, cancel_pending, history, pending

__all__ = [
    "Approval",
    "ApprovalError",
    "ApprovalEvent",
    "ApprovalOptions",
    "ApprovalRequest",
    "Approve",
    "Decision",
    "Edit",
    "EditedAction",
    "NotApproved",
    "Policy",
    "Refused",
    "Reject",
    "Respond",
    "acancel_pending",
    "ahistory",
    "arequest_approval",
    "cancel_pending",
    "current_approval",
    "history",
    "pending",
    "request_approval",
    "requires_approval",
    "run_once",
    "visible",
]

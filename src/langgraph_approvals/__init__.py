"""Human approval for LangChain tools: checked first, run at most once, and on the record."""

from ._gate.effect import Approval, current_approval
from ._gate.options import ApprovalOptions
from ._node import arequest_approval, request_approval
from ._rules.decisions import Approve, Decision, Edit, EditedAction, Reject, Respond
from ._rules.errors import ApprovalError, NotApproved, Refused
from ._rules.policy import Policy
from ._rules.request import ApprovalEvent, ApprovalRequest
from ._rules.text import visible
from ._threads import acancel_pending, ahistory, cancel_pending, history, pending
from ._tool import requires_approval, run_once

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

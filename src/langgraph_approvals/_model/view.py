"""The one view of a request. Every shape in which a request leaves the library is cut from it."""

from typing import TypedDict

from .assessment import AssessmentView, assessment_of
from .event_types import Feedback, StoredDecision, StoredMessage, StoredPolicy, StoredPreview
from .json_types import JsonObject
from .origins import Origins, final_origins
from .plan_text import with_steps
from .plans import StepView, is_independent, step_views
from .state import RequestState
from .statuses import DecisionType, Mode, Status
from .told import knows_outcome


class Settlement(TypedDict):
    happened: bool
    by: str | None
    note: str | None


class CommentView(TypedDict):
    request_id: str
    at: str
    by: str
    text: str


class RequestView(TypedDict):
    """What there is to say about a request, as JSON. It shares the events' lists and dicts."""

    id: str
    graph: str | None
    tenant: str | None
    thread_id: str
    tool_call_id: str | None
    position: int
    name: str
    mode: Mode
    status: Status
    description: str
    args: JsonObject
    parsed_args: JsonObject | None
    details: JsonObject
    allowed_decisions: list[DecisionType]
    editable: list[str]
    created_at: str
    expires_at: str | None
    policy: StoredPolicy | None
    requested_by: str | None
    votes: list[str]
    decision: StoredDecision | None
    decided_by: str | None
    grant: str | None
    """The grant that approved. `decided_by` is then its author, who has not seen the call."""
    problem: str | None
    replaces: str | None
    replaced_by: str | None
    revises: str | None
    feedback: Feedback | None
    reason: str | None
    """The words of the rule, the error or the cancellation that ended it."""
    settled: Settlement | None
    final_args: JsonObject
    final_description: str
    original_args: JsonObject | None
    changed: list[str]
    origins: Origins
    """Those of `final_args`."""
    assessment: AssessmentView | None
    background: bool
    told: bool
    agent: str | None
    conversation: list[StoredMessage]
    preview: StoredPreview | None
    assignee: str | None
    comments: list[CommentView]
    steps: list[StepView]
    step_count: int
    """It outlives pruning, and is known in a list too."""
    independent: bool
    step_of: str | None
    """For a step of a plan, the plan's request."""


def view_of(request: RequestState, graph: str | None = None) -> RequestView:
    asked, decided, settled = request.asked, request.decided, request.settled
    steps = step_views(request)
    independent = is_independent(request)
    return {
        "id": request.id,
        "graph": graph,
        "tenant": request.tenant,
        "thread_id": asked["thread_id"],
        "tool_call_id": asked.get("tool_call_id"),
        "position": asked.get("position", 0),
        "name": asked["name"],
        "mode": asked["mode"],
        "status": request.status,
        "description": with_steps(asked["description"], steps, independent=independent),
        "args": asked["args"],
        "parsed_args": asked.get("parsed_args"),
        "details": asked.get("details") or {},
        "allowed_decisions": asked["allowed_decisions"],
        "editable": asked["editable"],
        "created_at": asked["at"],
        "expires_at": asked.get("expires_at"),
        "policy": asked.get("policy"),
        "requested_by": asked.get("requested_by"),
        "votes": request.approvers,
        "decision": decided["decision"] if decided else None,
        "decided_by": decided.get("by") if decided else None,
        "grant": decided.get("grant") if decided else None,
        "problem": request.problem,
        "replaces": asked.get("replaces"),
        "replaced_by": request.replaced_by,
        "revises": asked.get("revises"),
        "feedback": asked.get("feedback"),
        "reason": request.reason,
        "final_args": request.final_args,
        "final_description": request.final_description,
        "original_args": request.original_args,
        "changed": request.changed,
        "origins": final_origins(request),
        "assessment": assessment_of(asked),
        "background": request.is_background,
        "told": request.is_background and knows_outcome(request),
        "agent": asked.get("agent"),
        "conversation": asked.get("conversation") or [],
        "preview": asked.get("preview"),
        "assignee": request.assignee,
        "steps": steps,
        "step_count": plan["steps"] if (plan := asked.get("plan")) else 0,
        "independent": independent,
        "step_of": request.plan_id,
        "comments": [
            CommentView(
                request_id=each["request_id"], at=each["at"], by=each["by"], text=each["text"]
            )
            for each in request.comments
        ],
        "settled": None
        if settled is None
        else Settlement(
            happened=settled["happened"], by=settled.get("by"), note=settled.get("note")
        ),
    }


def cut(view: RequestView, *keys: str) -> dict[str, object]:
    """These keys of the view, in this order."""
    whole: dict[str, object] = {**view}
    return {key: whole[key] for key in keys}

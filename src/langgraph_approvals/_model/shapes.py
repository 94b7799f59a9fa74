"""A request as the HTTP API, webhooks and the command line give it.

Programs read these, so keys may be added, and none may change.
"""

from .request import ApprovalEvent, ApprovalRequest, state_of
from .state import RequestState
from .view import RequestView, cut, view_of


def api_summary(request: ApprovalRequest) -> dict[str, object]:
    view = _view(request)
    shape = cut(
        view, "id", "name", "description", "args", "parsed_args", "details", "status", "mode",
        "graph", "thread_id", "tool_call_id", "allowed_decisions", "editable", "requested_by",
        "votes", "problem", "replaces", "created_at", "expires_at", "policy", "decision",
        "decided_by",
    )  # fmt: skip
    return shape | {"decision": view["decision"] and view["decision"]["type"]}


def api_detail(request: ApprovalRequest) -> dict[str, object]:
    events = [{"type": event.type, **_event(event)} for event in request.events]
    return api_summary(request) | {"decision_schema": request.response_schema, "events": events}


def webhook_data(request: RequestState, graph: str) -> dict[str, object]:
    return cut(
        view_of(request, graph), "id", "graph", "thread_id", "tool_call_id", "name", "mode",
        "status", "description", "args", "parsed_args", "details", "allowed_decisions", "problem",
        "replaces", "requested_by", "votes", "created_at", "expires_at", "policy", "decision",
        "decided_by", "replaced_by", "reason", "settled",
    )  # fmt: skip


def command_line_json(request: ApprovalRequest) -> dict[str, object]:
    view = _view(request)
    first = cut(
        view, "id", "name", "args", "description", "status", "mode", "tool_call_id", "thread_id",
        "created_at", "parsed_args", "details", "allowed_decisions", "editable",
    )  # fmt: skip
    rest = cut(
        view, "expires_at", "problem", "replaces", "policy", "requested_by", "graph", "votes"
    )
    events = [{"type": e.type, "request_id": e.request_id, **_event(e)} for e in request.events]
    return first | {"response_schema": request.response_schema} | rest | {"events": events}


def _view(request: ApprovalRequest) -> RequestView:
    return view_of(state_of(request), request.graph)


def _event(event: ApprovalEvent) -> dict[str, object]:
    return {"at": event.at.isoformat(), "by": event.by, "data": event.data}

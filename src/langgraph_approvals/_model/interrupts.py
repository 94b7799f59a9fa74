"""A request as it travels in an interrupt."""

import json
from collections.abc import Mapping
from typing import cast

from . import review_pages
from .json_types import Json, JsonObject
from .preview import loaded_preview
from .request import ApprovalRequest, assessment_in, request_from_view
from .schema import Schema
from .state import RequestState
from .values import dumps, portable
from .view import RequestView, cut, view_of

REQUESTS = "approval_requests"
"""The key under which a batch's interrupt lists its requests."""

_ONLY_WHERE_USED: JsonObject = {
    "agent": None, "conversation": [], "preview": None, "original_args": None,
}  # fmt: skip
_EACH_WHERE_USED: JsonObject = {
    "revises": None, "feedback": None, "decided_by": None, "grant": None, "changed": [],
    "origins": {}, "assessment": None,
}  # fmt: skip
_OF_A_PLAN: JsonObject = {"steps": [], "independent": False, "final_description": ""}


def interrupt_value(request: RequestState, problem: str | None = None) -> JsonObject:
    view = view_of(request)
    view["problem"] = problem or view["problem"]
    exact = {
        "type": "tool_approval",
        **cut(view, "tool_call_id", "name", "args", "description"),
        "request_id": view["id"],
        **cut(
            view, "parsed_args", "allowed_decisions", "details", "expires_at", "problem", "status",
            "mode", "thread_id", "created_at", "replaces", "editable", "position", "policy",
            "requested_by", "votes",
        ),
    }  # fmt: skip
    if view["agent"] or view["conversation"] or view["preview"] or "original_args" in request.asked:
        exact |= cut(view, *_ONLY_WHERE_USED)
    if view["tenant"]:
        exact |= cut(view, "tenant")
    exact |= {key: item for key, item in cut(view, *_EACH_WHERE_USED).items() if item}
    if view["decision"]:  # an emergency stop holds it
        exact["decision"] = {"type": view["decision"]["type"]}
    if request.is_plan:
        exact |= cut(view, *_OF_A_PLAN)
    value = portable(exact)
    if lossy := {key: item for key, item in exact.items() if item != value[key]}:
        value["exact"] = dumps(lossy)
    sent = cast(RequestView, value)
    value["action_requests"] = review_pages.action_requests(
        sent["name"],
        sent["args"],
        sent["description"],
        view["problem"],
        sent["parsed_args"],
        sent["details"],
        loaded_preview(view["preview"]),
        sent.get("feedback"),
        sent.get("original_args"),
        {} if request.decision.get("type") == "edit" else sent.get("origins", {}),
        assessment_in(view),
    )
    value["review_configs"] = review_pages.review_configs(sent["name"], sent["allowed_decisions"])
    return value


def is_request(value: object) -> bool:
    """Whether an interrupt's value is one of ours. LangChain's middleware uses the same type."""
    return (
        isinstance(value, Mapping)
        and value.get("type") == "tool_approval"
        and "request_id" in value
    )


def request_from_interrupt(value: Mapping[str, Json], schema: object) -> ApprovalRequest:
    exact = json.loads(str(value["exact"])) if "exact" in value else {}
    # A copy, since the interrupt may not have been stored yet.
    rest = {"id": value["request_id"], "graph": None, "final_args": {}, "step_of": None}
    rest |= {key: absent for key, absent in _OF_A_PLAN.items() if key not in value}
    rest |= {"background": False, "assignee": None, "comments": []}
    unused = {**_ONLY_WHERE_USED, **_EACH_WHERE_USED, "tenant": None, "decision": None}
    view = json.loads(dumps({**unused, **value, **exact, **rest}))
    if view["steps"]:
        view["final_args"] = view["parsed_args"] or view["args"]
    return request_from_view(view, response_schema=schema)


def request_value(request: RequestState, schema: Schema, problem: str | None) -> JsonObject:
    """The value of a request's own interrupt, with the two keys that AG-UI reads."""
    value = interrupt_value(request, problem)
    [action] = cast(list[JsonObject], value["action_requests"])
    return {**value, "message": action["description"], "response_schema": schema}


def members(value: object) -> list[JsonObject]:
    """The requests in an interrupt's value, if that is a batch's."""
    listed = value.get(REQUESTS) if isinstance(value, Mapping) else None
    return [each for each in listed if is_request(each)] if isinstance(listed, list) else []


def requests_in(value: object) -> list[JsonObject]:
    """The requests in an interrupt's value, of either form."""
    return [cast(JsonObject, value)] if is_request(value) else members(value)

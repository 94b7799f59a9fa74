"""A request as users see it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, cast

from . import events, review_pages
from .assessment import Assessment
from .event_types import FORMAT, NOT_DATA, Event, Feedback, Requested, Role
from .plans import StepView
from .policy import Policy, policy_from_json
from .preview import Preview, loaded_preview
from .schema import decision_schema
from .state import RequestState
from .statuses import Mode, Status, StepStatus
from .stored_names import stored_in
from .view import RequestView, view_of


@stored_in("request")
@dataclass(frozen=True, kw_only=True)
class ApprovalEvent:
    """One entry of the ledger.

    Attributes:
        type: What happened, such as `requested`, `decided`, `started` or `succeeded`.
        request_id: The request to which it happened.
        at: When, in UTC.
        by: The person behind it, if there is one.
        data: The fields that belong to this type.
    """

    type: str
    request_id: str
    at: datetime
    by: str | None = None
    data: dict[str, Any] = field(default_factory=dict)


@stored_in("request")
@dataclass(frozen=True)
class ConversationMessage:
    """A message from before a call. Anybody may have written it, so show it as plain text.

    Attributes:
        role: `user`, `assistant` or `tool`. It is `agent` for a model's words in the user's
            place: a sub-agent's task, or a summary.
        text: Masked, perhaps shortened, and with attachments only named.
    """

    role: Role
    text: str


@stored_in("request")
@dataclass(frozen=True, kw_only=True)
class Comment:
    """A reviewer's words for colleagues. The model never gets them.

    Attributes:
        request_id: The request on which it was written, which another may have replaced since.
        at: When, in UTC.
        by: Who wrote it.
        text: What they wrote.
    """

    request_id: str
    at: datetime
    by: str
    text: str


@stored_in("request")
@dataclass(frozen=True, kw_only=True)
class ApprovalStep:
    """One of a plan's steps.

    Attributes:
        name: Its tool's name.
        args: Its arguments with the defaults filled in, and redacted ones masked.
        status: One of a request's statuses, or `skipped` if it was left out or not reached.
        description: Its tool's line for the reviewer.
        parsed_args: The arguments as the effect gets them, if the tool's validators change any.
        details: What its tool's `details` returned.
        preview: What its tool's `preview` returned.
        origins: As in a request, if its tool has that option.
        check_later: Whether its rules run only when its turn comes.
        reason: Why it was refused, or how it failed.
        result: The start of its result, as text.
        request_id: Its own request on the record, once the plan has reached it.
    """

    name: str
    args: dict[str, Any]
    status: StepStatus
    description: str
    parsed_args: dict[str, Any] | None = None
    details: dict[str, Any] = field(default_factory=dict)
    preview: Preview | None = field(default=None, repr=False)
    origins: dict[str, list[str]] = field(default_factory=dict, repr=False)
    check_later: bool = False
    reason: str | None = None
    result: str | None = None
    request_id: str | None = None


@stored_in("request")
@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    """One question to a reviewer.

    Attributes:
        id: 32 hex digits. It is also the id of the interrupt, and so the key to resume with.
        name: The tool's name.
        args: The model's arguments with the defaults filled in, and redacted ones masked.
        description: The line that the reviewer reads. A plan's also lists its steps.
        status: `pending`, `approved`, `running`, `succeeded`, `failed`, `unknown`, `rejected`,
            `responded`, `refused`, `expired` or `cancelled`.
        mode: `review` for an ordinary request, `automatic` where `when` was false, `once` for
            `run_once`, `node` for `request_approval`, `step` for a step of an approved plan, and
            `outcome` for the question whether an effect happened.
        tool_call_id: The model's id for the call. `None` if code made the call.
        thread_id: The thread that waits.
        created_at: When the request was made.
        parsed_args: The arguments as the effect gets them, if the tool's validators change any.
        details: Facts from the application's own data.
        allowed_decisions: The types of decision that the request takes.
        editable: The arguments that an edit may change.
        response_schema: The JSON Schema of the decisions that the request takes.
        expires_at: The deadline for a decision.
        problem: Why the request is being asked again or is held up.
        replaces: The id of the request whose place this one took.
        revises: The id of the request that a reviewer returned with `revise`, if this call is
            the agent's next try.
        feedback: With `revises`, that reviewer (`by`), their `message`, and the earlier `args`.
        decision: The type of the decision that settled it.
        decided_by: Who made that decision, or gave the grant.
        grant: The id of the grant that approved it, if one did.
        changed: The arguments that a reviewer's edit changed.
        policy: Who may decide.
        requested_by: Who the run's config names as asking, in `configurable` or `metadata`. That
            person cannot approve.
        graph: The name under which the graph is attached to an inbox.
        tenant: Whose it is, where the graph is attached with `tenant=`.
        votes: Who has approved so far.
        background: Whether its thread goes on while it waits.
        agent: The name of the agent or sub-agent that asks, if it has one.
        conversation: The messages before the call, as many as the option `conversation` keeps. A
            customer wrote much of it, so show it as plain text.
        assessment: What the option `assess` made of the call, before any edit. `None` if it failed.
        origins: With the option `origins`, where each value of `final_args` occurs earlier in the
            conversation, by its dotted path: `user`, `system` or `tool:NAME`. The list is empty
            if that is nowhere. An edited value has `reviewer`.
        preview: What the option `preview` returned for `args`.
        final_args: The values that ran, or will: after any edit, and as the tool reads them.
        final_description: The description of the call with those.
        original_args: The values that the model asked for, if a reviewer has edited them.
        assignee: Who is on it, in an inbox. That gives no right to decide.
        comments: What reviewers wrote about the call, oldest first. Like `assignee`, they are
            not in a request that was read from an interrupt.
        steps: A plan's steps, in order.
        independent: Whether those steps do not depend on each other, and may be left out.
        step_of: For a step, the id of its plan's request.
        events: The record, oldest first. Empty in a request that was read from an interrupt.
    """

    id: str
    name: str
    args: dict[str, Any]
    description: str
    status: Status
    mode: Mode
    tool_call_id: str | None
    thread_id: str
    created_at: datetime
    parsed_args: dict[str, Any] | None = None
    details: dict[str, Any] = field(default_factory=dict)
    allowed_decisions: list[str] = field(default_factory=list)
    editable: list[str] = field(default_factory=list)
    response_schema: dict[str, Any] | None = field(default=None, repr=False)
    expires_at: datetime | None = None
    problem: str | None = None
    replaces: str | None = None
    revises: str | None = None
    feedback: Feedback | None = field(default=None, repr=False)
    decision: str | None = None
    decided_by: str | None = None
    grant: str | None = None
    changed: list[str] = field(default_factory=list)
    policy: Policy | None = None
    requested_by: str | None = None
    graph: str | None = None
    tenant: str | None = None
    votes: list[str] = field(default_factory=list)
    background: bool = False
    agent: str | None = None
    assessment: Assessment | None = None
    origins: dict[str, list[str]] = field(default_factory=dict, repr=False)
    conversation: list[ConversationMessage] = field(default_factory=list, repr=False)
    preview: Preview | None = field(default=None, repr=False)
    final_args: dict[str, Any] = field(default_factory=dict, repr=False)
    final_description: str = field(default="", repr=False)
    original_args: dict[str, Any] | None = field(default=None, repr=False)
    assignee: str | None = None
    comments: list[Comment] = field(default_factory=list, repr=False)
    steps: list[ApprovalStep] = field(default_factory=list, repr=False)
    independent: bool = False
    step_of: str | None = None
    events: list[ApprovalEvent] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        if not self.final_description:  # as in a request that 0.1.0 left in a thread's state
            object.__setattr__(self, "final_args", self.parsed_args or self.args)
            object.__setattr__(self, "final_description", self.description)

    def __getstate__(self) -> dict[str, object]:
        # A copy has to stand without the inbox.
        return {name: getattr(self, name) for name in vars(self)}

    @property
    def type(self) -> str:
        """Always `tool_approval`, as in the interrupt's value."""
        return "tool_approval"

    @property
    def request_id(self) -> str:
        """The same as `id`."""
        return self.id

    @property
    def action_requests(self) -> list[dict[str, Any]]:
        """The call, in the shape that LangChain's review pages read."""
        return review_pages.action_requests(
            self.name,
            self.args,
            self.description,
            self.problem,
            self.parsed_args,
            self.details,
            self.preview,
            self.feedback,
            self.original_args,
            {} if self.decision == "edit" else self.origins,  # those are not about `args`
            self.assessment,
        )

    @property
    def review_configs(self) -> list[dict[str, Any]]:
        """The allowed decisions, in the shape that LangChain's review pages read."""
        return review_pages.review_configs(self.name, self.allowed_decisions)


class _BuiltAtFirstUse:
    """Lets a field be given a function for its value: a list of requests seldom reads it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, request: object, owner: type | None = None) -> object:
        if request is None:
            return None
        kept = vars(request)
        if callable(value := kept[self._name]):
            value = kept[self._name] = value()
        return value

    def __set__(self, request: object, value: object) -> None:
        vars(request)[self._name] = value


_LAZY = ("response_schema", "events", "conversation", "preview", "description", "steps")
# Set afterwards, so that the fields keep their defaults.
for _name in _LAZY:
    setattr(ApprovalRequest, _name, _BuiltAtFirstUse(_name))


def public_event(stored: Event) -> ApprovalEvent:
    return ApprovalEvent(
        type=stored["type"],
        request_id=stored["request_id"],
        at=datetime.fromisoformat(stored["at"]),
        by=stored.get("by"),
        data={k: v for k, v in stored.items() if k not in NOT_DATA},
    )


def _public_events(stored: tuple[Event, ...]) -> list[ApprovalEvent]:
    return [public_event(each) for each in stored]


def public_request(
    request: RequestState, graph: str | None = None, whole: Callable[[], RequestState] | None = None
) -> ApprovalRequest:
    """A request from the ledger, with its events. It shares their lists and dicts.

    If the request lacks its preview and conversation, `whole` is called at their first use.
    """
    lazy: dict[str, Callable[[], object]] = {
        "response_schema": partial(decision_schema, request.asked),
        "events": partial(_public_events, tuple(request.events)),
    }
    if whole:
        lazy["events"] = lambda: _public_events(tuple(whole().events))
        lazy["conversation"] = lambda: public_request(whole()).conversation
        lazy["preview"] = lambda: public_request(whole()).preview
    if whole and request.is_plan:
        lazy["description"] = lambda: public_request(whole()).description
        lazy["steps"] = lambda: public_request(whole()).steps
    return request_from_view(view_of(request, graph), **lazy)


def state_of(request: ApprovalRequest) -> RequestState:
    """The state behind a request from the ledger, without the gate's own bookkeeping."""
    stored = [_stored_event(event) for event in request.events]
    # A rerun may have given the call another id, on the record of a sibling request.
    state = RequestState(cast(Requested, {**stored[0], "tool_call_id": request.tool_call_id}))
    for event in stored:
        state.apply(event)
    state.problem = request.problem  # the inbox may know of one that no event shows
    state.assignee = request.assignee
    for index, step in enumerate(request.steps):
        if step.request_id and step.status != "skipped":
            state.live_steps[index] = {"status": step.status}
    state.comments = [
        events.commented(each.request_id, each.at, text=each.text, by=each.by)
        for each in request.comments
    ]
    return state


def _stored_event(event: ApprovalEvent) -> Event:
    head = {"v": FORMAT, "type": event.type, "request_id": event.request_id}
    by = {} if event.by is None else {"by": event.by}
    return cast(Event, {**head, "at": event.at.isoformat(), **by, **event.data})


def _public_step(view: StepView) -> ApprovalStep:
    fields: dict[str, Any] = {key: value for key, value in view.items() if key != "decimals"}
    fields["preview"] = loaded_preview(view["preview"])
    return ApprovalStep(**fields)


def assessment_in(view: RequestView) -> Assessment | None:
    found = view["assessment"]
    return Assessment(**found) if found else None


def request_from_view(view: RequestView, **lazy: Any) -> ApprovalRequest:
    deadline, policy = view["expires_at"], view["policy"]
    bulk: dict[str, Any] = {
        "conversation": [ConversationMessage(**each) for each in view["conversation"]],
        "preview": loaded_preview(view["preview"]),
        "description": view["description"],
        "steps": [_public_step(each) for each in view["steps"]],
    }
    return ApprovalRequest(
        id=view["id"],
        name=view["name"],
        args=view["args"],
        independent=view["independent"],
        step_of=view["step_of"],
        status=view["status"],
        mode=view["mode"],
        tool_call_id=view["tool_call_id"],
        thread_id=view["thread_id"],
        created_at=datetime.fromisoformat(view["created_at"]),
        parsed_args=view["parsed_args"],
        details=view["details"],
        allowed_decisions=[*view["allowed_decisions"]],
        editable=view["editable"],
        expires_at=datetime.fromisoformat(deadline) if deadline else None,
        problem=view["problem"],
        replaces=view["replaces"],
        revises=view["revises"],
        feedback=view["feedback"],
        decision=view["decision"]["type"] if view["decision"] else None,
        decided_by=view["decided_by"],
        grant=view["grant"],
        changed=view["changed"],
        origins=view["origins"],
        assessment=assessment_in(view),
        policy=policy_from_json(policy) if policy else None,
        requested_by=view["requested_by"],
        graph=view["graph"],
        tenant=view["tenant"],
        votes=view["votes"],
        background=view["background"],
        agent=view["agent"],
        final_args=view["final_args"],
        final_description=view["final_description"],
        original_args=view["original_args"],
        assignee=view["assignee"],
        comments=[
            Comment(
                request_id=each["request_id"],
                at=datetime.fromisoformat(each["at"]),
                by=each["by"],
                text=each["text"],
            )
            for each in view["comments"]
        ],
        **(bulk | lazy),
    )

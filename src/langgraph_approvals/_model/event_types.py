"""A type for each of the ledger's events. `events.py` builds them.

An event is a plain JSON object. A field that would be `None` is left out.
"""

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, get_args

import typing_extensions

from .json_types import Json, JsonObject
from .privacy import Mark, Name, NotData, Permanent, Text, fields_marked
from .statuses import DecisionType, Mode, Status

FORMAT = 1


class StoredPolicy(TypedDict):
    roles: list[str]
    quorum: int
    escalate_after: float | None
    escalate_to: list[str]


class StoredEdit(TypedDict):
    name: str
    args: JsonObject


class StoredDecision(TypedDict, total=False):
    type: DecisionType
    edited_action: StoredEdit
    data: Json
    message: str
    shown: str
    """In an edit that may run only as it was previewed, the mark of that preview."""
    remember: JsonObject
    """The terms of a grant for the thread, which has the request's id."""
    skip: list[int]
    """The steps of a plan that are left out, in order and counted from 0."""
    revise: bool
    """In a rejection, that the agent may make the call again. It outlives pruning."""


class Feedback(typing_extensions.TypedDict):  # Pydantic takes no other before Python 3.12
    """Who returned a request to the agent, what they wrote, and that request's arguments."""

    by: str | None
    message: str | None
    args: dict[str, Any]


class StoredDiff(TypedDict):
    before: str
    after: str
    name: str | None


StoredPreview: TypeAlias = str | StoredDiff | list[str | StoredDiff]
Role: TypeAlias = Literal["user", "assistant", "tool", "agent"]


RiskHeld: TypeAlias = Literal["waiting", "refused"]


class StoredMessage(TypedDict):
    role: Role
    text: str


class FixedArguments(TypedDict, total=False):
    """The arguments that run, with masks in place of redacted values."""

    args: JsonObject
    parsed_args: JsonObject | None
    """What the effect gets, where the tool's validators change anything."""
    defaulted: list[str] | None
    key: str | None


class StoredPlan(TypedDict):
    steps: int
    independent: bool
    policies: NotRequired[list[StoredPolicy]]
    """Each has to be met. They are listed only if there are several."""
    redact: NotRequired[list[str]]
    """The plan's arguments that are masked because a step's tool redacts their values."""
    kept: NotRequired[str]
    """The place in the thread's checkpointer of the steps' arguments that are not on record."""


class StoredStep(TypedDict):
    """One of a plan's calls, as it was shown. Most fields are as in a request."""

    name: str
    args: JsonObject
    description: str
    parsed_args: NotRequired[JsonObject]
    defaulted: NotRequired[list[str]]
    key: NotRequired[str]
    details: NotRequired[JsonObject]
    preview: NotRequired[StoredPreview]
    decimals: NotRequired[list[str]]
    origins: NotRequired[dict[str, list[str]]]
    pins: NotRequired[dict[str, str]]
    defined_as: NotRequired[str]
    """Tells namesakes apart: `module:qualified.name` of its tool's function. The plan's own module
    is left out, and so is the field where that leaves `name`."""
    is_gated: NotRequired[bool]
    check_later: NotRequired[bool]
    redact: NotRequired[list[str]]
    """The arguments that are masked because the plan redacts their values."""
    refused: NotRequired[str]
    """Why it does not run, where the other steps are independent of it."""


class StepOf(TypedDict):
    """The plan's request and tool, and the step's index there."""

    plan: str
    tool: str
    index: int


class StepOutcome(TypedDict):
    """A copy of what a step's own request says, with its words shortened."""

    status: Status
    reason: NotRequired[str]
    result: NotRequired[str]


class RequestFields(FixedArguments, total=False):
    """What a request is about. It can be put together in parts."""

    mode: Permanent[Mode]
    name: Permanent[str]
    thread_id: Name[str]
    tenant: Permanent[str | None]
    """The same in every request of a call."""
    tool_call_id: Permanent[str | None]
    position: Permanent[int]
    message_key: NotData[Permanent[str | None]]
    checkpoint_id: NotData[Permanent[str | None]]
    checkpointer: NotData[Permanent[str | None]]
    """In an inbox, in a call's first request: tells its checkpointer from another."""
    entrypoint: NotData[Permanent[str | None]]
    """The outermost graph's name, if it is an `@entrypoint`."""
    description: Text[str]
    details: JsonObject | None
    pins: NotData[dict[str, str] | None]
    allowed_decisions: Permanent[list[DecisionType]]
    editable: list[str]
    args_schema: JsonObject | None
    data_schema: JsonObject | None
    expires_at: Permanent[str | None]
    policy: Permanent[StoredPolicy | None]
    requested_by: Name[str | None]
    runs_as: Name[str | None]
    """The user whom the Agent Server authenticated. No other's run may take the call on."""
    on_behalf_of: Name[str | None]
    """Whom that user's client named as asking. Neither of the two can approve."""
    confirms_own: Permanent[bool | None]
    """Whether the requester may approve after all."""
    replaces: Permanent[str | None]
    problem: Text[str | None]
    may_repeat: Permanent[str | None]
    """The request of an equal call that an earlier run had started, if this may be that call."""
    revises: Permanent[str | None]
    """The request of an earlier call, which a reviewer returned for another try."""
    feedback: Feedback | None
    on_decision: NotData[Permanent[str | None]]
    """The tool has that callable. This tells it from that of another tool of the same name."""
    edit_of: Permanent[str | None]
    original_args: JsonObject | None
    """In a request about an edit, what the model had asked for."""
    batched: NotData[Permanent[bool | None]]
    """It was asked before any call of its message ran, and its call waits for the others."""
    background: Permanent[bool | None]
    """Its thread goes on. A worker runs the effect, and tells the thread the outcome."""
    grants: Permanent[bool | list[str] | None]
    """Whether the tool takes grants: from anybody, or from people with one of these roles."""
    namesake: NotData[str | None]
    """Which tool it is, where the graph has several of its name. A thread's grant keeps to it."""
    sampled_by: Permanent[str | None]
    """The grant that covers the call, and drew it for a person to see."""
    sampled_for_thread: Permanent[bool | None]
    over_budget: Permanent[str | None]
    """The grant that would cover the call, were its budget not used up."""
    decimals: list[str] | None
    """The paths in the parsed arguments and the details whose text stands for a `Decimal`."""
    plan: Permanent[StoredPlan | None]
    steps: list[StoredStep] | None
    step_of: Permanent[StepOf | None]
    assessor: Permanent[str | None]
    """Who was asked for an assessment. Without a `risk`, they gave none."""
    risk: Permanent[float | None]
    risk_reason: str | None
    risk_held: Permanent[RiskHeld | None]
    """Another call of the tool was waiting or refused, so no grant on risk approves this one."""
    origins: dict[str, list[str]] | None
    """Those of `args`. It is there, though perhaps empty, if the tool has that option."""
    agent: str | None
    conversation: list[StoredMessage] | None
    messages_left_out: int | None
    """How many stood between the first of those, which is then the user's last, and the rest."""
    preview: StoredPreview | None


class EditedArguments(FixedArguments, total=False):
    """An edit that passed. One that ran as it was shown has its own details, preview and pins."""

    description: Text[str]
    details: JsonObject | None
    preview: StoredPreview | None
    pins: NotData[dict[str, str] | None]


class _Entry(TypedDict):
    v: NotData[Permanent[int]]
    at: NotData[Permanent[str]]
    by: NotRequired[NotData[Permanent[str]]]


class _OfRequest(_Entry):
    request_id: NotData[Permanent[str]]


class _OfClaim(_OfRequest):
    claim: NotData[Permanent[str]]


class _OfSteps(TypedDict):
    outcomes: NotRequired[list[StepOutcome | None]]
    """Of a plan's steps, as far as the last that was reached."""


class _OfDecision(_OfRequest):
    decision: StoredDecision
    roles: NotRequired[Permanent[list[str]]]


class Requested(_OfRequest, RequestFields):
    """Opens a request. Unless `refused` follows at once, the call has passed its first check."""

    type: Literal["requested"]


class Refused(_OfRequest, _OfSteps):
    """A check failed, before or after the wait."""

    type: Literal["refused"]
    stage: Permanent[Literal["before", "after"]]
    message: Text[str]


class Voted(_OfDecision):
    """An approval that does not yet make the quorum."""

    type: Literal["voted"]


class Decided(_OfDecision):
    """The decision that settles the request."""

    type: Literal["decided"]
    automatic: NotRequired[Permanent[bool]]
    grant: NotRequired[Permanent[str]]
    """The grant that approved. `by` and `roles` are then its author's."""
    for_thread: NotRequired[Permanent[bool]]
    """That grant is the thread's, and not the inbox's."""
    spent: NotRequired[dict[str, str]]
    """What the call takes from each of that grant's totals, as exact decimals."""
    relies_on: NotRequired[dict[str, JsonObject]]
    """The conditions on details and folders, by path, that must hold when the effect starts."""


class Reopened(_OfRequest):
    """The decision could not be applied, and the request waits again."""

    type: Literal["reopened"]
    problem: Text[str]


class Escalated(_OfRequest):
    """Its time has come, or somebody did not want to wait for that."""

    type: Literal["escalated"]
    roles: NotRequired[Permanent[list[str]]]


class Commented(_OfRequest):
    """Words for colleagues. It only annotates."""

    type: Literal["commented"]
    text: Text[str]


class Assigned(_OfRequest):
    """Who is on the call from now on, or nobody. It only annotates."""

    type: Literal["assigned"]
    to: NotRequired[Permanent[str]]


class Expired(_OfRequest):
    type: Literal["expired"]


class Cancelled(_OfRequest):
    type: Literal["cancelled"]
    reason: Text[str]
    replaced_by: NotRequired[Permanent[str]]
    withdrawn: NotRequired[Permanent[bool]]
    """Somebody, who is named in `by`, took the request back. `reason` may then be empty."""
    by_agent: NotRequired[Permanent[bool]]
    """The agent withdrew it with its own tool, whose result has told it so."""


class Checked(_OfRequest, EditedArguments):
    """The last check passed. It has arguments only after an edit."""

    type: Literal["checked"]


class Held(_OfRequest, _OfSteps):
    """An emergency stop kept the effect from starting, or a plan from its next step."""

    type: Literal["held"]
    tool: NotRequired[Permanent[str]]
    """That step's tool."""
    description: NotRequired[Text[str]]
    """Of an edit, whose `checked` is stored only when its effect starts."""


class Halted(_OfRequest, _OfSteps):
    """An error that was no step's own stopped a plan. Its approval stands, and a run goes on."""

    type: Literal["halted"]


class Started(_OfClaim):
    """The effect is about to run, under this nonce."""

    type: Literal["started"]
    reconciler: NotRequired[NotData[str]]
    """Tells the tool's `reconcile` from that of another tool of the same name."""


class Released(_OfRequest):
    """The approval of a `request_approval` was handed to its node."""

    type: Literal["released"]


class Paused(_OfClaim):
    """The effect itself is waiting on an interrupt."""

    type: Literal["paused"]
    nested: NotData[str]
    late: NotRequired[bool]
    ns: NotData[str]


class Succeeded(_OfClaim, _OfSteps):
    """The effect returned. `result` is serialized, and missing where that failed."""

    type: Literal["succeeded"]
    result: NotRequired[NotData[str]]
    summary: NotRequired[str]
    raised: NotRequired[bool]
    in_part: NotRequired[Permanent[bool]]
    """Some of a plan's steps were refused or left out. Lists and pruned plans have only this."""
    late: NotRequired[bool]
    """It was recorded after its run had ended, so no run takes it to the thread."""


class Failed(_OfClaim, _OfSteps):
    """The effect raised, or returned the error message that is in `result`."""

    type: Literal["failed"]
    result: NotRequired[NotData[str]]
    error: Text[str]
    exception: NotRequired[NotData[str]]
    """Where code made the call, what a replay needs to raise the same again."""
    passed_on: NotRequired[NotData[bool]]
    """The host gave its model the exception's text, so a replay may do the same."""
    late: NotRequired[bool]


class Caught(_OfRequest):
    """The code that called caught the effect's exception, and went on. It only annotates."""

    type: Literal["caught"]


class Replayed(_OfRequest):
    """A rerun of the turn has made the call again, in another message. It only annotates."""

    type: Literal["replayed"]
    tool_call_id: NotRequired[Permanent[str]]
    position: Permanent[int]
    message_key: NotRequired[NotData[Permanent[str]]]
    checkpoint_id: NotData[Permanent[str]]


class Told(_OfRequest):
    """The thread has the notice of a background call's outcome. It only annotates."""

    type: Literal["told"]


class Erased(_OfRequest):
    """`forget` has erased the contents and names of the whole call. It only annotates."""

    type: Literal["erased"]


class Reported(_OfRequest):
    """The tool's `on_decision` is about to be called. It only annotates."""

    type: Literal["reported"]


class GrantSuspended(_OfRequest):
    """A person did not approve this sample, so its grant approves no more. It only annotates."""

    type: Literal["grant_suspended"]
    grant: Permanent[str]


class Unknown(_OfClaim):
    """The claim died, and nobody knows whether the effect happened."""

    type: Literal["unknown"]


class Settled(_OfRequest):
    """The word on an effect that is in doubt."""

    type: Literal["settled"]
    happened: Permanent[bool]
    note: NotRequired[str]
    automatic: NotRequired[Permanent[bool]]
    corrects: NotRequired[Permanent[bool]]
    """It takes the place of an earlier word."""
    duplicate_of: NotRequired[Permanent[str]]
    """The request that took the business key in the meantime, succeeded, and keeps it."""


Ending: TypeAlias = Decided | Refused | Expired | Cancelled | Succeeded | Failed | Unknown
"""An event that can give a request its last status."""

Move: TypeAlias = (
    Requested | Refused | Voted | Decided | Reopened | Escalated | Expired | Cancelled | Checked
    | Held | Halted | Started | Released | Paused | Succeeded | Failed | Unknown | Settled
)  # fmt: skip

Event: TypeAlias = (
    Move | GrantSuspended | Caught | Replayed | Told | Reported | Erased | Commented | Assigned
)
"""An event of a call. A stream may also hold types that a later release has added."""


class Retried(_OfRequest):
    type: Literal["retried"]
    tool: Permanent[str]


class StopChanged(_Entry):
    """Without a `tool`, the stop is that of every tool. The same goes for `tenant`."""

    type: Literal["stop_set", "stop_lifted"]
    tool: NotRequired[Permanent[str]]
    tenant: NotRequired[Permanent[str]]
    reason: NotRequired[Text[str]]
    """Why the inbox set it by itself."""
    set_without_key_at: NotRequired[str]
    """When a process that could not sign set it. Another process added this event later."""


class ReviewerChanged(_Entry):
    type: Literal["reviewer_added", "reviewer_changed", "reviewer_revoked"]
    name: Permanent[str]
    roles: NotRequired[Permanent[list[str]]]
    tenants: NotRequired[Permanent[list[str]]]
    read_only: NotRequired[Permanent[bool]]
    was: NotRequired[Permanent[str]]
    """The name that they had until now, where single sign-on has changed it."""


class AuditKeyReplaced(_Entry):
    """`retired` is the old key's id, and `consent` its signature on the new one's."""

    type: Literal["audit_key_replaced"]
    retired: str
    consent: str


class GrantGiven(_Entry):
    """Pruning leaves it whole, as it does every event of the inbox itself."""

    type: Literal["grant_given"]
    grant: Permanent[str]
    tool: Permanent[str]
    graph: NotRequired[str]
    tenant: NotRequired[Permanent[str]]
    roles: NotRequired[Permanent[list[str]]]
    terms: JsonObject


class GrantRevoked(_Entry):
    """With a `name`, it ended because that reviewer, its author, was revoked or lost a right."""

    type: Literal["grant_revoked"]
    grant: Permanent[str]
    tool: Permanent[str]
    tenant: NotRequired[Permanent[str]]
    name: NotRequired[Permanent[str]]


class _Emptying(_Entry):
    """Answers for dropped contents. `product` is of the events past number `covers_after`."""

    requests: int
    checksum: str
    product: NotRequired[str]
    covers_after: NotRequired[int]


class Pruned(_Emptying):
    type: Literal["pruned"]
    before: str


class Forgotten(_Emptying):
    """It does not say whose requests `forget` has erased."""

    type: Literal["forgotten"]


class NotificationsChanged(_Entry):
    type: Literal["receiver_forgotten", "notifications_retried", "notifications_dropped"]
    receiver: NotRequired[str]
    count: int


InboxEvent: TypeAlias = (
    Retried
    | StopChanged
    | ReviewerChanged
    | AuditKeyReplaced
    | Pruned
    | Forgotten
    | NotificationsChanged
    | GrantGiven
    | GrantRevoked
)
"""An event of the inbox itself, which belongs to no call."""

_ALL = (*get_args(Event), *get_args(InboxEvent))
PERMANENT = frozenset({"type", *fields_marked(Mark.PERMANENT, _ALL)})
NOT_DATA = frozenset({"type", *fields_marked(Mark.NOT_DATA, _ALL)})
NAMES = fields_marked(Mark.NAME, _ALL)
TEXTS = fields_marked(Mark.TEXT, _ALL)

_MOVING = frozenset(get_args(kind.__annotations__["type"])[0] for kind in get_args(Move))


def moves(event: Event) -> bool:
    """Whether an event can change where its request stands, or who is waited for.

    Any other only annotates it, and changes nothing else. That goes for every unknown type.
    """
    return event["type"] in _MOVING

"""The options of `requires_approval`, checked once, at decoration."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TypeAlias, TypeVar

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from ... import _features
from ..._caching import cached_property
from ..._model.assessment import Assessment
from ..._model.event_types import Requested
from ..._model.limits import MAX_CONVERSATION
from ..._model.policy import Policy
from ..._model.preview import Diff
from ..._model.request import ApprovalRequest
from ..._model.schema import Schema, decision_schema, edit_schema, offers_remember, offers_skip
from ..._model.statuses import DECISION_TYPES, DecisionType, Mode
from ..._model.values import portable
from ..._tools.signature import Signature
from .decision_hook import DecisionHook
from .hooks import Hook, Template, nearest, no_such_argument, require_callable, template_names
from .langchain_forms import ARGS_SCHEMA

T = TypeVar("T")
Gives: TypeAlias = Callable[..., T | Awaitable[T]]


class ApprovalOptions(TypedDict, total=False):
    """The keyword options of `requires_approval`, and of each tool in `ApprovalMiddleware`.

    Callables may be sync or async. They take any subset of the tool's arguments by name, parsed
    as the tool would get them, and injected ones too. They may also take `runtime`, a
    `ToolRuntime`, and `config`, unless the tool has an argument of that name.

    Attributes:
        validate: Business rules: a callable or a list. They run before a reviewer is asked, and
            again just before the effect. Raise `Refused(message)` or return `False` to refuse;
            return `None` or `True` to pass. In one thread, the calls of a tool with rules or
            pins run one at a time.
        when: Return `False` to run the call without asking. It is still validated, run once and
            recorded. No policy applies to it.
        description: The line that the reviewer reads: a format string over the arguments, or a
            callable. The default is the call itself.
        details: Returns facts from the application's own data, shown beside the arguments.
        preview: Returns what the effect is going to do: a text, a `Diff`, or a list of those. It
            may raise `Refused`.
        conversation: How many of the messages before the call to keep with the request. The user's
            last message is kept even if it is older. The system prompt is left out, and attachments
            are only named.
        assess: Takes each new `ApprovalRequest` and returns an `Assessment`, as what `assess_with`
            makes does. Reviewers see it, and a grant may go by it if the callable has a `name`.
            After an error, or its `timeout` of by default 30 seconds, there is none.
        origins: Record where each value of a call occurs earlier in the conversation, as
            `request.origins`. The callables may then take `origins` too. Values are matched as the
            model wrote them, before the tool's validators.
        pin: Names of details, or `"preview"`, that must be unchanged when the effect starts. If
            one changed, a new request replaces this one. Each `Diff`'s `before` is pinned too,
            and so is a plain value injected from one key of the state, unless this is `[]`.
        allowed_decisions: A subset of `approve`, `edit`, `reject` and `respond`. Default: all.
        editable: The arguments that an edit may change. Default: all but the redacted ones.
        response_schema: A Pydantic model, `TypedDict` or dataclass for what the reviewer must
            add, as `data`, to approve or edit. The effect reads it from `current_approval()`.
        expires_after: A decision later than this does not run the effect. The model is told at the
            next resume, which an inbox's worker makes at the deadline.
        redact: Arguments and details to mask wherever this library shows, sends or logs them. Their
            values are masked in the recorded result too. A name that is no argument or detail stops
            the call, so return a redacted detail as `None` where there is no value.
        on_request: Called with each new `ApprovalRequest`, once. If it raises, that is logged and
            the request stands. It is not called for a call that a grant approves, or if the process
            dies just before. A request that takes the place of another has `replaces` set.
        on_decision: Called with the decided `ApprovalRequest`, once for each final decision of a
            person or a grant. For an approval or an edit, that is when the call has ended. It may
            also take `runtime` and `config`. If it raises, that is logged and the decision stands.
            It is not called for a call that `when` lets through, or if the process dies just
            before.
        idempotent: Entered again after a failure, a crash or a pause of its own, the effect runs
            again without asking, under the same `idempotency_key`. An effect that has been settled
            never runs again.
        reconcile: Asks the other system whether a failed or unknown effect happened. `True` or
            `False` settles it, and anything else leaves it to a person. Return `False` only if it
            did not happen and no longer can. `current_approval()` works inside it. If the thread
            has moved on first, it is called only if it takes no injected or redacted argument, and
            neither `runtime` nor `config`.
        key: A business key: a format string such as `"return:{order_id}"`, or a callable. While
            one call holds it, another is refused. Needs an inbox.
        policy: Who may decide: a `Policy`, or a callable that returns one. Needs an inbox.
        grants: `True` lets a `Grant` approve calls in advance, for a thread or for an inbox. With
            a list of roles, only their holders' grants count, and only an inbox knows roles.
        background: Let the conversation go on while the request waits. The model is told that the
            call was sent for review. A worker runs the effect, and then tells the thread the
            outcome. Needs an inbox. The update of a `Command` that the effect returns reaches the
            state when the thread is told. In a sub-agent that update is dropped, and so is a key
            that the graph's input does not take, or that has no reducer and has changed meanwhile.
    """

    validate: Gives[bool | None] | Sequence[Gives[bool | None]] | None
    when: Gives[bool] | None
    description: str | Gives[str] | None
    details: Gives[Mapping[str, object]] | None
    preview: Gives[str | Diff | Sequence[str | Diff] | None] | None
    conversation: int | None
    origins: bool
    assess: Callable[[ApprovalRequest], Assessment | Awaitable[Assessment | None] | None] | None
    pin: Collection[str] | None
    allowed_decisions: Collection[DecisionType] | None
    editable: Collection[str] | None
    response_schema: type[object] | None
    expires_after: timedelta | None
    redact: Collection[str] | None
    on_request: Callable[[ApprovalRequest], object] | None
    on_decision: Callable[..., object] | None
    idempotent: bool
    reconcile: Gives[bool | None] | None
    key: str | Gives[str] | None
    policy: Policy | Gives[Policy | None] | None
    grants: bool | Collection[str] | None
    background: bool


def check_option_names(options: Iterable[str]) -> None:
    known = ApprovalOptions.__optional_keys__
    for name in set(options) - known:
        if name == "args_schema":
            raise TypeError(ARGS_SCHEMA)
        raise TypeError(f"There is no approval option {name!r}. {nearest(name, known)}")


class GatePart:
    """What a feature's option puts into the gate: a `Decider`, a `WayOfWaiting` or a `Tracer`.

    Attributes:
        needs_inbox: Whether a tool with the option works only on an attached graph.
        approves_calls: Whether a call may then run with no person asked.
        runs_beside_its_thread: Whether an effect may then run while another run has the thread.
        reserved_argument: A name under which the model must not be able to supply anything.
    """

    needs_inbox = False
    approves_calls = False
    runs_beside_its_thread = False
    reserved_argument: str | None = None

    @classmethod
    def setting(cls, given: object, options: "Options") -> object:
        """The option's value, checked. Raise TypeError or ValueError for a wrong one.

        It is kept in `Options.settings`. One that is falsy turns the feature off for the tool.
        """
        return given


class Options:
    """The options that can be checked without their tool, which the middleware meets only later.

    Attributes:
        given: The options as they were written.
        settings: By option, the checked value of each feature that is on.
        parts: By option, what those features put into the gate.
    """

    def __init__(self, name: str, options: ApprovalOptions) -> None:
        check_option_names(options)
        self.name = name
        self.given: Mapping[str, object] = options
        self.conversation = options.get("conversation")
        has_preview = options.get("preview") is not None
        pin = self._names("pin", options.get("pin"))
        self.pins_by_default = options.get("pin") is None or bool(pin)
        """Whether each `Diff`'s `before` and each plain value from the state are pinned."""
        self.pins_preview = has_preview and "preview" in pin
        self.pinned_details = [
            each for each in pin if not (self.pins_preview and each == "preview")
        ]
        self.redact = self._names("redact", options.get("redact"))
        editable = options.get("editable")
        self._editable = None if editable is None else self._names("editable", editable)
        self.allowed = self._allowed(options.get("allowed_decisions"))
        self.expires_after = options.get("expires_after")
        self.on_request = options.get("on_request")
        on_decision = options.get("on_decision")
        self.on_decision = None if on_decision is None else DecisionHook(name, on_decision)
        self.idempotent = options.get("idempotent", False)
        self.data, self.data_schema = self._response(options.get("response_schema"))
        self.settings: dict[str, object] = {}
        self.parts: dict[str, type[GatePart]] = {}
        self._turn_features_on(options)
        self._check_callables(options)
        self._check_values(has_details=options.get("details") is not None)

    def _names(self, option: str, given: object) -> tuple[str, ...]:
        if given is None:
            return ()
        if isinstance(given, str):  # one name, and no collection of letters
            return (given,)
        if isinstance(given, Iterable):
            names = tuple(given)
            if all(isinstance(name, str) for name in names):
                return names
        raise TypeError(f"`{option}` of {self.name} must be a list of names, not {given!r}.")

    def _check_callables(self, options: Mapping[str, object]) -> None:
        for rule in _rules(options.get("validate")):
            require_callable(self.name, "validate", rule)
        for option in ("when", "details", "reconcile", "preview", "description", "key"):
            given = options.get(option)
            if isinstance(given, str) and option in ("description", "key"):
                template_names(self.name, option, given)
            elif given is not None:
                require_callable(self.name, option, given)
        policy = options.get("policy")
        if not (policy is None or isinstance(policy, Policy) or callable(policy)):
            raise TypeError(
                f"`policy` of {self.name} must be a Policy, such as Policy(quorum=2), or a "
                f"callable that returns one, not {policy!r}."
            )

    def _allowed(self, given: Collection[str] | None) -> list[DecisionType]:
        chosen = DECISION_TYPES if given is None else self._names("allowed_decisions", given)
        for kind in set(chosen) - set(DECISION_TYPES):
            raise ValueError(f"There is no decision {kind!r}. {nearest(kind, DECISION_TYPES)}")
        if not chosen:
            raise ValueError(f"`allowed_decisions` of {self.name} is empty. Allow at least one.")
        return [kind for kind in DECISION_TYPES if kind in chosen]

    def _turn_features_on(self, options: Mapping[str, object]) -> None:
        for option in _features.FEATURES:
            given = options.get(option)
            if given is None or given is False:
                continue
            part = _features.gate_part(option)
            if setting := part.setting(given, self):
                self.settings[option] = setting
                self.parts[option] = part

    def _response(
        self, kind: type[object] | None
    ) -> tuple[TypeAdapter[object] | None, Schema | None]:
        if kind is None:
            return None, None
        if not isinstance(kind, type):
            raise TypeError(
                f"`response_schema` of {self.name} must be a Pydantic model, a TypedDict or a "
                f"dataclass, not {kind!r}."
            )
        adapter = TypeAdapter(kind)
        return adapter, portable(adapter.json_schema())

    def _check_values(self, *, has_details: bool) -> None:
        name, after = self.name, self.expires_after
        if after is not None and not isinstance(after, timedelta):
            raise TypeError(f"`expires_after` of {name} must be a timedelta, not {after!r}.")
        if after is not None and after <= timedelta(0):
            raise ValueError(f"`expires_after` of {name} must be longer than zero.")
        if not isinstance(self.idempotent, bool):
            raise TypeError(f"`idempotent` of {name} must be True or False.")
        if self.on_request is not None and not callable(self.on_request):
            raise TypeError(f"`on_request` of {name} must be a callable that takes the request.")
        if self.pinned_details and not has_details:
            needs = "`details` or `preview`" if "preview" in self.pinned_details else "`details`"
            raise TypeError(f"`pin` of {name} names details, so it needs {needs} too.")
        if (most := self.conversation) is not None and type(most) is not int:
            raise TypeError(f"`conversation` of {name} is a number of messages, not {most!r}.")
        if most is not None and not 0 <= most <= MAX_CONVERSATION:
            raise ValueError(f"`conversation` of {name} can be 0 to {MAX_CONVERSATION} messages.")
        for each in self._editable or ():
            if each in self.redact:
                raise TypeError(f"{each!r} of {name} is redacted, so it cannot be editable.")


class Gate(Options):
    """One tool's options, ready for use."""

    def __init__(
        self, name: str, signature: Signature, options: ApprovalOptions, mode: Mode = "review"
    ) -> None:
        super().__init__(name, options)
        self.signature = signature
        self.mode: Mode = mode
        self._check_reserved_arguments()
        self.validate = [self._bound("validate", rule) for rule in _rules(options.get("validate"))]
        self.when = self._hook("when", options.get("when"))
        self.details = self._hook("details", options.get("details"))
        self.reconcile = self._hook("reconcile", options.get("reconcile"))
        self.description = self._text("description", options.get("description"))
        self.key = self._text("key", options.get("key"))
        policy = options.get("policy")
        self.policy = policy if isinstance(policy, Policy) else self._hook("policy", policy)
        self.preview = self._hook("preview", options.get("preview"))
        self.inner: Sequence[Gate] = ()
        """In one call's own copy of a plan's gate, the gates of its steps' tools."""
        self.knows_its_secrets = True
        """Whether `hidden` has all that is redacted before the call has been checked."""
        self._schemas: dict[tuple[object, ...], Schema] = {}
        self._check_names()

    @property
    def has_decider(self) -> bool:
        return any(part.approves_calls for part in self.parts.values())

    @property
    def may_run_unasked(self) -> bool:
        """Whether a call may run although no person has seen it."""
        return self.mode == "once" or self.when is not None or self.has_decider

    def _hook(self, option: str, value: object) -> Hook | None:
        return None if value is None else self._bound(option, value)

    def _bound(self, option: str, function: object) -> Hook:
        has_origins = "origins" in self.parts
        return Hook(self.name, option, function, self.signature.names, has_origins=has_origins)

    def _text(self, option: str, value: object) -> Hook | Template | None:
        if isinstance(value, str):
            return Template(self.name, option, value, self.signature.names)
        return self._hook(option, value)

    def _check_reserved_arguments(self) -> None:
        for option, part in self.parts.items():
            reserved = part.reserved_argument
            if reserved and reserved in {*self.signature.names, *self.signature.keys.values()}:
                raise TypeError(
                    f"{self.name} has an argument named {reserved!r}, which could pass for what "
                    f"the option `{option}` records. Rename the argument, or leave the option out."
                )

    def _check_names(self) -> None:
        name, signature = self.name, self.signature
        own = signature.names - signature.injected - {signature.config_name}
        for each in self._editable or ():
            if each not in own:
                raise no_such_argument(name, "editable", each, own)
        for each in self.redact:
            if each not in signature.names and not self.details:
                raise no_such_argument(name, "redact", each, own)
            if each in signature.generated:
                raise TypeError(
                    f"{each!r} of {name} has a generated default, which the ledger would have to "
                    "keep, so it cannot be redacted. Generate it inside the tool."
                )

    def hidden(self, given: Iterable[str] = (), *, with_unknown: bool = False) -> set[str]:
        """The keys whose values are masked. A key that the tool lacks may be a misspelt secret."""
        if not self.redact:
            return set()
        signature = self.signature

        def keys(names: Iterable[str]) -> set[str]:
            return {key for name in names for key in signature.spellings(name, given)}

        if with_unknown or not signature.takes_others:
            return keys(self.redact) | (set(given) - keys(signature.names))
        return keys(self.redact)

    def editable(self, given: Collection[str]) -> list[str]:
        if "edit" not in self.allowed:
            return []
        signature = self.signature
        keys = [name if name in given else key for name, key in signature.keys.items()]
        if signature.takes_others:
            keys += [key for key in given if key not in keys]
        if self._editable is not None:
            chosen = {key for name in self._editable for key in signature.spellings(name, given)}
            keys = [key for key in keys if key in chosen]
        hidden = self.hidden(given)
        return [key for key in keys if key not in hidden]

    @cached_property
    def tool_schema(self) -> Schema:
        return self.signature.schema()

    @cached_property
    def args_schema(self) -> Schema | None:
        if "edit" not in self.allowed:
            return None
        whole = self.tool_schema
        fields = whole.get("properties")
        editable = self.editable(list(fields) if isinstance(fields, Mapping) else [])
        schema: Schema = portable(edit_schema(whole, editable, self.hidden()))
        return schema

    def decision_schema(self, asked: Requested) -> Schema:
        """Built once for each tool, unless a deploy has changed the schemas during the wait."""
        if asked.get("args_schema") is not self.args_schema or (
            asked.get("data_schema") is not self.data_schema
        ):
            return decision_schema(asked)
        key = (
            asked["name"],
            asked["mode"],
            offers_remember(asked),
            offers_skip(asked),
            *asked["allowed_decisions"],
        )
        if key not in self._schemas:
            self._schemas[key] = decision_schema(asked)
        return self._schemas[key]


def _rules(given: object) -> Sequence[object]:
    if given is None:
        return ()
    return given if isinstance(given, list | tuple) else [given]

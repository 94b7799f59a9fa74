"""`approval_plan`: a tool whose function returns the calls to make."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, cast

from langchain_core.tools import BaseTool
from typing_extensions import TypedDict

from .._decorators import gated_tool
from .._flow import Flow
from .._gate.entrance import through_gate
from .._gate.gate_search import register
from .._gate.rules.hooks import Hook, nearest
from .._gate.rules.options import ApprovalOptions, Gate, Gives
from .._model.assessment import Assessment
from .._model.policy import Policy
from .._model.preview import Diff
from .._model.request import ApprovalRequest
from .._model.statuses import DecisionType
from .._tools.call import Call, Entrance
from .._tools.signature import signature_of
from .decider import PlanDecider
from .planner import OPTION, Planner
from .step_tools import keys_redacted_by_tools, names_referred_to

if TYPE_CHECKING:
    from .._decorators import _ToolOrDecorator


class PlanOptions(TypedDict, total=False):
    """The keyword options of `approval_plan`. All but the first are as in `ApprovalOptions`.

    They are about the plan's own arguments. Each step has its own tool's options besides.

    Attributes:
        independent: The steps do not depend on each other. A refusal or a failure then stops only
            its own step, and a reviewer may leave steps out.
    """

    independent: bool
    validate: Gives[bool | None] | Sequence[Gives[bool | None]] | None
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
    key: str | Gives[str] | None
    policy: Policy | Gives[Policy | None] | None
    background: bool


_NEVER = {
    "when": "a person approves every plan",
    "grants": "a person approves every plan",
    "idempotent": "each step runs at most once, and a plan goes on after a crash by itself",
    "reconcile": "each step has its own outcome. Give the option to the step's tool",
}


def approval_plan(
    function: BaseTool | Callable[..., Any] | None = None, /, **options: Unpack[PlanOptions]
) -> "_ToolOrDecorator":
    """Make a tool of a function that only reads, and returns a list of `Step`s.

    A person approves the steps as one. They then run in order, each at most once.

    The steps are stored, so a resume does not call the function again. Of each step's tool:

    - The approvers have to meet its `policy`, even for a step that they leave out.
    - The plan asks for the data of its `response_schema`, and has the nearest `expires_after`.
    - Its `editable` and `allowed_decisions` also limit an edit of the plan.
    - Its `key` is taken only when the step runs.
    - Its `reconcile` is asked if the step fails or is cut off. If the step happened, the plan goes
      on.
    - `when`, `grants`, `idempotent`, `background`, `assess`, `on_request` and `on_decision` are not
      used.

    A step cannot be a plan, cannot pause, and does not pass through middleware's `wrap_tool_call`.

    A plan is `succeeded` if every step ran, but for an independent plan's refused and skipped ones.
    It is `refused` if no step ran, and `failed` if it stopped half done or a step is in doubt. In
    an inbox, a plan that stopped half done needs attention. Settle a step by its own `request_id`.

    Args:
        function: A function or a method with a docstring, sync or async, or a `@tool` made of one.
            It may raise `Refused`. It has to name its steps' tools in its own code, or they have
            to be the agent's, since they are looked up again after the wait.
        **options: See `PlanOptions`.

    Raises:
        TypeError: An option is unknown, or is not for a plan.
    """
    _check_option_names(options)
    make = partial(gated_tool, make_gate=partial(_entrance, options), decorator="approval_plan")
    return cast("_ToolOrDecorator", make if function is None else make(function))


def _check_option_names(options: Mapping[str, object]) -> None:
    known = PlanOptions.__optional_keys__
    for name in options.keys() - known:
        if name in _NEVER:
            raise TypeError(f"approval_plan takes no `{name}`: {_NEVER[name]}.")
        raise TypeError(f"There is no plan option {name!r}. {nearest(name, known)}")
    if not isinstance(options.get("independent", False), bool):
        raise TypeError("`independent` of a plan must be True or False.")


def _entrance(options: PlanOptions, tool: BaseTool) -> Entrance:
    own = {name: value for name, value in options.items() if name != "independent"}
    gate = Gate(tool.name, signature_of(tool), cast(ApprovalOptions, own))
    names, has_origins = gate.signature.names, "origins" in gate.parts
    function = Hook(tool.name, "function", _function_of(tool), names, has_origins=has_origins)
    gate.settings[OPTION] = Planner(function, options.get("independent", False))
    gate.parts[OPTION] = PlanDecider
    gate.knows_its_secrets = False  # its steps may redact any of its values
    register(gate)
    inner_names = partial(names_referred_to, function.function)

    def hidden(keys: Iterable[str]) -> set[str]:
        return gate.hidden(keys) | keys_redacted_by_tools(function.function, keys)

    return Entrance(gate.signature, partial(_enter, gate), hidden, inner_names)


def _function_of(tool: BaseTool) -> Callable[..., object]:
    body: Any = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    if body is None:
        raise TypeError(f"approval_plan needs a function, and {tool.name} is not made of one.")
    return cast(Callable[..., object], body.__wrapped__ if hasattr(body, "__guards__") else body)


def _enter(gate: Gate, call: Call) -> Flow[object]:
    """Each call has its own copy of the gate, to which its steps add what they require.

    The function is no effect, so nothing of a plan goes on in a thread after a cancellation.
    """
    _ = gate.args_schema  # or each copy would build it anew
    return through_gate(copy(gate), replace(call, in_thread=False))

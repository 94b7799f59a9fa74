"""The gated copy of a tool.

It is an instance of a subclass made on the spot, so it keeps the tool's type, schema, private
state and overrides. Every public way in goes through the gate, before a trace span opens. The
gate then calls the tool's own method with a permit, which lets that one call through the rest.
"""

import functools
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias, TypeVar, cast

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool, Tool

from .._flow import Flow, Step, adrive, drive
from .._langgraph.agent import RunningAgent
from .._langgraph.context import RunContext, with_task
from .._langgraph.stops import catchable, edge_of_effect
from .._langgraph.toolnode import Host, calling, host_of
from .._langgraph.turn import latest_turn
from .._model.errors import ApprovalError
from . import callers
from .bodies import arun_on_effect_threads, is_sync_only, lacks_body
from .call import Call, Entrance
from .injected import without_forged
from .permit import Permit, admitted, held, holding, is_tool_call, spending
from .result_content import answering, is_custom_tool
from .signature import hints_of

ToolT = TypeVar("ToolT", bound=BaseTool)
MakeGate: TypeAlias = Callable[[BaseTool], Entrance]
Input: TypeAlias = str | dict[str, Any]

_BODIES = ("func", "coroutine")


class Gated(BaseTool if TYPE_CHECKING else object):  # type: ignore[misc]
    """Mixed in before the tool's own class."""

    __slots__ = ()
    __gate__: ClassVar[Entrance]
    __seal__: ClassVar[MakeGate]
    """Makes the gate. Copies of one gated tool share it, even if their schemas differ."""

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> object:
        if permit := admitted(type(self).__seal__, "invoke", input):
            with holding(permit):
                return super().invoke(input, config, **kwargs)
        return drive(_by_invoke(self, input, config, kwargs, sync=True))

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> object:
        if permit := admitted(type(self).__seal__, "ainvoke", input):
            with holding(permit):
                return await super().ainvoke(input, config, **kwargs)
        return await adrive(_by_invoke(self, input, config, kwargs, sync=False))

    def run(self, tool_input: Input, *args: Any, **kwargs: Any) -> object:
        if permit := admitted(type(self).__seal__, "run", tool_input):
            with holding(permit):
                return super().run(tool_input, *args, **kwargs)
        return drive(_by_run(self, tool_input, args, kwargs, sync=True))

    async def arun(self, tool_input: Input, *args: Any, **kwargs: Any) -> object:
        is_last = is_sync_only(self, _own_class(self))
        if permit := admitted(type(self).__seal__, "arun", tool_input, last=is_last):
            with holding(permit):
                return await super().arun(tool_input, *args, **kwargs)
        return await adrive(_by_run(self, tool_input, args, kwargs, sync=False))

    def _parse_input(self, tool_input: Any, tool_call_id: str | None) -> Any:
        permit = held(type(self).__seal__)
        if permit is None or not isinstance(tool_input, dict):
            return super()._parse_input(tool_input, tool_call_id)
        if tool_input in (permit.supplied, permit.parsed):
            # The body gets the very values that the rules passed, and no validator runs twice.
            parsed = dict(permit.parsed)
            is_final = self.__gate__.signature.uses_own_parser
            return parsed if is_final else super()._parse_input(parsed, tool_call_id)
        # The tool's own `invoke` has changed its input. The rest stays as it was shown.
        found: Any = super()._parse_input(tool_input, tool_call_id)
        if not self.__gate__.signature.uses_own_parser:
            return found
        spellings, before = self.__gate__.signature.spellings, permit.supplied
        return found | {
            name: value
            for name, value in permit.parsed.items()
            if all(
                (key in tool_input) == (key in before) and tool_input.get(key) is before.get(key)
                for key in spellings(name)
            )
        }

    def with_retry(self, **kwargs: Any) -> Runnable[object, object]:
        from .retry import GatedRetry  # it imports tenacity

        return GatedRetry(**dict(cast(Any, super().with_retry(**kwargs))))

    def model_copy(self, *, update: Mapping[str, object] | None = None, deep: bool = False) -> Self:
        copy: Self = super().model_copy(update=update, deep=deep)
        if update and "args_schema" in update:
            _set_gate(copy, type(self).__seal__)
        for field in _BODIES:
            if (guard := vars(copy).get(field)) and getattr(guard, "__guards__", None) is self:
                object.__setattr__(copy, field, _guarded(copy, guard.__wrapped__, field))
        return copy

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "args_schema":
            _set_gate(self, type(self).__seal__)


def _by_invoke(
    tool: Gated,
    input: Any,
    config: RunnableConfig | None,
    kwargs: dict[str, Any],
    *,
    sync: bool,
) -> Flow[object]:
    from_model = is_tool_call(input)
    if from_model and input.get("id") is None:
        raise ApprovalError(
            f"The call to {tool.name} has no id, so no message could answer it. Nobody was asked, "
            "and it did not run. Use a model that gives its tool calls ids."
        )

    def enter(given: Input, own: RunnableConfig) -> object:
        method = tool.invoke if sync else tool.ainvoke
        return method({**input, "args": given} if from_model else given, own, **kwargs)

    args, call_id = (input["args"], input["id"]) if from_model else (input, None)
    host = host_of(tool, call_id)
    return _pass(tool, args, config, enter, sync=sync, tool_call_id=call_id, host=host)


def _ends_the_run(tool: Gated, config: RunnableConfig, host: Host | None) -> bool:
    """`create_agent` ends only if every call of the message is direct. Other graphs may on any."""
    agent = RunningAgent.current(config) if tool.return_direct and host else None
    if agent is None or host is None or agent.agents_tool_node is not host.node:
        return bool(tool.return_direct)
    turn, tools = latest_turn(agent.loop.value(host.messages_key)), host.node.tools_by_name
    names = [call["name"] for call in turn.message.tool_calls] if turn else []
    # A call that is none of the node's tools may be a structured answer, which ends the run too.
    return not tools.keys() >= {*names} or all(tools[name].return_direct for name in names)


def _by_run(
    tool: Gated,
    tool_input: Input,
    args: tuple[object, ...],
    kwargs: dict[str, Any],
    *,
    sync: bool,
) -> Flow[object]:
    def enter(given: Input, own: RunnableConfig) -> object:
        return (tool.run if sync else tool.arun)(given, *args, **{**kwargs, "config": own})

    call_id = kwargs.get("tool_call_id")
    return _pass(tool, tool_input, kwargs.get("config"), enter, sync=sync, tool_call_id=call_id)


def _pass(
    tool: Gated,
    tool_input: Input,
    config: RunnableConfig | None,
    enter: Callable[[Input, RunnableConfig], object],
    *,
    sync: bool,
    tool_call_id: str | None = None,
    host: Host | None = None,
) -> Flow[object]:
    gate = tool.__gate__
    _require_body(tool, sync=sync)
    config = with_task(config)
    sent = gate.signature.from_text(tool_input) if isinstance(tool_input, str) else tool_input
    args = dict(without_forged(tool, gate.signature, sent, config, host))
    call = _call(tool, tool_input, args, config, enter, sync, tool_call_id, host)
    flow = gate.enter(call)
    if is_custom_tool(tool):
        flow = _answered_in_kind(flow, tool)
    if host or not callers.is_a_script() or not (context := RunContext.of(config)):
        return flow
    return _noting_errors(flow, callers.script_errors(context))


def call_to(
    tool: Gated, args: dict[str, object], config: RunnableConfig, tool_call_id: str, *, sync: bool
) -> Call:
    """A call that the library makes itself, and takes to the gate by another way."""

    def enter(given: Input, own: RunnableConfig) -> object:
        call = {"type": "tool_call", "name": tool.name, "args": given, "id": tool_call_id}
        return (tool.invoke if sync else tool.ainvoke)(call, own)

    _require_body(tool, sync=sync)
    call = _call(tool, args, args, config, enter, sync, tool_call_id, None)
    return replace(call, for_customer=False)


def _require_body(tool: Gated, *, sync: bool) -> None:
    if lacks_body(tool, _own_class(tool), sync=sync):
        kind, fix = ("async", "ainvoke or astream") if sync else ("sync", "invoke or stream")
        raise ApprovalError(
            f"{tool.name} is {kind} only, and could not run after its approval. Nobody was asked. "
            f"Use {fix}."
        )


def _call(
    tool: Gated,
    tool_input: Input,
    args: dict[str, object],
    config: RunnableConfig,
    enter: Callable[[Input, RunnableConfig], object],
    sync: bool,
    tool_call_id: str | None,
    host: Host | None,
) -> Call:
    def effect(supplied: dict[str, object], parsed: dict[str, object], own: RunnableConfig) -> Step:
        permit = Permit(type(tool).__seal__, supplied, parsed, tool_call_id, [True])
        # A tool without a schema takes text as it comes, by position.
        as_text = isinstance(tool_input, str) and tool.args_schema is None and supplied == args
        given = tool_input if as_text else dict(supplied)
        go = functools.partial(enter, given, own)
        step = Step(go, cast("Callable[[], Awaitable[object]]", go))
        return step.within(lambda: _in_effect(permit, tool, own))

    handler = tool.handle_validation_error
    return Call(
        name=tool.name,
        args=args,
        config=config,
        effect=effect,
        for_customer=_ends_the_run(tool, config, host),
        in_thread=not sync and is_sync_only(tool, _own_class(tool)),
        on_bad_arguments=None if isinstance(handler, bool) else handler,
        tool_call_id=tool_call_id,
        host=host,
        gated_by=getattr(type(tool).__seal__, "owner", None),
    )


def _answered_in_kind(flow: Flow[object], tool: Gated) -> Flow[object]:
    return answering(tool, (yield from flow))


@contextmanager
def _in_effect(permit: Permit, tool: Gated, config: RunnableConfig) -> Iterator[None]:
    token = calling.set(None)  # a body that calls its own tool is not the ToolNode
    try:
        with edge_of_effect(RunContext(config["configurable"])), spending(permit, tool):
            yield
    finally:
        calling.reset(token)


def _noting_errors(flow: Flow[object], errors: list[ApprovalError]) -> Flow[object]:
    try:
        with catchable():  # the interpreter waits for ever for anything but an Exception
            return (yield from flow)
    except ApprovalError as error:
        errors.append(error)
        raise


def _own_class(tool: BaseTool) -> type[BaseTool]:
    return type(tool).__bases__[1] if isinstance(tool, Gated) else type(tool)


def gated_copy(tool: ToolT, make_gate: MakeGate, *, share_state: bool = False) -> ToolT:
    """With `share_state`, what the copy's body keeps on `self` is kept on the original."""
    copy = tool.model_copy()
    _set_gate(copy, make_gate)
    bodies = {field: body for field in _BODIES if callable(body := vars(copy).get(field))}
    vars(copy).update(
        {field: _guarded(cast(Gated, copy), body, field) for field, body in bodies.items()}
    )
    if share_state:
        object.__setattr__(copy, "__pydantic_private__", tool.__pydantic_private__)
        if not bodies:
            object.__setattr__(copy, "__dict__", vars(tool))
    return copy


def _set_gate(tool: BaseTool, make_gate: MakeGate) -> None:
    kind = _own_class(tool)
    plain = kind.model_copy(tool)
    object.__setattr__(plain, "__class__", kind)
    for field in _BODIES:  # ToolNode's search for injected arguments fails on a partial
        if isinstance(body := vars(plain).get(field), functools.partial):
            vars(plain)[field] = _like(body, lambda *args, **kwargs: None)
    gate = make_gate(plain)
    namespace: dict[str, object] = {
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
        "__doc__": kind.__doc__,
    }
    if is_sync_only(plain, kind):
        namespace["_arun"] = arun_on_effect_threads(kind)
    subclass = cast(Any, type(kind))(kind.__name__, (Gated, kind), namespace)
    subclass.__gate__, subclass.__seal__ = gate, make_gate
    object.__setattr__(tool, "__class__", subclass)


def _like(body: Callable[..., object], stand_in: Callable[..., object]) -> Any:
    functools.update_wrapper(stand_in, body)
    if isinstance(body, functools.partial):
        stand_in.__annotations__ = hints_of(body)
    return stand_in


def _guarded(tool: Gated, body: Callable[..., Any], field: str) -> object:
    """`func` or `coroutine`: the body for the approved call, and the gate for anyone else."""
    seal = type(tool).__seal__

    def func(*args: object, **kwargs: object) -> object:
        if not held(seal):
            return drive(_by_body(tool, func, args, kwargs, sync=True))
        with holding(None):
            return body(*args, **kwargs)

    async def coroutine(*args: object, **kwargs: object) -> object:
        if not held(seal):
            return await adrive(_by_body(tool, coroutine, args, kwargs, sync=False))
        with holding(None):
            return await body(*args, **kwargs)

    guard = _like(body, func if field == "func" else coroutine)
    guard.__guards__ = tool
    with suppress(ValueError):  # a builtin has none. LangChain asks for it on every call.
        guard.__signature__ = inspect.signature(body)
    return guard


def _by_body(
    tool: Gated,
    guard: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, Any],
    *,
    sync: bool,
) -> Flow[object]:
    signature = tool.__gate__.signature
    if is_single := isinstance(tool, Tool):  # its function's parameter may have any name
        names = [*signature.keys][:1] or ["tool_input"]
    else:
        bound = inspect.signature(guard).bind_partial(*args, **kwargs)
        parameters = bound.signature.parameters.values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    if len(args) > len(names):
        raise TypeError(f"{tool.name} is gated, so pass its arguments by name.")
    given = {**dict(zip(names, args, strict=False)), **kwargs}
    for_host = {k: given.pop(k) for k in ("callbacks", signature.config_name) if k and k in given}

    def enter(_: Input, own: RunnableConfig) -> object:
        permit = held(type(tool).__seal__)
        assert permit
        others = {**for_host, **({signature.config_name: own} if signature.config_name else {})}
        if is_single:
            return guard(*permit.parsed.values(), **others)
        return guard(**{**permit.parsed, **others})

    named = {signature.keys.get(name, name): value for name, value in given.items()}
    return _pass(tool, named, for_host.get(signature.config_name or ""), enter, sync=sync)

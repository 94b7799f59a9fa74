"""The gated copy of a tool.

It is an instance of a subclass made on the spot, so it keeps the tool's type, schema, private
state and overrides. Every public way in goes through the gate, before a trace span opens. The
gate then calls the tool's own method with a permit, which lets that one call through the rest.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from types import FrameType
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, Tool

from .._flow import Flow, Step, adrive, drive
from .._rules.errors import ApprovalError
from .._runtime.toolnode import host_of
from .call import Call
from .options import Gate
from .passage import through_gate

ToolT = TypeVar("ToolT", bound=BaseTool)


@dataclass(frozen=True, slots=True)
class _Permit:
    gate: Gate
    supplied: dict[str, Any]
    parsed: dict[str, Any]
    live: list[bool]
    """Emptied when the effect ends: a task that the effect started keeps a copy of its context."""
    used: frozenset[str] = frozenset()


_permit: ContextVar[_Permit | None] = ContextVar("approval_permit", default=None)


@contextmanager
def _holding(permit: _Permit | None) -> Iterator[None]:
    token = _permit.set(permit)
    try:
        yield
    finally:
        _permit.reset(token)


def _admitted(gate: Gate, way: str, tool_input: Any = None) -> _Permit | None:
    """The permit, if this entry is the approved call on its way down to the tool's body."""
    permit = _permit.get()
    if permit is None or permit.gate is not gate or not permit.live or way in permit.used:
        return None
    if way != "body" and not permit.used.isdisjoint(("run", "arun")):
        # From inside `_run`, only the same call may pass. Any other needs its own approval.
        args = tool_input["args"] if _is_tool_call(tool_input) else tool_input
        if args not in (permit.supplied, permit.parsed):
            return None
    return replace(permit, used=permit.used | {way})


def _is_tool_call(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "tool_call"


class Gated(BaseTool if TYPE_CHECKING else object):  # type: ignore[misc]
    """Mixed in before the tool's own class."""

    __slots__ = ()
    __gate__: ClassVar[Gate]

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if permit := _admitted(self.__gate__, "invoke", input):
            with _holding(permit):
                return super().invoke(input, config, **kwargs)
        return drive(_by_invoke(self, input, config, kwargs, sys._getframe(1), sync=True))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if permit := _admitted(self.__gate__, "ainvoke", input):
            with _holding(permit):
                return await super().ainvoke(input, config, **kwargs)
        return await adrive(_by_invoke(self, input, config, kwargs, sys._getframe(1), sync=False))

    def run(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        if permit := _admitted(self.__gate__, "run", tool_input):
            with _holding(permit):
                return super().run(tool_input, *args, **kwargs)
        return drive(_by_run(self, tool_input, args, kwargs, sync=True))

    async def arun(self, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        if permit := _admitted(self.__gate__, "arun", tool_input):
            with _holding(permit):
                return await super().arun(tool_input, *args, **kwargs)
        return await adrive(_by_run(self, tool_input, args, kwargs, sync=False))

    def _parse_input(self, tool_input: Any, tool_call_id: str | None) -> Any:
        # The body gets the very values that the rules passed, and no validator runs on them twice.
        permit = _permit.get()
        if permit and permit.gate is self.__gate__ and tool_input == permit.supplied:
            return dict(permit.parsed)
        return super()._parse_input(tool_input, tool_call_id)


def _by_invoke(
    tool: Gated,
    input: Any,
    config: RunnableConfig | None,
    kwargs: dict[str, Any],
    caller: FrameType,
    *,
    sync: bool,
) -> Flow[Any]:
    from_model = _is_tool_call(input)
    if from_model and input.get("id") is None:
        raise ApprovalError(
            f"The call to {tool.name} has no id, so no message could answer it. Nobody was asked, "
            "and it did not run. Use a model that gives its tool calls ids."
        )

    def enter(given: Any, own: RunnableConfig) -> Any:
        method = tool.invoke if sync else tool.ainvoke
        return method({**input, "args": given} if from_model else given, own, **kwargs)

    return _pass(
        tool,
        input["args"] if from_model else input,
        config,
        enter,
        sync=sync,
        tool_call_id=input["id"] if from_model else None,
        host=host_of(caller),
    )


def _by_run(
    tool: Gated, tool_input: Any, args: tuple[Any, ...], kwargs: dict[str, Any], *, sync: bool
) -> Flow[Any]:
    def enter(given: Any, own: RunnableConfig) -> Any:
        return (tool.run if sync else tool.arun)(given, *args, **{**kwargs, "config": own})

    call_id = kwargs.get("tool_call_id")
    return _pass(tool, tool_input, kwargs.get("config"), enter, sync=sync, tool_call_id=call_id)


def _pass(
    tool: Gated,
    tool_input: Any,
    config: RunnableConfig | None,
    enter: Callable[[Any, RunnableConfig], Any],
    *,
    sync: bool,
    **known: Any,
) -> Flow[Any]:
    gate = tool.__gate__
    if sync and _is_async_only(tool):
        raise ApprovalError(
            f"{tool.name} is async only, and could not run after its approval. Nobody was asked. "
            "Use ainvoke or astream."
        )
    is_text = isinstance(tool_input, str)
    args = gate.signature.from_text(tool_input) if is_text else dict(tool_input)

    def effect(supplied: dict[str, Any], parsed: dict[str, Any], own: RunnableConfig) -> Step:
        permit = _Permit(gate, supplied, parsed, [True])
        # A tool without a schema takes text as it comes, by position.
        as_text = is_text and tool.args_schema is None and supplied == args
        given = tool_input if as_text else dict(supplied)

        def run() -> Any:
            try:
                with _holding(permit):
                    return enter(given, own)
            finally:
                permit.live.clear()

        async def arun() -> Any:
            try:
                with _holding(permit):
                    return await enter(given, own)
            finally:
                permit.live.clear()

        return Step(run, arun)

    handler = tool.handle_validation_error
    call = Call(
        name=tool.name,
        args=args,
        config=_with_task(config),
        source=config,
        effect=effect,
        for_customer=tool.return_direct,
        in_thread=not sync and _is_sync_only(tool),
        on_bad_arguments=(lambda _: handler)
        if isinstance(handler, str)
        else handler
        if callable(handler)
        else None,
        **known,
    )
    return through_gate(gate, call)


def _with_task(config: RunnableConfig | None) -> RunnableConfig:
    """The call's config. A `configurable` of the caller's own must not hide the running task."""
    if config and "__pregel_call" in config.get("configurable", {}):
        return config
    merged = ensure_config(config)
    merged["configurable"] = {**merged["configurable"], **_ambient_task()}
    return merged


def _ambient_task() -> dict[str, Any]:
    ambient = ensure_config()["configurable"]
    return {
        key: value
        for key, value in ambient.items()
        if key.startswith(("__", "checkpoint_")) or key in ("thread_id", "requested_by")
    }


def _is_async_only(tool: BaseTool) -> bool:
    if isinstance(tool, StructuredTool | Tool) and tool._run.__func__ in _DELEGATING:  # type: ignore[attr-defined]
        return tool.func is None
    code = getattr(tool._run, "__code__", None)
    overrides_invoke = super(Gated, cast(Gated, tool)).invoke.__func__ is not BaseTool.invoke
    return code is not None and code.co_names == ("NotImplementedError",) and not overrides_invoke


_DELEGATING = (StructuredTool._run, Tool._run)


def _is_sync_only(tool: BaseTool) -> bool:
    if isinstance(tool, StructuredTool | Tool):
        return tool.coroutine is None
    return type(tool)._arun is BaseTool._arun


def gated_copy(tool: ToolT, gate: Gate) -> ToolT:
    kind: Any = type(tool)
    namespace = {
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
        "__doc__": kind.__doc__,
    }
    subclass = type(kind)(kind.__name__, (Gated, kind), namespace)
    subclass.__gate__ = gate
    copy = tool.model_copy()
    object.__setattr__(copy, "__class__", subclass)
    for field in ("func", "coroutine"):
        if callable(body := vars(copy).get(field)):
            vars(copy)[field] = _guarded(cast(Gated, copy), body, is_async=field == "coroutine")
    return copy


def _guarded(tool: Gated, body: Callable[..., Any], *, is_async: bool) -> Callable[..., Any]:
    """`func` or `coroutine`: the body for the approved call, and the gate for anyone else."""
    gate = tool.__gate__

    def named(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        inspect.signature(body).bind_partial(*args, **kwargs)
        given = {**dict(zip(inspect.signature(body).parameters, args, strict=False)), **kwargs}
        return {k: v for k, v in given.items() if k != gate.signature.config_name}

    def func(*args: Any, **kwargs: Any) -> Any:
        if not _admitted(gate, "body"):
            return tool.invoke(named(args, kwargs))
        with _holding(None):
            return body(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        if not _admitted(gate, "body"):
            return await tool.ainvoke(named(args, kwargs))
        with _holding(None):
            return await body(*args, **kwargs)

    guard: Callable[..., Any] = coroutine if is_async else func
    functools.update_wrapper(guard, body)
    if isinstance(body, functools.partial):  # LangChain reads a partial's hints from its function
        guard.__annotations__ = getattr(body.func, "__annotations__", {})
    return guard

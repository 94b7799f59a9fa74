"""The user's callables and format strings, bound to a tool's arguments by name."""

import difflib
import inspect
import re
import string
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import cast

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt

from ..._caching import cached_property
from ..._flow import Flow, user_code
from ..._langgraph.toolnode import tool_runtime
from ..._model.errors import ApprovalError, Refused
from ..._model.text import MASK
from ..._model.values import digest
from .langchain_forms import hint

RUN = "<run>"
"""The key of a `Run` among the values for a callable."""
ORIGINS = "<origins>"
"""The key of the call's origins there, if its tool has that option."""


@dataclass(frozen=True, slots=True)
class Run:
    """What a callable may ask for, though its tool does not."""

    config: object
    tool_call_id: str | None

    def give(self, name: str) -> object:
        config = cast(RunnableConfig, self.config)
        return config if name == "config" else tool_runtime(config, self.tool_call_id)


def nearest(name: str, known: Collection[str]) -> str:
    """A sentence that points from a wrong name to the right one."""
    if close := difflib.get_close_matches(name, known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"The choices are: {', '.join(sorted(known)) or 'none'}."


def no_such_argument(tool: str, option: str, name: str, known: Collection[str]) -> TypeError:
    return TypeError(
        f"`{option}` names {name!r}, which is not an argument of {tool}. {nearest(name, known)}"
    )


def require_callable(tool: str, option: str, given: object) -> Callable[..., object]:
    if not callable(given) or isinstance(given, BaseTool):
        raise TypeError(f"`{option}` of {tool} must be a callable, not {given!r}.")
    return cast(Callable[..., object], given)


class Hook:
    """A callable that takes any subset of the tool's arguments, and `runtime` and `config`."""

    def __init__(
        self,
        tool: str,
        option: str,
        function: object,
        known: Collection[str],
        *,
        has_origins: bool = False,
    ) -> None:
        function = require_callable(tool, option, function)
        self._label = f"`{option}` of {tool}"
        self.function: Callable[..., object] = function
        self._known = known
        self._takes_all = False
        self._parameters: list[inspect.Parameter] = []
        self.from_run: set[str] = set()
        """What it takes from the run, and not from the tool's arguments."""
        self.takes_origins = False
        bound = function.keywords if isinstance(function, partial) else {}
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                self._takes_all = True
            elif parameter.kind is parameter.VAR_POSITIONAL or name in bound:
                continue
            elif name in known:
                self._parameters.append(parameter)
            elif name in ("runtime", "config"):
                self._parameters.append(parameter)
                self.from_run.add(name)
            elif name == "origins":
                if not has_origins:
                    raise TypeError(f"{self._label} takes `origins`, which needs origins=True.")
                self._parameters.append(parameter)
                self.takes_origins = True
            else:
                error = no_such_argument(tool, option, name, known)
                raise TypeError(f"{error}{hint(option, function)}")

    @property
    def names(self) -> set[str]:
        """The arguments that it takes."""
        taken = self._known if self._takes_all else [each.name for each in self._parameters]
        return set(taken) & set(self._known)

    @cached_property
    def fingerprint(self) -> str:
        """The same for this callable in another process, whatever its module is called there."""
        function = self.function
        while isinstance(function, partial):
            function = function.func
        function = inspect.unwrap(function)
        file = getattr(getattr(function, "__code__", None), "co_filename", "")
        name = getattr(function, "__qualname__", type(function).__qualname__)
        return digest(PurePath(file).name, name)[:16]

    def __call__(self, values: Mapping[str, object]) -> Flow[object]:
        """Raises Refused as it is, and anything else as an ApprovalError."""
        positional = []
        values = dict(values)
        run = values.pop(RUN, None)
        if ORIGINS in values:
            values.pop("origins", None)  # an extra argument of that name is the model's
        origins = values.pop(ORIGINS, {})
        if self.takes_origins:
            values["origins"] = deepcopy(origins)
        for name in self.from_run:  # over any extra argument of that name, which is the model's
            if not isinstance(run, Run) or run.config is None:
                raise self.error(f"needs `{name}`, which only a run has", "Start one")
            values[name] = run.give(name)
        named = dict(values) if self._takes_all else {}
        for parameter in self._parameters:
            missing = None if parameter.default is parameter.empty else parameter.default
            named[parameter.name] = values.get(parameter.name, missing)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(named.pop(parameter.name))
        try:
            return (yield from user_code(self.function, *positional, **named))
        except Refused:
            raise
        except GraphInterrupt as error:
            fix = "If it calls a tool, call that tool's function, or exempt the tool"
            raise self.error("tried to pause", fix) from error
        except Exception as error:
            # Its text may hold a redacted value, and stays in the traceback.
            raise self.error(f"raised {type(error).__name__}", "Fix the cause") from error

    def error(self, what: str, fix: str) -> ApprovalError:
        return ApprovalError(
            f"{self._label} {what}, so the effect did not run. {fix}, then resume the thread, "
            "with the same decision if there was one."
        )


class _Mask:
    """Stays a mask under any format spec, attribute or index."""

    def __format__(self, spec: str) -> str:
        return MASK

    def __repr__(self) -> str:
        return MASK

    def __getattr__(self, name: str) -> "_Mask":
        return self

    def __getitem__(self, key: object) -> "_Mask":
        return self


def _fields(text: str) -> Iterator[str]:
    for _, field, spec, _ in string.Formatter().parse(text):
        if field is not None:
            yield field
            yield from _fields(spec or "")


def template_names(tool: str, option: str, text: str) -> set[str]:
    """The arguments that a format string names."""
    try:
        fields = list(_fields(text))
    except ValueError as error:
        raise ValueError(
            f"`{option}` of {tool} is not a format string ({error}). Double a literal brace."
        ) from None
    return {re.split(r"[.\[]", field)[0] for field in fields}


class Template:
    """A developer's format string over the arguments. The values are never formatted again."""

    def __init__(self, tool: str, option: str, text: str, known: Collection[str]) -> None:
        self._label = f"`{option}` of {tool}"
        self._text = text
        self.names = template_names(tool, option, text)
        for name in self.names - set(known):
            raise no_such_argument(tool, option, name, known)

    def render(self, values: Mapping[str, object], masked: Collection[str] = ()) -> str:
        fields = {name: _Mask() if name in masked else values.get(name) for name in self.names}
        try:
            return self._text.format_map(fields)
        except Exception as error:
            raise ApprovalError(
                f"{self._label} could not be filled in ({type(error).__name__}), so the effect "
                "did not run. Fix the format string or use a callable, then resume the thread."
            ) from error

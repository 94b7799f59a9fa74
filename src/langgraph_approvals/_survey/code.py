"""Reading the application's functions, for what they name and for signs of later tools."""

import ast
import dis
import inspect
import sys
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from types import FunctionType, ModuleType

from .._caching import cached_property
from .._gate.application_code import Packages, imported_by, package_of, with_inner

_MAKERS = {
    "create_agent", "create_deep_agent", "create_react_agent", "create_supervisor", "create_swarm",
    "AgentExecutor", "ApprovalToolNode", "StateGraph", "ToolNode", "StructuredTool", "as_tool",
    "get_tools", "list_tools", "load_mcp_tools", "RemoteGraph",
}  # fmt: skip
_RUNS = {"invoke", "ainvoke", "stream", "astream", "astream_events", "batch", "abatch"}
_TOOL_RUNS = {*_RUNS, "run", "arun", "func", "coroutine"}
_FROM_THE_RUN = {"context", "configurable"}


class Code:
    """One function, with those that it defines.

    Attributes:
        words: The names of its globals, attributes and keywords, and its short texts.
        named: The globals that it names, with what it takes from modules.
    """

    def __init__(self, function: FunctionType, packages: Packages) -> None:
        self._function = function
        self._packages = packages
        self._codes = list(with_inner(function.__code__))
        self._steps = [step for code in self._codes for step in dis.get_instructions(code)]
        self._names = {name for code in self._codes for name in code.co_names}
        self.words = self._names | {text for code in self._codes for text in _texts(code.co_consts)}
        self._unloaded: list[str] = []
        self.named = self._look_up()

    def _look_up(self) -> list[object]:
        names = {s.argval for s in self._steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        found: list[object] = [self._function.__globals__.get(name) for name in sorted(names)]
        if "globals" in names:
            found += self._function.__globals__.values()
        for name in imported_by(self._function):
            if name in sys.modules:
                found += [sys.modules[name], sys.modules.get(package_of(name))]
            elif self._packages.is_read(name):
                self._unloaded.append(name)
        modules: set[int] = set()
        for each in found:  # which grows, for `package.module.tool`
            if type(each) is ModuleType and id(each) not in modules:
                modules.add(id(each))
                takes_any = "getattr" in names and self._packages.is_read(each.__name__)
                found += [v for k, v in [*vars(each).items()] if takes_any or k in self._names]
        return found

    def receivers(self) -> Iterator[str]:
        """The global and enclosed names of what it runs."""
        for load, use in pairwise(self._steps):
            is_run = use.opname in ("LOAD_ATTR", "LOAD_METHOD") and use.argval in _TOOL_RUNS
            if is_run and load.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                yield load.argval

    def doubts(self) -> Iterator[str]:
        """Each way in which it may bring in tools that are not there yet."""
        who = self._function.__qualname__.replace("<locals>.", "")
        made = (each for each in self.named if issubclass(type(each), type | FunctionType))
        names = self._names | {getattr(each, "__name__", "") for each in made}
        for maker in sorted(names & _MAKERS)[:1]:
            yield f"{who} uses {maker} when it runs"
        for module in self._unloaded[:1]:
            yield f"{who} imports {module} when it runs"
        if self._sets("tool") or "ToolCallRequest" in self._names:
            yield f"{who} chooses the tool that runs"
        if self._sets("tools") and not self._only_narrows_tools():
            yield f"{who} changes the tools that the model is offered"
        if "bind_tools" in self.words and "type" in self.words and not self._binds_only_names():
            yield f"{who} may offer the model a tool that its provider runs"
        if self._runs_what_the_run_brings():
            yield f"{who} runs something from the run's state, context or config"

    def bound_names(self) -> set[str]:
        """The names among what it hands to `bind_tools`."""
        return {each.id for each in self._bound if isinstance(each, ast.Name)}

    def _binds_only_names(self) -> bool:
        """Whether it hands `bind_tools` nothing that it has made itself."""
        own = {name for code in self._codes for name in (*code.co_varnames, *code.co_cellvars)}
        return bool(self._bound) and all(
            isinstance(each, ast.Name) and each.id not in own for each in self._bound
        )

    @cached_property
    def _bound(self) -> list[ast.expr]:
        """The items and the lists that it hands to `bind_tools`, with what local names hold."""
        found = []
        for node in ast.walk(self._tree) if self._tree else ():
            match node:
                case ast.Call(ast.Attribute(attr="bind_tools")):
                    found += [*node.args, *(k.value for k in node.keywords if k.arg == "tools")]
        followed = set()
        items = []
        for each in found:  # which grows
            match each:
                case ast.List(inner) | ast.Tuple(inner):
                    found += inner
                case ast.Starred(value):
                    found.append(value)
                case ast.BinOp(left, _, right):
                    found += [left, right]
                case _:
                    items.append(each)
                    if isinstance(each, ast.Name) and each.id not in followed:
                        followed.add(each.id)
                        found += self._assigned.get(each.id, ())
        return items

    def _sets(self, field: str) -> bool:
        """Whether it may give a middleware's request another value for this field."""
        if field not in self.words:
            return False
        if self._tree is None:
            return not self._names.isdisjoint({"override", "replace"})
        return bool(self._values_for(field))

    def _values_for(self, field: str) -> list[ast.expr]:
        found = []
        for node in ast.walk(self._tree) if self._tree else ():
            match node:
                case ast.Call(ast.Attribute(attr=name) | ast.Name(id=name)) if name in (
                    "override", "replace", "ModelRequest",
                ):  # fmt: skip
                    found += [each.value for each in node.keywords if each.arg in (field, None)]
                case ast.Attribute(ast.Name(id=owner), name, ast.Store()) if name == field:
                    found += [] if owner == "self" else [node]
                case ast.Attribute(ast.Attribute(attr=name), "append" | "extend" | "insert"):
                    found += [node] if name == field else []
        return found

    def _only_narrows_tools(self) -> bool:
        def is_subset(value: ast.expr) -> bool:
            match value:
                case ast.Attribute(ast.Name(id=owner), "tools", ast.Load()):
                    return owner != "self"
                case ast.ListComp(ast.Name(id=each), [ast.comprehension(ast.Name(id=one), of)]):
                    return each == one and is_subset(of)
                case ast.List([]):
                    return True
                case ast.Name(id=name) if name not in followed:
                    followed.add(name)
                    given = self._assigned.get(name, [])
                    return bool(given) and all(map(is_subset, given))
            return isinstance(value, ast.Name)

        followed: set[str] = set()
        is_grown = not self._names.isdisjoint({"append", "extend", "insert"})
        values = self._values_for("tools")
        return bool(values) and not is_grown and all(map(is_subset, values))

    def _runs_what_the_run_brings(self) -> bool:
        if self._names.isdisjoint(_RUNS):
            return False
        if self._tree is None:
            return not self.words.isdisjoint(_FROM_THE_RUN)
        calls = (
            n for n in ast.walk(self._tree) if isinstance(n, ast.Attribute) and n.attr in _RUNS
        )
        return any(self._is_from_the_run(each.value, set()) for each in calls)

    def _is_from_the_run(self, value: ast.expr, followed: set[str]) -> bool:
        match value:
            case (
                ast.Attribute(attr=key)
                | ast.Subscript(slice=ast.Constant(key))
                | ast.Call(args=[ast.Constant(key), *_])
            ) if key in _FROM_THE_RUN:
                return True
            case ast.Name(id="state") | ast.Attribute(attr="state"):
                return True
            case ast.Attribute(inner) | ast.Subscript(inner) | ast.Await(inner) | ast.Call(inner):
                return self._is_from_the_run(inner, followed)
            case ast.BoolOp(values=options):
                return any(self._is_from_the_run(each, followed) for each in options)
            case ast.Name(id=name) if name not in followed:
                followed.add(name)
                return any(self._is_from_the_run(v, followed) for v in self._assigned.get(name, ()))
        return False

    @cached_property
    def _assigned(self) -> dict[str, list[ast.expr]]:
        """All that each local name is given."""
        found: dict[str, list[ast.expr]] = {}
        for node in ast.walk(self._tree) if self._tree else ():
            match node:
                case (
                    ast.Assign([ast.Name(id=name), *_], value)
                    | ast.AnnAssign(ast.Name(id=name), value=ast.expr() as value)
                    | ast.AugAssign(ast.Name(id=name), value=value)
                    | ast.NamedExpr(ast.Name(id=name), value)
                    | ast.For(ast.Name(id=name), value)
                    | ast.comprehension(ast.Name(id=name), value)
                ):
                    found.setdefault(name, []).append(value)
        return found

    @cached_property
    def _tree(self) -> ast.AST | None:
        """None where the source is not at hand. Each question then takes the cautious answer."""
        try:
            return ast.parse(textwrap.dedent(inspect.getsource(self._function.__code__)))
        except (OSError, SyntaxError):
            return None


def _texts(constants: tuple[object, ...]) -> Iterator[str]:
    for each in constants:
        if isinstance(each, tuple):
            yield from _texts(each)
        elif isinstance(each, str):
            yield each

"""What a plan's function can get at, and so where its steps' tools are looked for."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from inspect import getattr_static
from types import FunctionType, MethodType, ModuleType

from langchain_core.tools import BaseTool

from .._caching import cached_property
from .._gate.application_code import Packages, imported_by, package_of
from .._gate.references import Walk, names_in


class Reach(Walk):
    """In the application's own code, it also follows imports, and the attributes that it names.

    So it finds `shop.tools.refund`, `Tools.refund`, and what `self.helper()` refers to.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function, ends_at=(BaseTool,))
        self._packages = Packages()
        self._methods: dict[tuple[int, int], MethodType] = {}

    def _next_from(self, value: object) -> Iterable[object]:
        yield from super()._next_from(value)
        if type(value) is MethodType:
            yield from self._named_by(value.__func__, value.__self__)
        else:
            yield from self._named_by(value)

    def _named_by(self, function: object, *owner: object) -> Iterator[object]:
        while type(function) is FunctionType:
            if self._packages.is_read(function.__globals__.get("__name__")):
                names = names_in(function)
                used = [*owner, *super()._next_from(function), *self._imports(function)]
                yield from self._attributes(used, names)
            # A decorator's wrapper hands `self` on.
            function = vars(function).get("__wrapped__") if owner else None

    def _imports(self, function: FunctionType) -> Iterator[object]:
        """The function has not run in this process, so its own modules may not be there yet."""
        for name in imported_by(function):
            if name not in sys.modules and self._packages.is_read(name):
                with suppress(Exception):  # it says so itself, if it comes to that line
                    import_module(name)
            yield from (sys.modules.get(name), sys.modules.get(package_of(name)))

    def _attributes(self, holders: list[object], names: set[str]) -> Iterator[object]:
        seen = set()
        for holder in holders:  # which grows, for `a.b.c`
            if id(holder) not in seen and self._is_the_applications(holder):
                seen.add(id(holder))
                found = [self._attribute(holder, name) for name in names]
                holders += found
                yield from found

    def _is_the_applications(self, value: object) -> bool:
        kind = type(value)  # `isinstance` would ask a proxy for its `__class__`
        if kind is ModuleType:
            return self._packages.is_read(vars(value).get("__name__"))
        module = (value if issubclass(kind, type) else kind).__module__
        return not issubclass(kind, BaseTool) and self._packages.is_read(module)

    def _attribute(self, holder: object, name: str) -> object:
        """It runs no code. For a property, it gives the method that would."""
        found = getattr_static(holder, name, None)
        kind = type(found)
        if kind is staticmethod:
            return found.__func__
        is_instance = not issubclass(type(holder), type | ModuleType)
        if kind is classmethod:
            return self._bound(found.__func__, type(holder) if is_instance else holder)
        if not is_instance or found is not getattr_static(type(holder), name, None):
            return found
        if kind in (property, cached_property):
            return self._bound(found.fget if kind is property else found.func, holder)
        if kind is FunctionType:
            return self._bound(found, holder)
        return None if hasattr(kind, "__get__") else found

    def _bound(self, function: Callable[..., object], owner: object) -> MethodType:
        """The same object each time, or a method that calls itself would never end the walk."""
        return self._methods.setdefault((id(function), id(owner)), MethodType(function, owner))

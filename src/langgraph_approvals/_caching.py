"""`cached_property` as Python 3.12 has it.

That of 3.11 holds one lock for all instances of a class while it works a value out. A property that
asks a database would make every other thread wait for that answer.
"""

import sys
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property  # noqa: TID251
else:
    from collections.abc import Callable

    class cached_property:
        def __init__(self, function: Callable[[object], object]) -> None:
            self._function = function
            self.__doc__ = function.__doc__

        def __set_name__(self, owner: type, name: str) -> None:
            self._name = name

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            return vars(instance).setdefault(self._name, self._function(instance))

"""Where a tool's parser makes something else of an edit than the reviewer wrote."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeAlias

from .._caching import cached_property
from .._model.json_types import Json, JsonObject
from .._model.text import clipped, shown
from .._model.values import digest, normalised, same

Path: TypeAlias = tuple[str | int, ...]

_MAX_PROBES = 20
_PROBE = "\0probe"


def ignored_keys(
    sent: JsonObject, parsed: JsonObject, old: JsonObject, parse: Callable[[JsonObject], Json]
) -> list[Path]:
    """The keys that the reviewer wrote and the tool takes no notice of.

    A key that is missing after parsing may be an alias, or feed a validator. So it counts only if
    the result is the same without it, and with another value. `parse` gives None for a failure.
    """
    missing = (
        (*path, key)
        for path, given, result, before in _objects((), sent, parsed, _Old([old]))
        for key in given
        if key not in result and not before.member(key).has(given[key])
    )
    if not (suspects := list(islice(missing, _MAX_PROBES))):
        return []
    first, second = parse(sent), parse(sent)
    return [
        path
        for path in suspects
        if all(_alike(first, second, parse(_with(sent, path, it))) for it in (None, _PROBE))
    ]


def unseen_defaults(sent: JsonObject, parsed: JsonObject, old: JsonObject) -> list[str]:
    """The defaults that take the place of a value which the edit left out, a phrase each.

    An empty default is no such thing: leaving a key out is how a value is removed.
    """
    return [
        f"{_dotted((*path, key))} = {clipped(shown(value), 80)}"
        for path, given, result, before in _objects((), sent, parsed, _Old([old]))
        for key, value in result.items()
        if key not in given
        and value not in (None, "", [], {})
        and before.member(key).has_other_than(value)
        and not any(same(given[alias], value) for alias in given.keys() - result.keys())
    ]


class _Old:
    """The old values that one place of an edit may stand for.

    After an item has been added to a list or removed, each of its items may stand for any old
    one. They all get the same `_Old`, which works each answer out only once.
    """

    def __init__(self, values: list[Json]) -> None:
        self._values = values
        self._members: dict[str, _Old] = {}
        self._items: dict[int, list[_Old]] = {}

    def member(self, key: str) -> "_Old":
        if key not in self._members:
            found = [each[key] for each in self._values if isinstance(each, dict) and key in each]
            self._members[key] = _Old(found)
        return self._members[key]

    def items(self, length: int) -> list["_Old"]:
        """For each place in a new list of this length."""
        if length not in self._items:
            lists = [each for each in self._values if isinstance(each, list)]
            if as_long := [each for each in lists if len(each) == length]:
                self._items[length] = [_Old([*place]) for place in zip(*as_long, strict=True)]
            else:
                self._items[length] = [_Old([item for each in lists for item in each])] * length
        return self._items[length]

    def has(self, value: Json) -> bool:
        return _hash(value) in self._hashes

    def has_other_than(self, value: Json) -> bool:
        return not self._hashes <= {_hash(value)}

    @cached_property
    def _hashes(self) -> set[str]:
        return set(map(_hash, self._values))


def _hash(value: Json) -> str:
    return digest(normalised(value))


def _objects(
    path: Path, sent: Json, parsed: Json, old: _Old
) -> Iterator[tuple[Path, JsonObject, JsonObject, _Old]]:
    """Each object of an edit: as sent, as parsed, and the old ones that it may stand for."""
    if isinstance(sent, dict) and isinstance(parsed, dict):
        yield path, sent, parsed, old
        for key, item in sent.items():
            if key in parsed and isinstance(item, dict | list):
                yield from _objects((*path, key), item, parsed[key], old.member(key))
    elif isinstance(sent, list) and isinstance(parsed, list) and len(sent) == len(parsed):
        for at, (item, was) in enumerate(zip(sent, old.items(len(sent)), strict=True)):
            if isinstance(item, dict | list):
                yield from _objects((*path, at), item, parsed[at], was)


def _with(sent: JsonObject, path: Path, value: str | None) -> JsonObject:
    """A copy with another value at the path, or with None, without that key."""

    def changed(holder: Json, rest: Path) -> Json:
        if isinstance(holder, list):
            return [changed(it, rest[1:]) if at == rest[0] else it for at, it in enumerate(holder)]
        assert isinstance(holder, dict)
        return _with(holder, rest, value)

    key, others = str(path[0]), {k: v for k, v in sent.items() if k != path[0]}
    if len(path) > 1:
        return {**others, key: changed(sent[key], path[1:])}
    return others if value is None else {**others, key: value}


def _alike(first: Json, second: Json, other: Json) -> bool:
    """Whether `other` is like two results for one input, which differ in generated values."""
    if isinstance(first, dict) and isinstance(second, dict):
        if not isinstance(other, dict) or first.keys() != other.keys():
            return False
        return all(_alike(first[key], second.get(key), other[key]) for key in first)
    if isinstance(first, list) and isinstance(second, list):
        if not isinstance(other, list) or len(first) != len(other):
            return False
        return all(map(_alike, first, second, other))
    return same(first, other) or not same(first, second)


def _dotted(path: Path) -> str:
    return clipped(shown(".".join(map(str, path)))[1:-1], 200)

"""Where a tool's parser makes something else of an edit than the reviewer wrote."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import TypeAlias

from .._model.json_types import Json, JsonObject
from .._model.text import clipped, shown
from .._model.values import same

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
        for path, given, result, before in _objects((), sent, parsed, [old])
        for key in given
        if key not in result
        and not any(key in was and same(was[key], given[key]) for was in before)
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
        for path, given, result, before in _objects((), sent, parsed, [old])
        for key, value in result.items()
        if key not in given
        and value not in (None, "", [], {})
        and any(key in was and not same(was[key], value) for was in before)
        and not any(same(given[alias], value) for alias in given.keys() - result.keys())
    ]


def _objects(
    path: Path, sent: Json, parsed: Json, old: list[Json]
) -> Iterator[tuple[Path, JsonObject, JsonObject, list[JsonObject]]]:
    """Each object of an edit: as sent, as parsed, and the old ones that it may stand for."""
    if isinstance(sent, dict) and isinstance(parsed, dict):
        before = [each for each in old if isinstance(each, dict)]
        yield path, sent, parsed, before
        for key in sent:
            if key in parsed:
                within = [each[key] for each in before if key in each]
                yield from _objects((*path, key), sent[key], parsed[key], within)
    elif isinstance(sent, list) and isinstance(parsed, list) and len(sent) == len(parsed):
        lists = [each for each in old if isinstance(each, list)]
        # Once items have been added or removed, their places say nothing.
        moved = [item for each in lists if len(each) != len(sent) for item in each]
        for at, item in enumerate(sent):
            if isinstance(item, dict | list):
                within = [each[at] for each in lists if len(each) == len(sent)]
                yield from _objects((*path, at), item, parsed[at], within or moved)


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

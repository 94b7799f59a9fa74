"""What an edit changed, in words for the model. Of a long value, the places that differ."""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher

from .json_types import Json
from .text import clipped, shown
from .values import same

_SHOWN_WHOLE = 500
_MAX_PASSAGE = 4_000
_MAX_IN_ALL = 16_000
_CONTEXT = 80  # characters
_MAX_PIECES = 2_000  # comparing takes quadratic time
_WORDS = re.compile(r"\w{1,30}\s*|\W\s*")
_SENTENCES = re.compile(r"[^.,\n]*[.,\n]|[^.,\n]+")


def changes(old: Mapping[str, Json], new: Mapping[str, Json]) -> list[str]:
    """What differs between two sets of arguments, a phrase each."""
    phrases: list[str] = []
    size = 0
    for phrase in _of_members("", old, new):
        if (size := size + len(phrase)) > _MAX_IN_ALL:
            return [*phrases, "more that is too long to show here"]
        phrases.append(phrase)
    return phrases


def _of_members(prefix: str, old: Mapping[str, Json], new: Mapping[str, Json]) -> Iterator[str]:
    for key in {**old, **new}:
        name = prefix + clipped(shown(key)[1:-1], 80)
        if key not in old:
            yield f"{name} from nothing to {_whole(new[key])}"
        elif key not in new:
            yield f"{name} from {clipped(shown(old[key]), _SHOWN_WHOLE)} to nothing"
        else:
            yield from _of_value(name, old[key], new[key])


def _of_value(name: str, old: Json, new: Json) -> Iterator[str]:
    if same(old, new):
        return
    before, after = shown(old), shown(new)
    if max(len(before), len(after)) <= _SHOWN_WHOLE:
        yield f"{name} from {before} to {after}"
    elif isinstance(old, dict) and isinstance(new, dict):
        yield from _of_members(f"{name}.", old, new)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for at, pair in enumerate(zip(old, new, strict=True)):
            yield from _of_value(f"{name}[{at}]", *pair)
    elif isinstance(old, str) and isinstance(new, str):
        for was, now in _passages(old, new):
            yield f"{name} from {_whole(was)} to {_whole(now)}"
    else:
        for was, now in _passages(before, after):
            yield f"{name} from {_cut(was)} to {_cut(now)}"


def _whole(value: Json) -> str:
    return _cut(shown(value))


def _cut(text: str) -> str:
    if (left_out := len(text) - _MAX_PASSAGE) <= 0:
        return text
    half = _MAX_PASSAGE // 2
    return f"{text[:half]} [{left_out:,} characters not shown] {text[-half:]}"


def _passages(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Each stretch that differs, with some of the text around it."""
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    start, spare = max(head - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    middles = old[start : len(old) - spare], new[start : len(new) - spare]

    def passage(pieces: list[str], first: int, last: int) -> str:
        opens, closes = start or first, spare or last < len(pieces)
        return f"{'…' if opens else ''}{''.join(pieces[first:last])}{'…' if closes else ''}"

    was, now, around = [middles[0]], [middles[1]], 0
    for pattern, count in ((_WORDS, 8), (_SENTENCES, 1)):
        a, b = map(pattern.findall, middles)
        if max(len(a), len(b)) <= _MAX_PIECES:
            was, now, around = a, b, count
            break
    for group in SequenceMatcher(None, was, now).get_grouped_opcodes(around):
        yield passage(was, group[0][1], group[-1][2]), passage(now, group[0][3], group[-1][4])


def _shared(a: str, b: str) -> int:
    """How many characters two texts start with in common."""
    differing = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))

"""Arguments as JSON: limits, exact text, comparison, and a form that every store can hold."""

import hashlib
import json
import marshal
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, cast, overload

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from .._caching import cached_property
from .json_types import SCALARS, Json, JsonObject
from .limits import MAX_ARGS_BYTES, MAX_DEPTH, MAX_DIGITS

K = TypeVar("K")

_MAX_BITS = int(MAX_DIGITS * math.log2(10))
_STAND_IN = re.compile(r'"(?:<\w+>|\*{5,})"')

dumps = json.JSONEncoder(separators=(",", ":")).encode
"""Exact, ASCII-only text: NUL and lone surrogates are escaped, and NaN is written `NaN`."""

_canonical = json.JSONEncoder(separators=(",", ":"), sort_keys=True, ensure_ascii=False).encode


def byte_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def over_limit(args: object) -> str | None:
    """Say which limit the arguments pass, stopping at the first sign of it."""
    size = 0
    stack: list[tuple[Iterable[object], int]] = [([args], 0)]
    while stack:
        values, depth = stack.pop()
        for value in values:
            if isinstance(value, str):
                size += (len(value) if value.isascii() else byte_length(value)) + 2
            elif type(value) is float:
                size += 4
            elif isinstance(value, int):
                if value.bit_length() > _MAX_BITS:
                    return f"a number has more than {MAX_DIGITS:,} digits"
                size += value.bit_length() * 3 // 10 + 2
            elif isinstance(value, (dict, list, tuple, set)):
                if depth > MAX_DEPTH:
                    return f"the arguments are nested more than {MAX_DEPTH} deep"
                size += 2
                if isinstance(value, dict):
                    stack.append((value.values(), depth + 1))
                    try:
                        size += byte_length("".join(value)) + 2 * len(value)
                    except TypeError:  # a key is no text
                        stack.append((value.keys(), depth + 1))
                else:
                    stack.append((value, depth + 1))
            elif isinstance(value, bytes):
                size += len(value)
            else:
                size += 4
            if size > MAX_ARGS_BYTES:
                return "the arguments are larger than 1 MB"
    return None


@overload
def jsonable(value: Mapping[K, object]) -> JsonObject: ...
@overload
def jsonable(value: object) -> Json: ...
def jsonable(value: object) -> Json:
    """Convert to JSON types without loss. Raises ValueError where there is no JSON form."""
    if type(value) in SCALARS:
        return cast(Json, value)
    if type(value) is dict or isinstance(value, Mapping):
        made: JsonObject = {}
        for key, item in value.items():
            name = key if type(key) is str else _key(key)
            made[name] = item if type(item) in SCALARS else jsonable(item)
        return made
    if isinstance(value, list | tuple):
        return [item if type(item) in SCALARS else jsonable(item) for item in value]
    if isinstance(value, set | frozenset):
        # A set's order differs from one process to the next.
        return sorted((jsonable(item) for item in value), key=dumps)
    if isinstance(value, BaseModel):
        # Not model_dump: a field that is excluded or has a serializer still reaches the effect.
        if getattr(value, "__pydantic_root_model__", False):
            root: object = value.__dict__["root"]
            return jsonable(root)
        return _of_model(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if hasattr(value, "__fields_set__"):  # a Pydantic 1 model
        return jsonable(dict(cast(Iterable[tuple[str, object]], value)))
    converted: Json = to_jsonable_python(value)
    return converted


def _of_model(model: BaseModel) -> JsonObject:
    fields = type(model).model_fields
    made: JsonObject = {}
    for name, item in model:
        key, new = (fields[name].alias or name) if name in fields else name, jsonable(item)
        # An extra key can have the name of a field with an alias. The attribute then gives one
        # value and `model_dump` the other, so neither may hide the other.
        made[key] = [made[key], new] if key in made and not same(made[key], new) else new
    return made


def _key(key: object) -> str:
    plain = jsonable(key)
    return plain if isinstance(plain, str) else dumps(plain)


def same(a: object, b: object) -> bool:
    """Compare JSON values: NaN equals NaN, 5 equals 5.0, and true is not 1."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(item, b[key]) for key, item in a.items())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, bool) != isinstance(b, bool):
        return False
    return bool(a == b or (a != a and b != b))


def identical(value: object, plain: Json) -> bool:
    """Whether a value is exactly this JSON, in every type and in order too.

    It is many times as quick as `jsonable` and `same`, which need not be asked after a yes.
    """
    try:
        # Version 2 writes the same bytes whether or not a value's parts are shared.
        return value is plain or marshal.dumps(cast(Any, value), 2) == marshal.dumps(
            cast(Any, plain), 2
        )
    except ValueError:  # a type that is not built in
        return False


def has_stand_in(value: Json) -> bool:
    """Whether it holds what is stored for an object with no JSON form, or for a `SecretStr`."""
    return bool(_STAND_IN.search(dumps(value)))


def normalised(value: Json) -> Json:
    """5.0 as 5, since they are the same value."""
    if isinstance(value, dict):
        return {key: normalised(item) for key, item in value.items()}
    if isinstance(value, list):
        return [normalised(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


class OftenHashed(dict[str, Json]):
    """An object that is written out once for all digests that end with it. Never change it."""

    @cached_property
    def text(self) -> str:
        return _canonical(self)


def digest(*parts: object) -> str:
    """Hash JSON values to 32 hex digits."""
    if len(parts) == 1 and type(parts[0]) is str:  # the encoder is quick at a lone text
        text = f"[{_canonical(parts[0])}]"
    elif len(parts) > 1 and isinstance(parts[-1], OftenHashed):
        text = f"{_canonical(parts[:-1]).removesuffix(']')},{parts[-1].text}]"
    else:
        text = _canonical(parts)
    # LangGraph's serializer replaces lone surrogates, and a call must keep its hash through that.
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


@overload
def portable(value: Mapping[str, object]) -> JsonObject: ...
@overload
def portable(value: object) -> Json: ...
def portable(value: object) -> Json:
    """Spell out as text what strict JSON or MessagePack cannot carry."""
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**64 else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else dumps(value)
    if isinstance(value, str):
        return _encodable(value)
    if isinstance(value, dict):
        made: JsonObject = {}
        for key, item in value.items():
            name = key if type(key) is str and key.isascii() else _encodable(key)
            is_plain = item is None or (type(item) is str and item.isascii())
            made[name] = item if is_plain else portable(item)
        return made
    if isinstance(value, list | tuple):
        return [portable(item) for item in value]
    return cast(Json, value)


def _encodable(text: str) -> str:
    if isinstance(text, str) and not text.isascii():
        return text.encode(errors="backslashreplace").decode()
    return text

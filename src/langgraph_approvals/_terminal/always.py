"""The three ways to approve a call and those like it, for the rest of the thread."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from .._model.call_values import ALL_ARGUMENTS, CallValues, arguments_of
from .._model.grant import Grant, scope_words, spends
from .._model.json_types import JsonObject
from .._model.request import ApprovalRequest
from .._model.schema import listed, properties
from .._model.shell_words import simple_command
from .._model.text import clipped
from .prompts import Choice

EXACT = Choice("exact", "always this e[x]act call", also=["always this exact call"])
LIKE = Choice("commands", "always [c]ommands like this", also=["always commands like this"])
TOOL = Choice("tool", "always this [t]ool", also=["always this tool"])

_COMMAND = re.compile(r"(.*_)?(commands?|cmd|command_?line|cmdline|script)", re.IGNORECASE)
_INCIDENTAL = re.compile("timeout.*|description|explanation|reason")
_LAUNCHERS = re.compile(
    "builtin|chroot|command|doas|env|eval|exec|find|flock|nice|nohup|setsid|ssh|stdbuf|su|sudo"
    "|timeout|watch|xargs"
)
_TAKES_A_NAME = ("-m", "run", "exec", "compose")


class Always(NamedTuple):
    choice: Choice
    grant: Grant
    covers: str


def offers(request: ApprovalRequest) -> list[Always]:
    """Those that the request takes, and that would cover the call itself."""
    options = listed(request.response_schema, "oneOf")
    if not any("remember" in properties(option) for option in options):
        return []
    values = CallValues(arguments_of(request.args, request.parsed_args), {})
    made = []
    for choice, where in _conditions(values):
        with suppress(ValueError):  # such as NaN
            if spends(grant := Grant(where=where), values) is not None:
                made.append(Always(choice, grant, _covers(choice, grant, request.name)))
    return made


def _conditions(values: CallValues) -> Iterator[tuple[Choice, dict[str, JsonObject]]]:
    args = values.args
    yield EXACT, {ALL_ARGUMENTS: {"equals": args}}
    for name, line in args.items():
        if _COMMAND.fullmatch(name) and isinstance(line, str) and (prefix := _prefix(line)):
            # Another host or folder makes it another command.
            same = (key for key in args if key != name and not _INCIDENTAL.fullmatch(key))
            others: dict[str, JsonObject] = {key: {"equals": args[key]} for key in same}
            yield LIKE, {name: {"command_prefix": prefix}, **others}
            break
    yield TOOL, {}


def _prefix(line: str) -> str | None:
    """The program and what it is to do: `git status`, `python -m pytest`, `npm run test`."""
    if (words := simple_command(line)) is None:
        return None
    texts, count = [word.text for word in words], 2
    while count <= len(texts) and texts[count - 1] in _TAKES_A_NAME:
        count += 1
    # After a flag or a launcher, no telling where the part that matters ends.
    if _LAUNCHERS.fullmatch(posixpath.basename(texts[0])) or texts[:count][-1].startswith("-"):
        count = len(texts)
    return None if any(w.is_pattern for w in words[:count]) else shlex.join(texts[:count])


def _covers(choice: Choice, grant: Grant, tool: str) -> str:
    if choice is EXACT:
        return f"{tool} with exactly these arguments"
    if choice is TOOL:
        return f"every call of {tool}, whatever its arguments"
    return f"{tool} {clipped(scope_words(grant), 2_000)}, with any further words or flags"

"""The error for a decision that makes no sense."""

from collections.abc import Iterable

from pydantic import ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError


def invalid(problems: Iterable[tuple[tuple[str | int, ...], str]]) -> ValidationError:
    """Build the error for a decision that makes no sense, from (location, message) pairs."""
    details: list[InitErrorDetails] = []
    for location, message in problems:
        # The text goes in as context, since Pydantic reads the template as a format string.
        context = {"why": message.encode(errors="backslashreplace").decode()}
        kind = PydanticCustomError("invalid_decision", "{why}", context)
        safe = tuple(
            part if isinstance(part, int) else part.encode(errors="backslashreplace").decode()
            for part in location
        )
        details.append({"type": kind, "loc": safe, "input": None})
    return ValidationError.from_exception_data("Decision", details, hide_input=True)

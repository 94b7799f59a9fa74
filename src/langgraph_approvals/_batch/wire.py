"""A batch's question as it travels in an interrupt, and the list that answers it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from .._model.decisions import invalid
from .._model.edits import PROBLEM_FIELD
from .._model.interrupts import REQUESTS
from .._model.json_types import JsonObject
from .._model.schema import Schema, embedded
from .._model.state import RequestState
from .._model.values import digest

_FOR_PAGES = ("action_requests", "review_configs", "message")


def batch_id(requests: Iterable[RequestState]) -> str:
    """Another id whenever the list, or anything in it, is asked anew."""
    return digest(
        "batch",
        [[each.id, sum(e["type"] == "reopened" for e in each.events)] for each in requests],
    )


def batch_value(values: Sequence[JsonObject]) -> JsonObject:
    """LangChain's `HITLRequest` for some `request_value`s, which it carries for `pending`."""
    actions = [_card(value) for value in values]
    if len(actions) > 1:
        actions[0]["description"] = _all_descriptions(actions)
    configs = [each for v in values for each in cast(list[JsonObject], v["review_configs"])]
    prompts = [f"{number}. {value['message']}" for number, value in enumerate(values, 1)]
    here = "/properties/decisions/prefixItems"
    decisions: Schema = {
        "type": "array",
        "prefixItems": [
            embedded(value["response_schema"], f"{here}/{at}") for at, value in enumerate(values)
        ],
        "minItems": len(values),
        "maxItems": len(values),
    }
    return {
        "action_requests": actions,
        "review_configs": configs,
        "message": "\n\n".join(prompts) if len(values) > 1 else values[0]["message"],
        "response_schema": {
            "title": "Decisions",
            "type": "object",
            "properties": {"decisions": decisions},
            "required": ["decisions"],
            "additionalProperties": False,
        },
        REQUESTS: [{k: v for k, v in each.items() if k not in _FOR_PAGES} for each in values],
    }


def _card(value: JsonObject) -> JsonObject:
    """Agent Chat UI reports success for any answer, and keeps the description behind a button.

    So why a request is back, or needs a closer look, stands first among its arguments.
    """
    [action] = cast(list[JsonObject], value["action_requests"])
    args = cast(JsonObject, action["args"])
    if problem := value["problem"]:
        args = {PROBLEM_FIELD: problem, **args}
    return {"name": action["name"], "args": args, "description": action["description"]}


def _all_descriptions(actions: Sequence[JsonObject]) -> str:
    """Agent Chat UI shows the first call's description on every card of a batch.

    Each is a Markdown quotation, so that no text in it can pass for another call's.
    """
    parts = []
    for number, action in enumerate(actions, 1):
        quotation = "\n".join(f"> {line}" for line in str(action["description"]).splitlines())
        parts.append(f"Call {number} of {len(actions)}, `{action['name']}`:\n\n{quotation}")
    return "\n\n".join(parts)


def entries(answer: object, asked: Sequence[RequestState]) -> list[object]:
    """An answer for each request. Raises ValidationError."""
    given: object = [answer] if len(asked) == 1 else None
    if isinstance(answer, Mapping) and "decisions" in answer:
        given = answer["decisions"] if len(answer) == 1 else None
    elif isinstance(answer, list):  # Agent Inbox
        given = [[each] for each in answer]
    if not isinstance(given, list) or len(given) != len(asked):
        names = ", ".join(request.name for request in asked)
        words = (
            f'Nothing was decided. Send {{"decisions": [...]}} with exactly {len(asked)}, in this '
            f"order: {names}. Or answer each request by its own id"
        )
        raise invalid([(("decisions",), words)])
    return given

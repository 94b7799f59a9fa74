"""What people do to an inbox: decide, settle, retry, and the emergency stop."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import UnknownType, best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from .. import _clock
from .._ledger.protocol import KeyHeld
from .._model import voting
from .._model.decisions import MAX_NAME, Reject, Respond, parse_decision
from .._model.edits import BadEdit
from .._model.errors import ApprovalError, NotAllowed, invalid
from .._model.policy import role_names
from .._model.request import ApprovalRequest
from .._model.state import CallState, Event, RequestState
from .._model.text import clipped, visible
from .._model.values import same
from ._store import reading, stops, stuck
from ._store.writing import Outdated, Store

_Problem = tuple[tuple[str | int, ...], str]
_MAX_PROBLEMS = 50


def decide(
    store: Store, request_id: str, answer: object, by: str | None, roles: Collection[str]
) -> ApprovalRequest:
    decision = parse_decision(answer)
    who, held = _name(decision.by if by is None else by), role_names(roles)

    def events(call: CallState, request: RequestState) -> list[Event]:
        try:
            new = voting.vote(call, request, decision, by=who, roles=held, now=_clock.now())
        except BadEdit as bad:
            where = ("args", bad.argument) if bad.argument is not None else ("name",)
            raise invalid([(("edited_action", *where), str(bad))]) from None
        if new and (problems := misfits(request, new[0]["decision"])):
            raise invalid(problems)
        return new

    return _append(store, request_id, events)


def settle(
    store: Store, request_id: str, happened: bool, by: str, roles: Collection[str], note: str | None
) -> ApprovalRequest:
    if not isinstance(happened, bool):
        raise TypeError("happened must be True or False.")
    if not voting.person(_name(by)):
        raise NotAllowed("Settling an effect needs to know who says so. Pass by=<name>.")
    held = role_names(roles)
    words = "A person confirmed that it took effect."
    answer = Respond(message=note or words) if happened else Reject(message=note)

    def events(call: CallState, request: RequestState) -> list[Event]:
        now, newest = _clock.now(), call.requests[-1]
        if newest.mode == "outcome" and newest.status == "pending":
            return voting.vote(call, newest, answer, by=by, roles=held, now=now)
        new = voting.settle(call, happened=happened, by=by, note=note, now=now)
        if new:
            voting.require_role(call.effect or request, held, now)
        return new

    return _append(store, request_id, events)


def _append(
    store: Store, request_id: str, events: Callable[[CallState, RequestState], list[Event]]
) -> ApprovalRequest:
    while True:
        with store.database.connect() as connection:
            call = reading.call_of(connection, request_id)
        # Outside the transaction, so that checking a large edit holds up no other writer.
        new = events(call.state, call.request(request_id))
        if not new:
            return call.public(request_id)
        try:
            with store.writing() as writer:
                call = writer.append(call, new, wake=new[0]["type"] != "voted")
        except Outdated:
            continue
        except KeyHeld:
            raise ApprovalError(
                f"Another request holds the business key of request {request_id}, so nothing "
                "was changed. Finish that one first."
            ) from None
        return call.public(request_id)


def _name(by: str | None) -> str | None:
    if by is not None and (not isinstance(by, str) or len(by) > MAX_NAME):
        raise invalid([(("by",), f"A reviewer's name is text of at most {MAX_NAME} characters")])
    return by


def misfits(request: RequestState, decision: Mapping[str, Any]) -> list[_Problem]:
    """The first places where a decision does not fit the schemas stored with the request."""
    return [*islice(_all_misfits(request, decision), _MAX_PROBLEMS)]


def _all_misfits(request: RequestState, decision: Mapping[str, Any]) -> Iterator[_Problem]:
    asked = request.asked
    if decision["type"] == "edit" and "args_schema" in asked:
        args, old = decision["edited_action"]["args"], asked["args"]
        # The tool took the model's own values, even those that it had to convert, such as "5".
        kept = {name for name in args if name in old and same(args[name], old[name])}
        for path, message in _violations(asked["args_schema"], args):
            if not path or path[0] not in kept:
                yield ("edited_action", "args", *path), message
    if decision["type"] in ("approve", "edit"):
        if "data_schema" in asked:
            for path, message in _violations(asked["data_schema"], decision.get("data", {})):
                yield ("data", *path), message
        elif "data" in decision:
            yield ("data",), "This request takes no data: leave it out"


def _violations(schema: dict[str, Any], value: Any) -> Iterator[_Problem]:
    # An empty registry, or jsonschema would fetch what a reference names.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    missing: set[tuple[str | int, ...]] = set()
    try:
        for found in validator.iter_errors(value):
            error = best_match([found])
            path = tuple(error.absolute_path)
            if error.validator != "required":
                yield path, visible(clipped(error.message, 300))
                continue
            for name in error.validator_value:
                if name not in error.instance and (*path, name) not in missing:
                    missing.add((*path, name))
                    yield (*path, name), "Field required"
    except (Unresolvable, UnknownType, re.error):
        return  # the tool's own parser has the last word, on resume
    except (ArithmeticError, ValueError, RecursionError):
        yield (), "This value cannot be checked against the schema: use ordinary numbers"


def retry(store: Store, request_id: str, by: str | None) -> ApprovalRequest:
    return stuck.retry(store, request_id, _name(by))


def pause(store: Store, tool: str | None, by: str | None) -> bool:
    return stops.set_stop(store, _tool(tool), _name(by))


def unpause(store: Store, tool: str | None, by: str | None) -> bool:
    return stops.lift_stop(store, _tool(tool), _name(by))


def _tool(tool: str | None) -> str | None:
    if tool is not None and (not isinstance(tool, str) or not 0 < len(tool) <= MAX_NAME):
        raise ValueError("Give the tool's name, or nothing for every tool.")
    return tool

"""A decision that arrives as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..._model.decisions import Decision, Edit, parse_decision
from ..._model.request import ApprovalRequest
from ..._model.values import portable, same
from ...inbox import Inbox, _acting
from ...inbox._reviewers import Reviewer
from .._problems import Problem, problem_for
from .shapes import BulkItem, summary


def decide(inbox: Inbox, reviewer: Reviewer, request_id: str, body: Any) -> ApprovalRequest:
    decision = _with_exact_values(inbox, request_id, parse_decision(body))
    return _acting.decide(inbox._store, reviewer, request_id, decision)


def _with_exact_values(inbox: Inbox, request_id: str, decision: Decision) -> Decision:
    """An argument that went out as text, such as a huge integer, is no change when it returns."""
    if not isinstance(decision, Edit):
        return decision
    old, action = inbox.get(request_id).args, decision.edited_action
    args = {
        name: old[name] if name in old and same(value, portable(old[name])) else value
        for name, value in action.args.items()
    }
    return decision.model_copy(update={"edited_action": action.model_copy(update={"args": args})})


def decide_each(
    inbox: Inbox, reviewer: Reviewer, items: Sequence[BulkItem]
) -> Iterator[dict[str, Any]]:
    outage: Problem | None = None
    for item in items:
        # Once the database is gone, each further try could wait for a timeout of its own.
        problem = outage
        if problem is None:
            try:
                request = summary(decide(inbox, reviewer, item.id, item.decision))
            except Exception as error:
                problem = problem_for(error)
            else:
                yield {"id": item.id, "status": 200, "request": request, "problem": None}
                continue
        outage = problem if problem.status_code == 503 else None
        failed = {"status": problem.status_code, "request": None, "problem": problem.as_json()}
        yield {"id": item.id, **failed}

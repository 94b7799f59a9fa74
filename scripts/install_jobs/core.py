"""A gated tool asks, does nothing when rejected, and runs once when approved."""

import asyncio
import sys
from importlib.resources import files
from pathlib import Path

import langgraph_approvals
from langgraph_approvals import requires_approval
from langgraph_approvals.testing import ScriptedReviewer

assert Path(langgraph_approvals.__file__).resolve().is_relative_to(Path(sys.prefix).resolve())
assert files("langgraph_approvals").joinpath("py.typed").is_file()

paid = []


@requires_approval
def pay(amount: int) -> str:
    """Pay an amount."""
    paid.append(amount)
    return "paid"


reviewer = ScriptedReviewer("reject", "approve", "approve")
reviewer.call(pay, {"amount": 1})
reviewer.call(pay, {"amount": 2})
asyncio.run(reviewer.acall(pay, {"amount": 3}))
assert [request.args["amount"] for request in reviewer.requests] == [1, 2, 3]
assert paid == [2, 3], paid

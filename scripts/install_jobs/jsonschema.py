"""A JSON-schema tool's arguments are checked before anyone is asked."""

from langchain_core.tools import StructuredTool

from langgraph_approvals import requires_approval
from langgraph_approvals.testing import ScriptedReviewer

paid = []


def send(amount):
    paid.append(amount)
    return "paid"


schema = {"type": "object", "properties": {"amount": {"type": "integer", "maximum": 100}}}
pay = requires_approval(
    StructuredTool(name="pay", description="Pay.", args_schema=schema, func=send)
)

reviewer = ScriptedReviewer("approve")
assert reviewer.call(pay, {"amount": 500}).status == "error"
assert reviewer.requests == []
reviewer.call(pay, {"amount": 5})
assert paid == [5], paid

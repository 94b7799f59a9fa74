"""A run is decided on standard input, with an edit and a diff."""

import io
import sys

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint

from langgraph_approvals import Diff, requires_approval, terminal


@requires_approval(preview=lambda amount: Diff("100\n", f"{100 - amount}\n", "balance"))
def pay(amount: int) -> str:
    """Pay an amount."""
    return f"paid {amount}"


@entrypoint(checkpointer=InMemorySaver())
def payments(amount: int) -> str:
    return pay.invoke({"amount": amount})


sys.stdin = io.StringIO("edit\n3\nyes\n")
result = terminal.run(payments, 5, {"configurable": {"thread_id": "1"}})
assert result == "paid 3", result
assert "sqlalchemy" not in sys.modules

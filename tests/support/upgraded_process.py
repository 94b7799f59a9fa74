"""An application that goes on after an upgrade of LangGraph: `python -m ... DATABASE`."""

import json
import sys
from typing import Annotated

from langchain_core.tools import InjectedToolArg

from langgraph_approvals import ApprovalError, requires_approval

from .harness import Backend, Thread, build, call


def open_thread(backend, effects, thread_id):
    @requires_approval
    def refund(order_id: str, role: Annotated[str, InjectedToolArg] = "customer") -> str:
        """Refund an order."""
        effects.append(f"{order_id} as {role}")
        return "refunded"

    return Thread(build("toolnode", [refund], backend.saver), backend, thread_id=thread_id)


def approve_all(thread):
    for _ in range(3):
        if waiting := thread.pending():
            thread.resume({request.id: "approve" for request in waiting})


def main(database):
    backend, effects, errors = Backend("sqlite", url=database), [], []
    paused, new = (open_thread(backend, effects, name) for name in ("paused", "new"))
    for step in (
        lambda: approve_all(paused),
        lambda: (new.ask(call("C", role="admin")), approve_all(new)),
    ):
        try:
            step()
        except ApprovalError as error:
            errors.append(str(error))
    print(json.dumps([effects, errors]))


if __name__ == "__main__":
    main(sys.argv[1])

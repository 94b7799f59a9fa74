"""Example calls that `mypy --strict` checks. Each `type: ignore` marks an error that it must find.

Nothing here is run.
"""

from datetime import timedelta
from functools import partial
from typing import Any, assert_type

from langchain.agents import create_agent
from langchain_core.tools import BaseTool, StructuredTool, Tool, tool
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel

from langgraph_approvals import (
    ApprovalOptions,
    ApprovalRequest,
    Approve,
    Policy,
    Reject,
    arequest_approval,
    current_approval,
    pending,
    request_approval,
    requires_approval,
    run_once,
)
from langgraph_approvals.middleware import ApprovalMiddleware
from langgraph_approvals.testing import ScriptedModel


class Note(BaseModel):
    text: str


class Mailer(BaseTool):
    name: str = "mail"
    description: str = "Send an e-mail."
    host: str = "localhost"

    def _run(self, to: str) -> str:
        return to


def eligible(order_id: str) -> None: ...
async def is_large(amount: int) -> bool:
    return amount > 100


def notify(request: ApprovalRequest) -> None: ...
def plain(order_id: str, amount: int) -> str:
    return order_id


# What comes out


@requires_approval
def bare(order_id: str) -> str:
    return order_id


@requires_approval(
    validate=[eligible, is_large],
    when=is_large,
    description="Refund {amount}",
    details=lambda order_id: {"paid": 80},
    pin=["paid"],
    allowed_decisions=["approve", "edit", "reject"],
    editable={"amount"},
    response_schema=Note,
    expires_after=timedelta(hours=1),
    redact=("order_id",),
    on_request=notify,
    idempotent=True,
    key="refund:{order_id}",
    policy=Policy(roles=["finance"], quorum=2),
)
async def with_every_option(order_id: str, amount: int) -> str:
    return assert_type(current_approval().idempotency_key, str)


@requires_approval(validate=eligible)
@tool
def above_tool(order_id: str) -> str:
    return order_id


class Shop:
    @requires_approval(when=lambda amount: amount > 5)
    def refund(self, amount: int) -> int:
        return amount


assert_type(bare, BaseTool)
assert_type(with_every_option, BaseTool)
assert_type(above_tool, BaseTool)
assert_type(Shop().refund, BaseTool)
assert_type(requires_approval(partial(plain, amount=1)), BaseTool)
assert_type(requires_approval(StructuredTool.from_function(plain)), StructuredTool)
assert_type(requires_approval(Tool("upper", str.upper, "Shout."), idempotent=True), Tool)
assert_type(requires_approval(Mailer(), validate=eligible).host, str)
assert_type(requires_approval(idempotent=True)(Mailer()), Mailer)
assert_type(run_once(Mailer()), Mailer)
assert_type(run_once(plain), BaseTool)

shared: ApprovalOptions = {"expires_after": timedelta(days=1)}
assert_type(requires_approval(plain, **shared), BaseTool)

ToolNode([bare, run_once(Mailer())])
approvals = ApprovalMiddleware({"a": True, "b": shared, "c": {"editable": ["amount"]}})
agent = create_agent(ScriptedModel([]), [bare], middleware=[approvals])
assert_type(pending(agent.invoke({"messages": []})), list[ApprovalRequest])


async def node(state: dict[str, Any]) -> None:
    assert_type(request_approval("payment", {"amount": 5}), Approve | Reject)
    assert_type(await arequest_approval("payment", details={"paid": 80}), Approve | Reject)


# What is flagged


def gives_text(order_id: str) -> str:
    return order_id


bare("A")  # type: ignore[operator]
requires_approval("refund")  # type: ignore[call-overload]
requires_approval(plain, eligible)  # type: ignore[call-overload]
requires_approval(validat=eligible)  # type: ignore[call-overload]
requires_approval(plain, validat=eligible)  # type: ignore[call-overload]
requires_approval(validate=gives_text)  # type: ignore[arg-type]
requires_approval(when=gives_text)  # type: ignore[arg-type]
requires_approval(when=True)  # type: ignore[call-overload]
requires_approval(details=gives_text)  # type: ignore[arg-type]
requires_approval(description=5)  # type: ignore[call-overload]
requires_approval(allowed_decisions=["aprove"])  # type: ignore[list-item]
requires_approval(expires_after=60)  # type: ignore[call-overload]
requires_approval(response_schema=Note(text=""))  # type: ignore[call-overload]
requires_approval(on_request=eligible)  # type: ignore[arg-type]
requires_approval(idempotent="yes")  # type: ignore[call-overload]
requires_approval(policy="finance")  # type: ignore[call-overload]
run_once(plain, validate=eligible)  # type: ignore[call-overload]
request_approval("payment", expires_after=60)  # type: ignore[arg-type]
ApprovalMiddleware(["write_file"])  # type: ignore[arg-type]
ApprovalMiddleware({"write_file": {"validat": eligible}})  # type: ignore[dict-item]

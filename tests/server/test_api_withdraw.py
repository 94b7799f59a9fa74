"""Withdrawing over HTTP."""

from langgraph_approvals import Policy


def path(id):
    return f"/api/v1/requests/{id}/withdraw"


def test_whoever_may_reject_may_withdraw_and_nobody_else(inbox, ask, client, shop, problem):
    id = ask(policy=Policy(roles=["finance"]), requested_by="ana")
    ana, bo, cy = client("ana", "finance"), client("bo"), client("cy", "finance")
    inbox.decide(id, "approve", by="cy", roles=["finance"])
    problem(bo.post(path(id)), 403)
    problem(ana.post(path(id), json={"by": "cy"}), 422)
    assert inbox.get(id).status == "approved"

    body = ana.post(path(id), json={"reason": "Sent twice."}).json()
    last = body["events"][-1]
    assert (body["status"], last["by"], last["data"]["reason"]) == (
        "cancelled",
        "ana",
        "Sent twice.",
    )
    assert ana.post(path(id)).json() == body
    assert problem(cy.post(path(id)), 409, "already_decided")["decided_by"] == "ana"
    inbox.resume_ready()
    assert shop.effects == []


def test_a_request_that_takes_no_rejection_or_has_run_is_not_withdrawn(inbox, ask, ana, problem):
    assert (
        "takes no rejection"
        in problem(ana.post(path(ask(allowed_decisions=["approve"]))), 403)["detail"]
    )
    inbox.decide(id := ask("B"), "approve")
    inbox.resume_ready()
    assert problem(ana.post(path(id)), 409)["request_status"] == "succeeded"
    problem(ana.post(path("0" * 32)), 404)

"""`approvals withdraw`."""

from support.harness import call

from langgraph_approvals import Policy


def test_it_takes_back_an_approval_and_says_when_it_is_too_late(approvals, inbox, ask, shop):
    early, late = ask(shop.tool(policy=Policy(roles=["finance"])), call("A"), call("B"))
    for id in (early, late):
        approvals("approve", id, "--by", "ana", "--role", "finance")
    assert "Withdrew" in approvals("withdraw", early[:8], "--by", "ops", "-m", "Sent twice.").out
    assert "already withdrawn" in approvals("withdraw", early, "--by", "ops").out
    assert approvals("withdraw", early, "--by", "ops", "--json").json["status"] == "cancelled"
    assert "withdrawn: Sent twice." in approvals("show", early).out
    inbox.resume_ready()
    approvals("withdraw", late, "--by", "ops", fails="its effect has started")
    assert shop.effects == ["B"]

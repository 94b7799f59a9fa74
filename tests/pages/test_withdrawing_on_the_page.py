"""Withdrawing from a request's page."""

from langgraph_approvals import Policy


def test_an_approved_request_can_be_withdrawn_by_those_who_may_reject_it(office):
    ask = office.agent(policy=Policy(roles=["finance"]))
    id, ana, bo = ask("A"), office.client("ana", "finance"), office.client("bo")
    here = f"/requests/{id}"
    assert "Withdraw…" not in ana.get(here).text
    ana.send_form(f"{here}/decide", type="approve")
    assert "Withdraw…" in ana.get(here).text
    assert "Withdraw…" not in bo.get(here).text
    assert bo.send_form(f"{here}/withdraw").status_code == 403

    words = ana.words(ana.send_form(f"{here}/withdraw", message="<b>Wrong order</b>"))
    assert "Withdrawn by ana <b>Wrong order</b> The effect did not run." in words
    assert "Withdraw…" not in words
    assert "Withdrawn by ana" in ana.words(ana.get("/history"))
    office.inbox.resume_ready()
    assert office.shop.effects == []


def test_a_withdrawal_that_comes_too_late_says_that_the_effect_ran(office):
    id, ana = office.agent()("A"), office.client("ana")
    office.inbox.decide(id, "approve", by="ana")
    office.inbox.resume_ready()
    response = ana.send_form(f"/requests/{id}/withdraw", message="Wrong order")
    assert response.status_code == 409
    assert "its effect has started" in ana.words(response)
    assert "Wrong order" in ana.words(response)

"""Working together through the API, and what it says of a request's conversation and edit."""

from datetime import timedelta

from support.harness import edit

from langgraph_approvals import Diff, Policy
from langgraph_approvals.server._api.models import RequestDetail

REQUESTS = "/api/v1/requests"


def test_comment_assign_and_escalate_go_by_the_credential(ask, client, problem):
    id = ask(policy=Policy(["support"], escalate_after=timedelta(hours=4), escalate_to=["cfo"]))
    ask("B", policy=Policy(["support"]))
    ana, cat, url = client("ana", "support"), client("cat", "cfo"), f"{REQUESTS}/{id}"
    [comment] = cat.post(f"{url}/comments", json={"text": "<b>hm"}).json()["comments"]
    assert (comment["by"], comment["text"]) == ("cat", "<b>hm")
    assert cat.post(f"{url}/assign", json={"to": "cat"}).json()["assignee"] == "cat"
    assert [r["id"] for r in cat.get(f"{REQUESTS}?assignee=cat").json()["items"]] == [id]
    problem(cat.post(f"{url}/escalate"), 403)
    assert cat.get(f"{REQUESTS}?mine=true").json()["items"] == []
    assert ana.post(f"{url}/escalate").json()["events"][-1]["by"] == "ana"
    assert [r["id"] for r in cat.get(f"{REQUESTS}?mine=true").json()["items"]] == [id]
    assert ana.post(f"{url}/assign", json={"to": None}).json()["assignee"] is None
    for path, body in (
        ("comments", {"text": " "}),
        ("comments", {"text": "x", "by": "ana"}),
        ("assign", {}),
        ("assign", {"to": ""}),
    ):
        problem(cat.post(f"{url}/{path}", json=body), 422)


def test_a_settlement_is_corrected_only_on_purpose(ask, ana, inbox, shop, problem):
    shop.during = lambda _: 1 / 0
    url = f"{REQUESTS}/{ask()}"
    ana.post(f"{url}/decision", json={"type": "approve"})
    inbox.resume_ready()
    ana.post(f"{url}/settle", json={"happened": True})
    problem(ana.post(f"{url}/settle", json={"happened": False}), 409)
    corrected = ana.post(f"{url}/settle", json={"happened": False, "correct": True}).json()
    assert corrected["events"][-1]["data"] == {"happened": False, "corrects": True}


def test_a_request_has_its_conversation_and_preview_and_follows_an_edit(ask, ana, inbox):
    id = ask(
        description="Refund {amount}",
        details=lambda: {"total": 20},
        preview=lambda amount: ["note", Diff("0", str(amount))],
        conversation=2,
    )
    got = ana.get(f"{REQUESTS}/{id}").json()
    RequestDetail.model_validate(got)
    assert got["conversation"] == [{"role": "user", "text": "please"}]
    assert got["details"] == got["final_details"] == {"total": 20}
    assert got["preview"] == ["note", {"before": "0", "after": "10", "name": None}]
    ana.post(f"{REQUESTS}/{id}/decision", json=edit(order_id="A", amount=5))
    inbox.resume_ready()
    [listed] = ana.get(f"{REQUESTS}?status=any&reviewer=ana").json()["items"]
    assert (listed["final_description"], listed["changed"]) == ("Refund 5", ["amount"])
    assert (listed["original_args"]["amount"], listed["final_args"]["amount"]) == (10, 5)
    got = ana.get(f"{REQUESTS}/{id}").json()
    assert (got["final_details"], got["final_preview"]) == (None, None)

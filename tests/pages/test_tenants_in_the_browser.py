"""Two merchants' reviewers, each with the queue open."""

from playwright.sync_api import expect


def test_each_queue_follows_its_own_tenant_and_keeps_its_name(office, visitor, monkeypatch):
    inbox = office.inbox
    monkeypatch.setattr(office, "token", lambda name: inbox.add_reviewer(name, tenants=[name]))
    acme, zeta = (office.agent(attach={"tenant": lambda _, t=t: t}) for t in ("acme", "zeta"))
    own, _, other = acme("A101"), acme("A102"), zeta("A101")
    at_acme, at_zeta = visitor("acme"), visitor("zeta")

    inbox.pause(tenant="acme")
    inbox.decide(own, "reject", by="ana")
    expect(at_acme.locator(".row.gone .state")).to_contain_text("Rejected")
    expect(at_acme.locator("[data-tenant]")).to_have_text(["Tenant acme"] * 2)
    expect(at_acme.get_by_text("No effect of any tool for acme").first).to_be_visible()

    inbox.assign(other, "zoe", by="zoe")
    expect(at_zeta.locator(".row .assignee")).to_have_text("Assigned to zoe")
    expect(at_zeta.locator("[data-tenant]")).to_have_text(["Tenant zeta"])
    assert "acme" not in at_zeta.content()

import re

import pytest
from sso_provider import Provider
from starlette.applications import Starlette
from starlette.routing import Mount

from langgraph_approvals.server import OIDC, create_app


@pytest.fixture(scope="module")
def running_provider():
    provider = Provider()
    yield provider
    provider.close()


@pytest.fixture
def provider(running_provider):
    running_provider.reset()
    running_provider.user("u1", name="Ana Silva", roles=["finance"])
    yield running_provider
    running_provider.go_on.set()


@pytest.fixture
def office(office, provider):
    """`office.serve(**options)` puts a new app in place, as another process would be."""
    mount = Mount(office.prefix, create_app(office.inbox))

    def serve(issuer=provider.url, secret="secret", **options):
        sso = OIDC(issuer, "approvals", secret, **{"timeout": 60, **options})
        mount.app = create_app(office.inbox, sso=sso)

    office.app, office.serve = Starlette(routes=[mount]), serve
    serve()
    return office


@pytest.fixture
def tab(browser):
    context = browser.new_context()
    context.set_default_timeout(60_000)
    # The mock's page takes its style from a CDN.
    context.route(re.compile(r"^https://"), lambda route: route.abort())
    yield context.new_page
    context.close()

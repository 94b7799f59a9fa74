import pytest
from support.harness import HOSTS, Backend, Shop, Thread, build
from support.savers import REDIS_URL, open_backend

IN_MEMORY = ["memory", "memory-async"]
STORES = [
    f"{store}{interface}"
    for store in ("sqlite", "postgres", "inbox-sqlite", "inbox-postgres")
    for interface in ("", "-async")
]
RARE = ["mongodb", "mongodb-async", "pool", "pool-async", "encrypted"]
RARE += ["redis", "redis-async"] if REDIS_URL else []


def pytest_generate_tests(metafunc):
    """Run a test in memory, and on the other back ends in the full checks.

    One marked `every_ledger` always runs on the common stores. One that names its back ends,
    with `harness.only`, runs on just those.
    """
    test = metafunc.definition
    named = any("backend" in mark.args[0] for mark in test.iter_markers("parametrize"))
    if "backend" in metafunc.fixturenames and not named:
        usual = IN_MEMORY + STORES if test.get_closest_marker("every_ledger") else IN_MEMORY
        rest = [name for name in STORES + RARE if name not in usual]
        full = [pytest.param(name, marks=pytest.mark.full) for name in rest]
        metafunc.parametrize("backend", usual + full, indirect=True)


@pytest.fixture(params=HOSTS)
def host(request):
    return request.param


@pytest.fixture(scope="session")
def mongodb(tmp_path_factory):
    from support.mongodb import MongoDB

    server = MongoDB(tmp_path_factory.mktemp("mongodb"))
    if server.binary is None:
        pytest.skip("no mongod on PATH: `python3 scripts/check.py --full` fetches one")
    with server:
        yield server


@pytest.fixture
def mongodb_url(mongodb):
    from pymongo import MongoClient

    url = mongodb.new_url()
    yield url
    with MongoClient(url) as client:
        client.drop_database(client.get_default_database())


@pytest.fixture
def url_of(request, tmp_path):
    """Give the address of an empty store of some kind."""

    def url_of(store):
        if store in ("memory", "sqlite"):
            return f"{tmp_path}/db"
        if store == "redis":
            return REDIS_URL  # not empty, but each test has threads of its own
        return request.getfixturevalue("mongodb_url" if store == "mongodb" else "postgres_url")

    return url_of


@pytest.fixture
def backend(request, url_of):
    """A ledger back end, as `pytest_generate_tests` chose it."""
    parts = request.param.split("-")
    in_inbox = parts[0] == "inbox"
    store = parts[in_inbox]
    url = url_of(store)
    if in_inbox:
        inbox_url = url if store == "postgres" else f"sqlite:///{url}"
        made = Backend("memory", is_async="async" in parts, inbox_url=inbox_url)
    else:
        made = open_backend(store, url, is_async="async" in parts)
    yield made
    made.close()


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def start(host, backend):
    """Make a thread over some tools. Pass `on=thread` for the same thread after a deploy."""

    def start(*tools, on=None, durability=None, config=None, **options):
        graph = build(host, list(tools), backend.saver, **options)
        thread_id = on.config["configurable"]["thread_id"] if on else None
        return Thread(graph, backend, thread_id=thread_id, durability=durability, **(config or {}))

    return start

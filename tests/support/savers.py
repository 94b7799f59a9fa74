"""The rarer checkpointers. Each imports its package only when it is opened."""

import os
import warnings
from functools import partial

from .harness import Backend


def mongodb(url, backend, **options):
    """One class serves both interfaces."""
    from langgraph.checkpoint.mongodb import MongoDBSaver

    return backend.enter(MongoDBSaver.from_conn_string(url, url.rsplit("/", 1)[1], **options))


def pool(url, backend):
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from psycopg_pool import AsyncConnectionPool, ConnectionPool

    options = {"min_size": 1, "max_size": 4, "open": False, "kwargs": {"autocommit": True}}
    if not backend.is_async:
        return _set_up(PostgresSaver(backend.enter(ConnectionPool(url, **options))), backend)

    async def on_the_loop(make, *args, **kwargs):
        return make(*args, **kwargs)

    connections = backend.enter(backend.wait(on_the_loop(AsyncConnectionPool, url, **options)))
    return _set_up(backend.wait(on_the_loop(AsyncPostgresSaver, connections)), backend)


def shallow(url, backend):
    from langgraph.checkpoint.postgres import shallow

    kind = shallow.AsyncShallowPostgresSaver if backend.is_async else shallow.ShallowPostgresSaver
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return _set_up(backend.enter(kind.from_conn_string(url)), backend)


def encrypted(url, backend):
    from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

    saver = pool(url, backend)
    saver.serde = EncryptedSerializer.from_pycryptodome_aes(key=b"a key for a test")
    return saver


def redis(url, backend, shallow=False, **options):
    from langgraph.checkpoint import redis

    name = f"{'Async' * backend.is_async}{'Shallow' * shallow}RedisSaver"
    return _set_up(backend.enter(getattr(redis, name).from_conn_string(url, **options)), backend)


def _set_up(saver, backend):
    backend.wait(saver.setup()) if backend.is_async else saver.setup()
    return saver


OPENERS = {opener.__name__: opener for opener in (mongodb, pool, shallow, encrypted)}

REDIS_URL = os.environ.get("TEST_REDIS_URL")
"""A Redis with the JSON and search modules. Without one, its tests are not collected."""
if REDIS_URL:
    OPENERS["redis"] = redis


def open_backend(store, url, *, is_async=False):
    """A `Backend` on any store, common or rare."""
    kind = partial(OPENERS[store], url) if store in OPENERS else store
    return Backend(kind, is_async=is_async, url=url)

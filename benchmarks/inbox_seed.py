"""Large databases, made in SQL by cloning the rows of real requests under new ids.

The clones keep their original's hashes, so the chain of such a database does not verify.
"""

import tempfile
from contextlib import contextmanager

from inbox_app import App
from sqlalchemy import create_engine, inspect, text

from langgraph_approvals.inbox._store.tables import calls, deciders, events, requests

ORDER = "order-00000000000000000000000000"
FIRST_TENANT = "tenant-0"
_FRESH = ("id", "call_id", "request_id", "thread_id", "thread_key")
_TEXTS = ("skeleton", "content", "search")
_TIMES = ("at", "created_at", "updated_at", "urgency")


@contextmanager
def opened(postgres=None):
    """An app on an empty database: a new one on this server, or else SQLite."""
    with tempfile.TemporaryDirectory() as folder:
        url = postgres.create_database() if postgres else f"sqlite:///{folder}/inbox.db"
        with App(folder, url) as app:
            yield app
        if postgres:
            postgres.drop_database(url)


def seed(app, *, ended=0, waiting=0, tenants=1):
    """Store rejected requests, and after them waiting ones.

    Where the app's graph asks as `FIRST_TENANT`, they go to this many tenants in turn.
    """
    if ended:
        original = app.ask("ended")
        app.inbox.decide(original, "reject", by="ana")
        app.inbox.resume_ready()
        _clone_request(app, original, ended - 1, tenants)
    if waiting:
        _clone_request(app, app.ask(ORDER), waiting - 1, tenants)


@contextmanager
def indexes_built_afterwards(app):
    """Around `seed`: building an index at once is much quicker than adding to it row by row."""
    database = app.inbox._store.database
    indexes = [index for table in (calls, requests, deciders) for index in table.indexes]
    with database.transaction() as connection:
        for index in indexes:
            index.drop(connection)
    yield
    with database.transaction() as connection:
        for index in indexes:
            index.create(connection)


def clone_threads(app, count):
    """Give the checkpointer this many paused threads. Call it after `seed(waiting=)`."""
    with saver_engine(app) as engine, engine.begin() as connection:
        for name in inspect(connection).get_table_names():
            columns = [column["name"] for column in inspect(connection).get_columns(name)]
            if "thread_id" in columns and not name.startswith("approvals_"):
                values = {column: f'"{column}"' for column in columns}
                values["thread_id"] = "'order-' || n"
                _copy(connection, name, values, f"thread_id = '{ORDER}'", count - 1)
        if engine.name == "postgresql":
            connection.execute(text("ANALYZE"))


@contextmanager
def saver_engine(app):
    url = app.url.replace("postgresql:", "postgresql+psycopg:").replace("inbox.db", "saver.db")
    engine = create_engine(url)
    try:
        yield engine
    finally:
        engine.dispose()


def _clone_request(app, request_id, count, tenants=1):
    app.inbox._store.sealer.now()
    database = app.inbox._store.database
    with database.transaction() as connection:
        own = requests.select().where(requests.c.id == request_id)
        call = connection.execute(own).one().call_id
        step = len(connection.execute(events.select().where(events.c.call_id == call)).all())
        # The clones of an ended request and those of a waiting one must not share ids.
        number = "lpad(to_hex(n), 30, '0')" if database.is_postgres else "printf('%030x', n)"
        prefix = f"'{'ee' if step > 1 else 'aa'}'"
        fresh = f"({prefix} || {number})"
        tenant = f"('tenant-' || (n % {tenants}))"
        sources = {calls: "id", events: "call_id", requests: "call_id", deciders: "request_id"}
        for table, key in sources.items():
            values = {}
            for name in table.c.keys():  # noqa: SIM118 (iterating gives columns, not names)
                if name in _FRESH:
                    values[name] = fresh
                elif name in _TEXTS:
                    values[name] = f"replace({name}, '{request_id}', {fresh})"
                    if tenants > 1:
                        values[name] = f"replace({values[name]}, '{FIRST_TENANT}', {tenant})"
                elif name == "tenant" and tenants > 1:
                    values[name] = tenant
                elif name == "seq":
                    values[name] = f"seq + n * {step}"
                else:
                    values[name] = f'"{name}"' + " + n" * (name in _TIMES)
            where = f"{key} = '{request_id if table is deciders else call}'"
            _copy(connection, table.name, values, where, count)
        for end in ("head", "seal"):
            connection.execute(text(f"UPDATE approvals_{end} SET seq = seq + {count * step}"))
    if database.is_postgres:  # as autovacuum would, but not in the middle of a measurement
        with database.connect() as connection:
            connection.execute(text("VACUUM ANALYZE"))


def _copy(connection, table, values, where, count):
    names = ", ".join(f'"{name}"' for name in values)
    connection.execute(
        text(
            f"INSERT INTO {table} ({names}) WITH RECURSIVE "
            f"numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}), "
            f"original AS MATERIALIZED (SELECT * FROM {table} WHERE {where}) "
            f"SELECT {', '.join(values.values())} FROM numbers CROSS JOIN original"
        )
    )

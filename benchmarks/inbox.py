"""What the inbox costs. Run `python benchmarks/inbox.py`; it prints Markdown tables.

Every figure is a ratio from this one run, and timed variants take turns. The memory figures need
Linux. `--scale 0.05` gives a quick look.
"""

import argparse
import itertools
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from gate import Postgres, medians, table, verdict
from inbox_app import App, end, thread, until
from inbox_seed import clone_threads, opened, saver_engine, seed
from langgraph.types import Command
from sqlalchemy import text
from support.slow_link import SlowLink

from langgraph_approvals import pending
from langgraph_approvals.inbox import Inbox

orders = (f"order-{number}" for number in itertools.count())
# A child's ru_maxrss starts at its parent's, so the command reports its own peak.
COMMAND_WITH_PEAK = (
    "import atexit, pathlib; from langgraph_approvals._cli import main; "
    "atexit.register(lambda: print(pathlib.Path('/proc/self/status').read_text())); main()"
)


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def at_least(value, target, form=".2f"):
    return f"{value:{form}} ({'reaches' if value >= target else 'MISSES'} {target:{form}})"


def ms(seconds):
    return f"{seconds * 1000:,.1f} ms"


def first_page(app, **only):
    def read():
        assert len(app.inbox.pending(**only)) == 100

    return lambda: timed(read)


def growth(databases, scale):
    many, rows = max(int(1_000_000 * scale), 1000), []
    for name, postgres in databases.items():
        with opened(postgres) as small, opened(postgres) as large:
            seed(small, ended=900, waiting=100)
            seed(large, ended=many - many // 10, waiting=many // 10)
            for only in ({}, {"tool": "refund"}, {"role": "finance"}):
                few, lots = medians(100, first_page(small, **only), first_page(large, **only))
                rows.append([name, "".join(only) or "none", ms(few), ms(lots)])
                rows[-1].append(verdict(lots / few, 2))
    table(["database", "filter", "1,000 stored", f"{many:,} stored", "ratio"], *rows)


def scan(databases, scale):
    count, rows = max(int(10_000 * scale), 100), []
    for name, postgres in databases.items():
        with opened(postgres) as app, saver_engine(app) as engine:
            seed(app, waiting=count)
            clone_threads(app, count)
            with engine.connect() as connection:
                threads = connection.scalars(text("SELECT DISTINCT thread_id FROM checkpoints"))
                threads = threads.all()
            assert len(threads) == count
            whole, pages = 0.0, []
            for start in range(0, count, 100):
                began = time.perf_counter()
                for each in threads[start : start + 100]:
                    assert app.alone.get_state(thread(each)).interrupts
                whole += time.perf_counter() - began
                pages.append(first_page(app)())
            page = statistics.median(pages)
            rows.append([name, ms(whole), ms(page), at_least(whole / page, 500, ",.0f")])
    table(["database", f"scan of {count:,} threads", "first page", "times faster"], *rows)


def resume(graph, order, request_id):
    state = graph.invoke(Command(resume={request_id: "approve"}), thread(order))
    assert not pending(state)


def latency(databases, scale):
    rows = []
    for name, postgres in databases.items():
        with opened(postgres) as app:
            rows.append([name, *_latency(app, max(int(100 * scale), 10))])
    heads = ["direct resume to effect", "`decide()` to effect", "ratio"]
    table(["database", *heads, "whole direct resume", "ratio to that"], *rows)


def _latency(app, rounds):
    worker, wholes = app.spawn_worker(), []
    until(lambda: app.is_ready(worker))

    def to_effect(graph, act):
        order = next(orders)
        request_id = app.ask(order, graph)
        time.sleep(0.05)  # the worker is idle again
        began = time.time()
        act(order, request_id)
        effect = app.log.read("effect")[-1]
        assert effect["order"] == order
        return effect["at"] - began

    def directly(order, request_id):
        wholes.append(timed(lambda: resume(app.alone, order, request_id)))

    def by_worker(order, request_id):
        app.inbox.decide(request_id, "approve", by="ana")
        until(lambda: any(line["order"] == order for line in app.log.read("resumed")[-1:]))

    direct, ours = medians(
        rounds, lambda: to_effect(app.alone, directly), lambda: to_effect(app.graph, by_worker)
    )
    whole = statistics.median(wholes)
    return [ms(direct), ms(ours), verdict(ours / direct, 5), ms(whole), verdict(ours / whole, 5)]


def throughput(databases, scale):
    rows = []
    for name, postgres in databases.items():
        with opened(postgres) as app:
            rows += [[name, *row] for row in _throughput(app, max(int(60 * scale), 16))]
    heads = ["concurrency", "worker, resumes/s", "to a loop without an inbox"]
    table(["database", *heads, "to a loop on the attached graph"], *rows)


def _throughput(app, batch):
    def loop(graph):
        asked = {order: app.ask(order, graph) for order in itertools.islice(orders, batch)}
        return timed(lambda: [resume(graph, *each) for each in asked.items()])

    def worker(concurrency):
        for order in itertools.islice(orders, batch):
            app.inbox.decide(app.ask(order), "approve", by="ana")
        before = len(app.log.read("effect"))
        seconds = timed(lambda: app.inbox.resume_ready(concurrency=concurrency))
        assert len(app.log.read("effect")) == before + batch
        return seconds

    alone, attached, *ours = medians(
        5, lambda: loop(app.alone), lambda: loop(app.graph), lambda: worker(1), lambda: worker(8)
    )
    return [
        [label, f"{batch / took:.0f}", at_least(alone / took, 0.6), at_least(attached / took, 0.6)]
        for label, took in zip(("1", "8"), ours, strict=True)
    ]


@contextmanager
def far_away(postgres):
    """An app whose inbox, and not its checkpointer, is reached over a link that can be slowed."""
    url = postgres.create_database()
    with (
        tempfile.TemporaryDirectory() as folder,
        App(folder, url) as app,
        SlowLink(url) as link,
        Inbox(link.url) as inbox,
    ):
        yield app, inbox, link
    postgres.drop_database(url)


def writers(databases, scale):
    each = max(int(16 * scale), 4)
    with far_away(databases["PostgreSQL"]) as (app, inbox, link):
        link.delay = 0.02

        def per_decision(count):
            ids = [app.ask(order) for order in itertools.islice(orders, count * each)]
            with ThreadPoolExecutor(count) as pool:
                approve = partial(inbox.decide, decision="approve", by="ana")
                return timed(lambda: list(pool.map(approve, ids))) / len(ids)

        one, many = medians(3, lambda: per_decision(1), lambda: per_decision(16))
        assert inbox.verify_audit().ok
    heads = ["added to a round trip", "1 writer, decisions/s", "16 writers", "ratio"]
    table(heads, ["20 ms", f"{1 / one:.1f}", f"{1 / many:.1f}", at_least(one / many, 8, ".1f")])


def round_trips(databases, scale):
    with far_away(databases["PostgreSQL"]) as (app, inbox, link):
        graph = inbox.attach(app.alone, name="refunds")
        count, ids, rows = max(int(40 * scale), 10), [], []
        steps = {
            "ask": lambda: ids.extend(app.ask(next(orders), graph) for _ in range(count)),
            "decide": lambda: [inbox.decide(id, "approve", by="ana") for id in ids],
            "a worker's resume": inbox.resume_ready,
        }
        for name, step in steps.items():
            before = link.trips
            step()
            rows.append([name, (link.trips - before) / count])
        assert len(app.log.read("effect")) == count
    rows.append(["the whole approval", sum(trips for _, trips in rows)])
    table(["step", "round trips to the inbox"], *([name, f"{n:.1f}"] for name, n in rows))


def recent_figures(app):
    since = datetime.now(UTC)
    for order in itertools.islice(orders, 20):
        app.ask(order)

    def read():
        assert app.inbox.stats(since=since).total.requests == 20

    return lambda: timed(read)


def figures(databases, scale):
    many, rows = max(int(1_000_000 * scale), 1000), []
    for name, postgres in databases.items():
        with opened(postgres) as small, opened(postgres) as large:
            seed(small, ended=1000)
            seed(large, ended=many)
            time.sleep(many / 1e6)  # each clone is a microsecond younger than the one before
            few, lots = medians(30, recent_figures(small), recent_figures(large))
            rows.append([name, ms(few), ms(lots), verdict(lots / few, 2)])
    table(["`stats(since=)` of 20 requests", "1,000 stored", f"{many:,} stored", "ratio"], *rows)


def peak(status):
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) / 1024


def memory_row(name, what, small, large):
    return [name, what, f"{small:.1f} MB", f"{large:.1f} MB", f"{large / small:.2f}"]


def worker_peak(postgres, count):
    with opened(postgres) as app:
        for order in itertools.islice(orders, count):
            app.inbox.decide(app.ask(order), "approve", by="ana")
        worker = app.spawn_worker()
        until(lambda: len(app.log.read("resumed")) >= count, step=0.2)
        status = Path(f"/proc/{worker.pid}/status").read_text()
        end(worker)
        return peak(status)


def export_peak(postgres, count):
    with opened(postgres) as app:
        seed(app, ended=count)
        file = app.folder / "events.jsonl"
        command = ["--db", app.url, "audit", "export", "--output", file]
        status = subprocess.check_output([sys.executable, "-c", COMMAND_WITH_PEAK, *command])
        with file.open() as lines:
            assert sum(1 for _ in lines) == 2 * count
        return peak(status.decode())


def memory(databases, scale):
    backlog, stored, rows = max(int(150 * scale), 10), max(int(10_000 * scale), 100), []
    for name, postgres in databases.items():
        peaks = [worker_peak(postgres, backlog * times) for times in (1, 10)]
        rows.append(memory_row(name, f"worker, {backlog:,} decisions", *peaks))
        peaks = [export_peak(postgres, stored * times) for times in (1, 10)]
        rows.append(memory_row(name, f"`audit export`, {2 * stored:,} events", *peaks))
    table(["database", "load", "peak memory", "at ten times the load", "ratio"], *rows)


def main():
    every = (growth, scan, figures, latency, throughput, writers, round_trips, memory)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--scale", type=float, default=1.0)
    args = parser.parse_args()
    with Postgres(durable=True) as postgres:
        for name in args.only or parts:
            parts[name]({"SQLite": None, "PostgreSQL": postgres}, args.scale)


if __name__ == "__main__":
    main()

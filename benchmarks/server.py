"""The server under load. Run `python benchmarks/server.py`; it prints Markdown tables.

It talks HTTP to `approvals serve`, in a process of its own on loopback. The exit status is 1 if
a decision is lost or a response is a 5xx.
"""

import argparse
import json
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import httpx
from gate import Postgres, medians, table, verdict
from inbox_app import end, until
from inbox_seed import opened, seed

CLIENTS = 50


def serve(app):
    command = ["-m", "langgraph_approvals._cli", "--db", app.url, "serve", "--port=0", "--json"]
    errors = app.enter_context((app.folder / "server.txt").open("w"))
    process = subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, stderr=errors)
    app.enter_context(process)
    app.callback(end, process)
    printed = b""
    for line in process.stdout:
        printed += line
        if line.rstrip().endswith(b"}"):
            return json.loads(printed)["url"]
    raise RuntimeError((app.folder / "server.txt").read_text())


def client(app, url, **options):
    return app.enter_context(httpx.Client(base_url=url, timeout=120, trust_env=False, **options))


def queue_page(app, waiting):
    seed(app, waiting=waiting)
    browser = client(app, serve(app))
    token = app.inbox.add_reviewer("ana", roles=["finance"])
    assert browser.post("/sign-in", data={"token": token}).status_code == 303

    def load():
        began = time.perf_counter()
        page = browser.get("/")
        seconds = time.perf_counter() - began
        assert page.status_code == 200
        assert page.text.count("/requests/") >= 20
        return seconds

    return load


def queue(postgres, scale):
    many, rows = max(int(100_000 * scale), 100), []
    for name, server in {"SQLite": None, "PostgreSQL": postgres}.items():
        with opened(server) as small, opened(server) as large:
            few, lots = medians(100, queue_page(small, 100), queue_page(large, many))
        rows.append([name, f"{few * 1000:.1f} ms", f"{lots * 1000:.1f} ms", verdict(lots / few, 2)])
    table(["database", "100 waiting", f"{many:,} waiting", "ratio"], *rows)


def deciding(postgres, scale):
    """Clients work in pairs through the same requests: one approves and the other rejects."""
    with opened(postgres) as app:
        count = max(int(40 * scale), 2) * CLIENTS // 2
        orders = {app.ask(f"order-{number}"): f"order-{number}" for number in range(count)}
        url, worker, start = serve(app), app.spawn_worker(), threading.Barrier(CLIENTS)
        until(lambda: app.is_ready(worker))
        tokens = [app.inbox.add_reviewer(f"reviewer-{n}") for n in range(CLIENTS)]
        clients = [client(app, url, headers={"Authorization": f"Bearer {t}"}) for t in tokens]

        def work(seat):
            kind, answers = ("approve", "reject")[seat % 2], []
            start.wait()
            for each in list(orders)[seat // 2 :: CLIENTS // 2]:
                got = clients[seat].post(f"/api/v1/requests/{each}/decision", json={"type": kind})
                answers.append((each, kind, f"reviewer-{seat}", got))
            return answers

        with ThreadPoolExecutor(CLIENTS) as pool:
            answers = [answer for some in pool.map(work, range(CLIENTS)) for answer in some]
        codes, winners = Counter(got.status_code for *_, got in answers), defaultdict(list)
        for each, kind, by, got in answers:
            if got.status_code == 200:
                winners[each].append((kind, by))
        until(lambda: len({line["order"] for line in app.log.read("resumed")}) >= len(winners))
        effects, lost = Counter(line["order"] for line in app.log.read("effect")), 0
        for each, order in orders.items():
            decided = [event for event in app.inbox.events(each) if event.type == "decided"]
            stored = [(event.data["decision"]["type"], event.by) for event in decided]
            kept = len(stored) == 1 and stored == winners[each]
            lost += not (kept and effects[order] == (stored[0][0] == "approve"))
        findings = len(app.inbox.verify_audit().findings)
    failed = sum(number for code, number in codes.items() if code >= 500)
    waits = statistics.quantiles([got.elapsed.total_seconds() for *_, got in answers], n=20)
    figures = {
        "clients": CLIENTS,
        "requests": count,
        "responses": ", ".join(f"{number:,} of {code}" for code, number in sorted(codes.items())),
        "5xx": failed,
        "lost": lost,
        "audit findings": findings,
        "median, 95th percentile": f"{waits[9] * 1000:,.0f} ms, {waits[18] * 1000:,.0f} ms",
    }
    table(list(figures), [str(value) for value in figures.values()])
    return bool(failed or lost or findings)


def main():
    parts = {part.__name__: part for part in (queue, deciding)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--scale", type=float, default=1.0)
    args = parser.parse_args()
    with Postgres(durable=True) as postgres:
        failed = [parts[name](postgres, args.scale) for name in args.only or parts]
    return int(any(failed))


if __name__ == "__main__":
    sys.exit(main())

"""A private PostgreSQL server on loopback, run from the installed binaries."""

import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

# Debian, Red Hat, Homebrew and Postgres.app keep the server's binaries off PATH.
USUAL_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)
TIMEOUT = 120


class PostgresMissing(RuntimeError):
    """This machine has no PostgreSQL server binaries."""


def find_binaries():
    """Return the folder that holds `initdb` and `postgres`."""
    if chosen := os.environ.get("TEST_POSTGRES_BIN"):
        folders = [Path(chosen)]
    else:
        folders = [folder for place in USUAL_PLACES for folder in Path("/").glob(place)]
        folders.sort(key=lambda path: [int(n) for n in re.findall(r"\d+", str(path))], reverse=True)
        if initdb := shutil.which("initdb"):
            folders.insert(0, Path(initdb).resolve().parent)
    for folder in folders:
        if (folder / "initdb").exists() and (folder / "postgres").exists():
            return folder
    raise PostgresMissing(
        "no PostgreSQL server binaries found: install PostgreSQL, "
        "or set TEST_POSTGRES_BIN to the folder that holds initdb"
    )


def free_port():
    """Return a loopback port that was free a moment ago."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _account():
    """Return the `subprocess` arguments for an account that PostgreSQL accepts: never root."""
    if os.geteuid() != 0:
        return {}
    import pwd

    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


class Postgres:
    """A throwaway server: `with Postgres() as server: url = server.create_database()`.

    Args:
        durable: Flush commits to disk as a production server does. For benchmarks: tests do not
            need it, since commits survive a crash of the server either way.
    """

    def __init__(self, *, durable=False):
        self.binaries = find_binaries()
        self.port = None
        self._durable = durable
        self._folder = None
        self._process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exc_info):
        self.close()

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """Make an empty database and return its URL."""
        name = f"test_{secrets.token_hex(8)}"
        self._execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        """Drop a database, ending the connections that are still open to it."""
        self._execute(f"DROP DATABASE IF EXISTS {url.rsplit('/', 1)[1]} WITH (FORCE)")

    def start(self):
        """Start the server if it is not running. After `stop`, data and port are as they were."""
        if self._process is not None and self._process.poll() is None:
            return
        if self._folder is None:
            self._initialise()
        # Another process may take a free port before the server binds it.
        for port in [self.port] if self.port else (free_port() for _ in range(5)):
            if self._launch(port):
                self.port = port
                return
        raise RuntimeError(f"PostgreSQL did not start:\n{self.log()}")

    def stop(self, *, crash=False):
        """Stop the server and keep its data. `crash=True` skips the clean shutdown."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait(TIMEOUT)
            self._process = None

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def close(self):
        """Stop the server and delete its data."""
        self.stop(crash=True)
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder = self.port = None

    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def _execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def _initialise(self):
        # Not under pytest's tmp_path, which only its owner may enter.
        self._folder = Path(tempfile.mkdtemp(prefix="approvals-postgres-"))
        if account := _account():
            os.chown(self._folder, account["user"], account["group"])
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        done = subprocess.run(
            [self.binaries / "initdb", "--pgdata=data", "--no-sync", *options],
            cwd=self._folder,
            capture_output=True,
            text=True,
            **account,
        )
        if done.returncode:
            raise RuntimeError(f"initdb failed:\n{done.stdout}{done.stderr}")

    def _launch(self, port):
        settings = {
            "port": port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "max_connections": 200,
            "fsync": "on" if self._durable else "off",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        pid_file = self._folder / "data" / "postmaster.pid"
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [self.binaries / "postgres", "-D", "data", *options],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **_account(),
            )
        # The pid file, unlike the port, cannot belong to some other server.
        deadline = time.monotonic() + TIMEOUT
        while self._process.poll() is None:
            if time.monotonic() > deadline:
                raise RuntimeError(f"PostgreSQL was not ready in {TIMEOUT} s:\n{self.log()}")
            try:
                words = pid_file.read_text().split()
            except FileNotFoundError:
                words = []
            if words[:1] == [str(self._process.pid)] and words[-1] == "ready":
                return True
            time.sleep(0.02)
        return False

"""A private MongoDB server on loopback, run from the `mongod` on PATH."""

import secrets
import shutil
import subprocess
import time

from .postgres import TIMEOUT, free_port


class MongoDB:
    """A throwaway server: `with MongoDB(folder) as server: url = server.new_url()`."""

    def __init__(self, folder):
        self.binary = shutil.which("mongod")
        self.port = None
        self._folder = folder
        self._log = folder / "log"
        self._process = None

    def __enter__(self):
        try:
            # Another process may take a free port before the server binds it.
            if not any(self._launch(free_port()) for _ in range(5)):
                raise RuntimeError(f"MongoDB did not start:\n{self._log.read_text()}")
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exc_info):
        self.close()

    def new_url(self):
        """The URL of a database that nobody has used."""
        return f"mongodb://127.0.0.1:{self.port}/test_{secrets.token_hex(8)}"

    def close(self):
        """Stop the server and delete its data."""
        if self._process is not None:
            self._process.kill()
            self._process.wait(TIMEOUT)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _launch(self, port):
        options = [
            f"--dbpath={self._folder}",
            f"--port={port}",
            "--bind_ip=127.0.0.1",
            "--nounixsocket",
            "--wiredTigerCacheSizeGB=0.25",
            "--setParameter=ttlMonitorSleepSecs=1",
        ]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [self.binary, *options], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        # The log, unlike the port, cannot belong to some other server.
        deadline = time.monotonic() + TIMEOUT
        while self._process.poll() is None:
            if b"Waiting for connections" in self._log.read_bytes():
                self.port = port
                return True
            if time.monotonic() > deadline:
                raise RuntimeError(f"MongoDB was not ready in time:\n{self._log.read_text()}")
            time.sleep(0.05)
        return False

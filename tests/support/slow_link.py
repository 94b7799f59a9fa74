"""A way to a PostgreSQL server on loopback that counts round trips, and can make them longer."""

import socket
import threading
import time
from contextlib import suppress

from sqlalchemy import make_url


class SlowLink:
    """`with SlowLink(url) as link: Inbox(link.url)`.

    Attributes:
        delay: Seconds that are added to each round trip.
        trips: How often a client has spoken after the server.
    """

    def __init__(self, url):
        self.delay, self.trips = 0.0, 0
        self._server = make_url(url)
        self._door = socket.create_server(("127.0.0.1", 0))
        self.url = self._server.set(port=self._door.getsockname()[1]).render_as_string()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        with suppress(OSError):
            self._door.shutdown(socket.SHUT_RDWR)
        self._door.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._door.accept()[0]
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        answered = threading.Event()
        answered.set()

        def on_request():
            if answered.is_set():
                answered.clear()
                self.trips += 1
                time.sleep(self.delay)

        with client, socket.create_connection(("127.0.0.1", self._server.port)) as server:
            back = threading.Thread(target=_copy, args=(server, client, answered.set), daemon=True)
            back.start()
            _copy(client, server, on_request)
            back.join()


def _copy(source, target, before):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            before()
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)

"""A program on a pseudo-terminal, and a person at its keyboard."""

import fcntl
import os
import re
import select
import signal
import struct
import termios
from contextlib import suppress

from . import forked

_PATIENCE = 120
_PIECE = re.compile(r"\x1b\[([?\d;]*)([A-Za-z])|([\r\n\x08])|([^\x1b\r\n\x07\x08]+)")


def _drawn(printed):
    """What a terminal with endless rows shows, since a line editor draws its line many times."""
    lines = [""]
    row = column = 0
    for count, command, control, text in _PIECE.findall(printed):
        steps = int(count) if count.isdigit() else 1
        if control == "\n" or command == "B":
            row += steps
        elif command == "A":
            row -= steps
        elif control == "\r":
            column = 0
        elif control == "\b" or command == "D":
            column = max(column - steps, 0)
        elif command == "C":
            column += steps
        lines += [""] * (row + 1 - len(lines))
        line = lines[row].ljust(column)
        rest = "" if command in ("J", "K") else line[column + len(text) :]
        lines[row] = line[:column] + text + rest
        column += len(text)
        if command == "J":
            del lines[row + 1 :]
    return "\n".join(lines)


class Screen:
    def __init__(self, command, *, log=None, **env):
        """With `log`, an open file, both of the program's outputs go there."""
        self._ours, theirs = os.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
        env = {**os.environ, "TERM": "xterm", "COLUMNS": "160", "VISUAL": "", **env}
        # A shell starts a background job with SIGINT ignored, which a child would inherit.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            self.process = forked.Popen(
                command, stdin=theirs, stdout=log or theirs, stderr=log or theirs, env=env
            )
        finally:
            signal.signal(signal.SIGINT, before)
        self._device = os.ttyname(theirs)
        os.close(theirs)
        self.raw = b""
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        if self._ours is not None:
            os.close(self._ours)

    @property
    def text(self):
        """All that is on the screen or has scrolled off it, without its colours."""
        return _drawn(self.raw.decode(errors="replace"))

    def expect(self, words, *, anywhere=False):
        """Wait for words that come after those that were last waited for."""
        while (at := self.text.find(words, 0 if anywhere else self._seen)) < 0:
            assert self._read(), f"{words!r} never came:\n{self.text}"
        self._seen = at + len(words)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)

    def freeze(self):
        """As Ctrl-S does: the program's next write to the screen waits."""
        theirs = os.open(self._device, os.O_RDWR | os.O_NOCTTY)
        termios.tcflow(theirs, termios.TCOOFF)
        os.close(theirs)

    def close_window(self):
        os.close(self._ours)
        self._ours = None

    def converse(self, *exchanges):
        for prompt, keys in exchanges:
            self.expect(prompt)
            self.type(keys)

    def finish(self, status=0):
        while self._read():
            pass
        assert self.process.wait(_PATIENCE) == status, self.text
        return self.text

    def _read(self):
        assert select.select([self._ours], [], [], _PATIENCE)[0], self.text
        more = b""
        with suppress(OSError):  # How Linux says that the other side has closed.
            more = os.read(self._ours, 65_536)
        self.raw += more
        return more

"""A person's answer at the terminal, with prompt_toolkit's line editing."""

import asyncio
import io
import re
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event, Lock
from typing import Any, TypeVar

from prompt_toolkit import PromptSession
from prompt_toolkit.application import create_app_session
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import Output, create_output
from prompt_toolkit.output.vt100 import Vt100_Output

from .keys import PASTING, TYPING, DeliberateKeys

T = TypeVar("T")

_POLL = 0.1
_UNDECODED = re.compile("[\ud800-\udfff]")

_BINDINGS = KeyBindings()


@_BINDINGS.add("tab")
def _insert_tab(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\t")


class Keyboard:
    """Standard input, where that is a terminal.

    Args:
        stop: Set by another thread to call off the question.
    """

    def __init__(self, stop: Event | None) -> None:
        self._stop = stop or Event()
        self._reading = Lock()

    def ring(self) -> None:
        with suppress(OSError):  # it has hung up, which the next read finds too
            _screen().bell()

    def read_line(self, question: str, *, erase: bool) -> str:
        """Raises EOFError when the input ends, or once `stop` is set.

        Args:
            erase: Whether the question and its answer leave the screen afterwards.
        """
        with self._reading:
            line = _run(lambda: _edited_line(question, erase), self._stop)
        # A line that was copied whole brings its line break along.
        return _UNDECODED.sub("\ufffd", line.strip("\n"))

    def wait_until_restored(self) -> None:
        """Wait for a question that was called off to give the terminal its usual modes back."""
        with self._reading:
            pass

    def discard_typed(self) -> None:
        with suppress(EOFError):
            _run(_discard_typed, Event())


async def _edited_line(question: str, erase: bool) -> str:
    keys = DeliberateKeys()
    with create_app_session(keys, _screen()), keys.raw_mode():
        # A session for each question, so that the up arrow recalls no earlier answer.
        session: PromptSession[str] = PromptSession(
            question, key_bindings=_BINDINGS, enable_suspend=True, erase_when_done=erase
        )
        await keys.discard(until_quiet_for=TYPING)
        return await session.prompt_async(set_exception_handler=False)


async def _discard_typed() -> None:
    keys = DeliberateKeys()
    with keys.raw_mode(), suppress(KeyboardInterrupt):  # the dialog is over already
        await keys.discard(until_quiet_for=PASTING)


def _screen() -> Output:
    """The terminal, also where standard output goes elsewhere: typing has to be seen."""
    screen: Output
    if sys.stdout.isatty():
        screen = create_output(sys.stdout)
    elif sys.platform == "win32":  # `create_output` takes only standard output there
        screen = Vt100_Output.from_pty(sys.stderr)
    elif sys.stderr.isatty():
        screen = create_output(sys.stderr)
    else:
        # No buffer, or what a closed window did not take would fail again at exit.
        device = io.FileIO(sys.stdin.fileno(), "w", closefd=False)
        screen = create_output(io.TextIOWrapper(device, sys.stdin.encoding))
    if isinstance(screen, Vt100_Output):
        # Only menus need the cursor's position, and a late report of it would reach the shell.
        screen.enable_cpr = False
    return screen


def _run(start: Callable[[], Awaitable[T]], stop: Event) -> T:
    """On a thread of its own, so that the caller's event loop and signal handlers stay theirs."""
    if not sys.stdin.isatty():  # its window was closed
        raise EOFError
    over = Event()

    async def cancel_when_told(task: "asyncio.Task[object]") -> None:
        while not (stop.is_set() or over.is_set()):
            await asyncio.sleep(_POLL)
        task.cancel()

    def callback_failed(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        # prompt_toolkit redraws in a callback, whose error does not reach the task.
        if isinstance(context.get("exception"), OSError):
            over.set()
        else:
            loop.default_exception_handler(context)

    async def run() -> T:
        task = asyncio.current_task()
        assert task
        task.get_loop().set_exception_handler(callback_failed)
        watch = asyncio.create_task(cancel_when_told(task))
        try:
            return await start()
        except (asyncio.CancelledError, OSError):  # called off, or its window was closed
            raise EOFError from None
        finally:
            watch.cancel()

    with ThreadPoolExecutor(1, "approvals-keyboard") as thread:
        try:
            return thread.submit(asyncio.run, run()).result()
        finally:
            over.set()

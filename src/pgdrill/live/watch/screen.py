"""The terminal on which a watch shows its screen."""

import contextlib
import os
import signal
import sys
import termios
import threading
import tty
from collections import deque
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live

from pgdrill.live.watch.history import Status
from pgdrill.live.watch.layout import lay_out
from pgdrill.system import progress

_KEPT_MESSAGES = 100


class Screen:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._status: Status | None = None
        self.messages: deque[str] = deque(maxlen=_KEPT_MESSAGES)

    def show(self, status: Status | None) -> None:
        """Draw the screen. None means that the server has not answered."""
        self._status = status
        width, height = self._live.console.size
        self._live.update(lay_out(status, self.messages[-1] if self.messages else "", width, height), refresh=True)

    def say(self, message: str) -> None:
        self.messages.append(message)
        self.show(self._status)


def has_terminal() -> bool:
    """Tell whether the output goes to a terminal that can redraw, and that no other job has in the foreground."""
    if not sys.stdout.isatty() or Console().is_dumb_terminal:
        return False
    with contextlib.suppress(OSError):
        return os.tcgetpgrp(sys.stdout.fileno()) == os.getpgrp()
    return True


@contextlib.contextmanager
def open_screen() -> Iterator[Screen]:
    """Take over the terminal. What was said on the screen is printed afterwards, so that it stays."""
    screen = Screen(live := Live(console=Console(), screen=True, auto_refresh=False))
    try:
        with _quitting_on_q(), live:
            screen.show(None)
            yield screen
    finally:
        for message in screen.messages:
            progress.say(message)


@contextlib.contextmanager
def _quitting_on_q() -> Iterator[None]:
    if not sys.stdin.isatty():
        yield
        return
    keyboard, settings = sys.stdin.fileno(), termios.tcgetattr(sys.stdin)

    def read_keys() -> None:
        with contextlib.suppress(OSError):
            while key := os.read(keyboard, 1):
                if key in b"qQ":
                    os.kill(os.getpid(), signal.SIGINT)
                    return

    tty.setcbreak(keyboard)
    threading.Thread(target=read_keys, daemon=True).start()
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):  # The terminal may have been closed.
            termios.tcsetattr(keyboard, termios.TCSADRAIN, settings)

"""Progress and warnings, on standard error: a bar on a terminal, plain lines elsewhere."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from pgdrill.system.durations import rough_duration
from pgdrill.system.invocation import with_own_commands
from pgdrill.system.text import printable, printable_lines

_PLAIN_INTERVAL_SECONDS = 5.0


def say(message: str) -> None:
    print(printable_lines(with_own_commands(message)), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


class Task:
    """A long step, measured in any unit of work."""

    def __init__(self, title: str, total: float, show: Callable[["Task"], None]) -> None:
        self.title = title
        self.total = total
        self.done = 0.0  # Set this directly for skipped work: only `update` counts towards the time estimate.
        self.detail = ""
        self.note = ""  # what the work has found so far
        self._worked = 0.0
        self._show = show
        self._started = time.monotonic()

    def update(self, detail: str | None = None, advance: float = 0) -> None:
        self.done += advance
        self._worked += advance
        if detail is not None:
            self.detail = detail
        self._show(self)

    @property
    def fraction(self) -> float:
        return min(self.done / self.total, 1) if self.total else 0

    @property
    def status(self) -> str:
        text = f"{self.fraction:.0%}"
        if self._worked and self._worked >= 0.02 * self.total:
            seconds_left = (time.monotonic() - self._started) * max(0, self.total - self.done) / self._worked
            text += f", about {rough_duration(seconds_left)} left"
        if self.detail:
            text += f" ({self.detail})"
        return printable(f"{text}; {self.note}" if self.note else text)


@contextlib.contextmanager
def task(title: str, total: float) -> Iterator[Task]:
    """Show a step's progress and time left. Drawing happens in `update` alone, never during a measurement."""
    if not sys.stderr.isatty():
        say(title)
        yield Task(title, total, _plain_printer())
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    description = TextColumn("{task.description}", markup=False)
    columns = (description, BarColumn(bar_width=20), TextColumn("{task.fields[status]}", markup=False))
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True) as bar:
        row = bar.add_task(printable(title), total=1, status="")
        yield Task(title, total, lambda job: bar.update(row, completed=job.fraction, status=job.status, refresh=True))


def _plain_printer() -> Callable[[Task], None]:
    last_shown = time.monotonic()

    def show(job: Task) -> None:
        nonlocal last_shown
        if time.monotonic() - last_shown >= _PLAIN_INTERVAL_SECONDS:
            last_shown = time.monotonic()
            say(f"  {job.status}")

    return show

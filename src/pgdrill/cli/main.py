"""The entry point: gathers the verbs, and turns failures into a message and an exit status."""

import importlib
import io
import os
import pkgutil
import signal
import sys
from types import FrameType
from typing import Annotated

import typer

from pgdrill import __version__
from pgdrill.cli import verbs
from pgdrill.errors import Interrupted, PgdrillError
from pgdrill.system.progress import say

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pgdrill {__version__}")
        raise typer.Exit


@app.callback()
def _pgdrill(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Profile PostgreSQL LISTEN/NOTIFY: where the time goes, what one NOTIFY costs, which build is faster."""


def _add_verbs(wanted: list[str]) -> None:
    """Typer takes its time over each verb, so one that has a module of its own name is loaded alone."""
    names = [module.name for module in pkgutil.iter_modules(verbs.__path__)]
    for name in [name for name in names if name in wanted] or names:
        app.add_typer(importlib.import_module(f"{verbs.__name__}.{name}").app)


def _interrupt(signum: int, _frame: FrameType | None) -> None:
    for stop in _STOP_SIGNALS:
        signal.signal(stop, lambda *_: None)  # a second one must not cut the clean-up short
    raise Interrupted(signum)


def main() -> None:
    for stop in _STOP_SIGNALS:
        if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _add_verbs(sys.argv[1:2])
        app(prog_name="pgdrill")
    except PgdrillError as error:
        say("\n".join([f"pgdrill: {error}", *getattr(error, "__notes__", [])]))
        sys.exit(error.exit_status)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
        say("\n".join([f"pgdrill: {cause}", *getattr(error, "__notes__", [])]))
        sys.exit(1)
    except Interrupted as stop:
        name = signal.Signals(stop.signum).name
        say("\n".join([f"pgdrill: interrupted by {name}", *getattr(stop, "__notes__", [])]))
        signal.signal(stop.signum, signal.SIG_DFL)  # die of it, so that a calling shell stops too
        os.kill(os.getpid(), stop.signum)

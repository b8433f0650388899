"""The entry point: runs a verb, and turns failures into a message and an exit status."""

import io
import os
import signal
import sys
from types import FrameType

from pgdrill.errors import Interrupted, PgdrillError
from pgdrill.system.progress import say

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> None:
    for stop in _STOP_SIGNALS:
        if stop != signal.SIGHUP or signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(sys.argv[1:])
    except PgdrillError as error:
        _report(str(error), error)
        sys.exit(error.exit_status)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        _report(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error), error)
        sys.exit(1)
    except Interrupted as stop:
        _report(f"interrupted by {signal.Signals(stop.signum).name}", stop)
        signal.signal(stop.signum, signal.SIG_DFL)  # die of it, so that a calling shell stops too
        os.kill(os.getpid(), stop.signum)


def _dispatch(words: list[str]) -> None:
    """A bare `fold INPUT` has no options to parse, and loading Typer takes as long as folding 60 MB."""
    if len(words) == 2 and words[0] == "fold" and (words[1] == "-" or not words[1].startswith("-")):
        from pgdrill.cli.profiles.choice import Choice
        from pgdrill.cli.profiles.folding import print_folded

        print_folded(words[1], Choice())
    else:
        from pgdrill.cli.app import run_verb

        run_verb(words)


def _interrupt(signum: int, _frame: FrameType | None) -> None:
    for stop in _STOP_SIGNALS:
        signal.signal(stop, lambda *_: None)  # a second one must not cut the clean-up short
    raise Interrupted(signum)


def _report(cause: str, error: BaseException) -> None:
    say("\n".join([f"pgdrill: {cause}", *getattr(error, "__notes__", [])]))

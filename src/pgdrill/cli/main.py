"""The entry point: runs a verb, and turns failures into a message and an exit status."""

import gc
import io
import os
import signal
import sys
from pathlib import Path
from types import FrameType

from pgdrill.errors import Interrupted, PgdrillError
from pgdrill.system.progress import say

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> None:
    for signum in _STOP_SIGNALS:
        if signum != signal.SIGHUP or signal.getsignal(signum) != signal.SIG_IGN:  # nohup ignores SIGHUP
            signal.signal(signum, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(sys.argv[1:])
    except PgdrillError as error:
        _report(str(error), error)
        sys.exit(error.exit_status)
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        _report(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error), error)
        sys.exit(1)
    except Interrupted as stop:
        _report(f"interrupted by {signal.Signals(stop.signum).name}", stop)
        signal.signal(stop.signum, signal.SIG_DFL)  # end by the signal, so that a calling shell stops too
        os.kill(os.getpid(), stop.signum)


def _dispatch(words: list[str]) -> None:
    if words[:1] == ["fold"]:
        gc.disable()  # reading makes a great many tuples, and no cycles
    match words:
        # A bare `fold FILE` has no options to parse, and loading Typer takes as long as folding 60 MB.
        case ["fold", source] if source == "-" or not (source.startswith("-") or Path(source).is_dir()):
            from pgdrill.cli.profiles.output import print_folded
            from pgdrill.profiles.readers.inputs import read_profile

            print_folded(read_profile(source))
        case _:
            from pgdrill.cli.app import run_verb

            run_verb(words)


def _interrupt(signum: int, _frame: FrameType | None) -> None:
    for stop in _STOP_SIGNALS:
        signal.signal(stop, lambda *_: None)  # a second signal must not cut the clean-up short
    raise Interrupted(signum)


def _report(cause: str, error: BaseException) -> None:
    say("\n".join([f"pgdrill: {cause}", *getattr(error, "__notes__", [])]))

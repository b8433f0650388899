"""How this user starts pgdrill, so that every command that they are told to run is one that they have.

Messages, and run folders, always name a command as `pgdrill VERB`, between backticks. It is put into the user's own
words where it is shown, because a run may be read by somebody other than who recorded it.
"""

import contextlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path

_CHECKOUT = "PGDRILL_CHECKOUT"  # `analyze` sets this variable to its own folder.
_QUOTED_COMMAND = re.compile(r"(?<=`)pgdrill [a-z]+")
_hides_paths = ContextVar("hides_paths", default=False)


def program() -> str:
    """Return what this user types before a verb."""
    if checkout := os.environ.get(_CHECKOUT):
        return _script(checkout, "analyze")
    started = Path(sys.argv[0])
    if started.name != "pgdrill" or _hides_paths.get():
        return "pgdrill"
    on_path = shutil.which("pgdrill")
    return "pgdrill" if on_path and Path(on_path).resolve() == started.resolve() else sys.argv[0]


def own_command(words: Sequence[str]) -> list[str]:
    """Return a command that starts with `pgdrill` as this user types it."""
    match words:
        case ["pgdrill", "collect", *arguments] if checkout := os.environ.get(_CHECKOUT):
            return [_script(checkout, "collect.sh"), *arguments]
        case ["pgdrill", *arguments]:
            return [program(), *arguments]
    return list(words)


def with_own_commands(text: str) -> str:
    return _QUOTED_COMMAND.sub(lambda match: shlex.join(own_command(match[0].split())), text)


@contextlib.contextmanager
def without_paths() -> Iterator[None]:
    """Within the block, commands do not tell where pgdrill is on this machine. That is for text that gets published."""
    token = _hides_paths.set(True)
    try:
        yield
    finally:
        _hides_paths.reset(token)


def _script(checkout: str, name: str) -> str:
    with contextlib.suppress(OSError):  # The working directory may be gone.
        if _hides_paths.get() or Path.cwd() == Path(checkout):
            return f"./{name}"
    return f"{checkout}/{name}"

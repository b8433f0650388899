"""Run pgdrill as a user would, wait for it, and find the host's PostgreSQL."""

import contextlib
import gc
import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from pgdrill.cli.main import main
from pgdrill.system import janitor

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
PGDRILL = [sys.executable, "-m", "pgdrill"]


def pgdrill(*args, status=0, env=None, cwd="."):
    """Run a verb in this process, which saves a second of imports, and check its exit status."""
    argv = ["pgdrill", *map(str, args)]
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    returncode = 0
    with _as_a_program(argv, env, cwd), contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            main()
        except SystemExit as ending:
            returncode = ending.code or 0
    printed = [stream.buffer.getvalue().decode(errors="surrogateescape") for stream in (stdout, stderr)]
    return _checked(subprocess.CompletedProcess(argv, returncode, *printed), status)


@contextlib.contextmanager
def _as_a_program(argv, env, cwd):
    """Give pgdrill its arguments, environment and folder, and afterwards undo what it does to its process."""
    # The janitor lives as long as this process. Start it now, so that it does not inherit one test's environment.
    janitor.start()
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.getsignal(number))
        stack.callback(gc.enable)
        stack.enter_context(mock.patch("sys.argv", argv))
        stack.enter_context(mock.patch.dict(os.environ, dict(env or os.environ), clear=True))
        stack.enter_context(contextlib.chdir(cwd))
        # On a swamped host, attach would fork. tests/live/attach/test_priority.py covers that in a process of its own.
        stack.enter_context(mock.patch("pgdrill.cli.verbs.attach.claim_cpu_share"))
        yield


def pgdrill_process(*args, status=0, launcher=(), **options):
    """Run a verb in a process of its own, for tests of standard input, a umask, another user or a namespace."""
    argv = [*launcher, *PGDRILL, *map(str, args)]
    return _checked(subprocess.run(argv, capture_output=True, errors="surrogateescape", **options), status)


def _checked(done, status):
    """Check the exit status, and that no traceback reached the user."""
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def eventually(condition, timeout=120):
    """Wait until the condition holds, and return its value. The timeout only ends a test that would hang."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def system_prefix():
    """Return the prefix of the newest PostgreSQL server that the distribution installed, if any."""
    servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    return servers[-1].parents[1] if servers else None

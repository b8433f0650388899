"""Run pgdrill as a user would, wait for it, and find the host's PostgreSQL."""

import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
PGDRILL = [sys.executable, "-m", "pgdrill"]


def pgdrill(*args, status=0, timeout=300, **options):
    """Run a verb, and check its exit status and that no traceback reached the user."""
    options.setdefault("errors", "surrogateescape")
    done = subprocess.run([*PGDRILL, *map(str, args)], capture_output=True, timeout=timeout, **options)
    assert "Traceback" not in str(done.stderr), done.stderr
    assert done.returncode == status, done.stderr
    return done


def eventually(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def system_prefix():
    """The prefix of the newest PostgreSQL server that the distribution installed, if any."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    return found[-1].parents[1] if found else None

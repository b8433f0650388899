"""The engine watches its tracers by way of SIGCHLD."""

import os
import subprocess

from pgdrill.capture.engine import attached


def test_a_burst_of_sigchld_prints_no_traceback(monkeypatch):
    """Without root, every pause and every resumption of a child sends one."""
    printed = []
    monkeypatch.setattr("sys.unraisablehook", printed.append)
    with attached([]):
        subprocess.run(["bash", "-c", f"for _ in {{1..50000}}; do kill -CHLD {os.getpid()}; done"], check=True)
    assert printed == []

"""Notice other runs on this host: two loads at once spoil each other's timings."""

import contextlib
import itertools
import os

import psutil


def other_run_pid() -> int | None:
    """Return the pid of another `pgdrill collect`, if any. This process's ancestors, such as sudo, do not count."""
    own_pids = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.pid not in own_pids and process.name().startswith(("python", "pgdrill")):
                words = [word.rpartition("/")[2] for word in process.cmdline()]
                runs_elsewhere = any(word.partition("=")[0] == "--hosts" for word in process.cmdline())
                if ("pgdrill", "collect") in itertools.pairwise(words) and not runs_elsewhere:
                    return process.pid
    return None

"""Notice other runs on this host: two loads at once spoil each other's timings."""

import contextlib
import itertools
import os

import psutil


def another_run_is_active() -> int | None:
    """The pid of another `pgdrill collect`, if one is running. Callers of this one, such as sudo, are not."""
    family = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.pid not in family and process.name().startswith(("python", "pgdrill")):
                words = [word.rpartition("/")[2] for word in process.cmdline()]
                only_leads = any(word.partition("=")[0] == "--hosts" for word in process.cmdline())
                if ("pgdrill", "collect") in itertools.pairwise(words) and not only_leads:
                    return process.pid
    return None

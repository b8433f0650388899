"""A small process that outlives pgdrill just long enough to clean up after it, even after SIGKILL.

pgdrill writes `+KIND VALUE` to its standard input for each thing that it starts, and `-KIND VALUE` once that is
gone. When the pipe closes, whatever is paused may go on, and whatever is still listed is ended: process groups,
then cgroups, then folders.
It runs as a script, so it imports nothing from pgdrill.
"""

import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import IO, Literal

Kind = Literal["stopped", "group", "cgroup", "folder"]


def start() -> None:
    """Start the janitor now. Otherwise it is started when it is first needed."""
    _pipe()


def watch(kind: Kind, value: object) -> None:
    """Have the process group, cgroup or folder ended if pgdrill dies first, or the list of stopped pids continued."""
    _send("+", kind, value)


def forget(kind: Kind, value: object) -> None:
    _send("-", kind, value)


def remove_cgroup(path: Path) -> None:
    """Kill whatever is in a cgroup that pgdrill made, and remove it."""
    deadline = time.monotonic() + 10
    for inner in path.glob("*/cgroup.procs"):
        remove_cgroup(inner.parent)
    while path.is_dir() and time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            for pid in (path / "cgroup.procs").read_text().split():
                with contextlib.suppress(ProcessLookupError):
                    if int(pid) > 0:  # a process outside this pid namespace is listed as 0
                        os.kill(int(pid), signal.SIGKILL)
            path.rmdir()
            return
        time.sleep(0.01)


def _send(sign: str, kind: Kind, value: object) -> None:
    with contextlib.suppress(BrokenPipeError):
        _pipe().write(f"{sign}{kind} {json.dumps(str(value))}\n".encode())


@functools.cache
def _pipe() -> IO[bytes]:
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        cwd="/",
        start_new_session=True,
    )
    assert process.stdin
    return process.stdin


def _serve() -> None:
    left: dict[str, set[str]] = {"stopped": set(), "group": set(), "cgroup": set(), "folder": set()}
    for line in sys.stdin:
        kind, value = line[1:].split(" ", 1)
        if line[0] == "+":
            left[kind].add(json.loads(value))
        else:
            left[kind].discard(json.loads(value))
    for cgroup in left["cgroup"]:
        with contextlib.suppress(OSError):
            Path(cgroup, "cgroup.freeze").write_bytes(b"0")
    for pid in " ".join(left["stopped"]).split():
        with contextlib.suppress(OSError):
            os.kill(int(pid), signal.SIGCONT)
    if any(left.values()):
        time.sleep(0.3)  # a postmaster has its parent-death signal by now, and frees its shared memory
    for group in left["group"]:
        with contextlib.suppress(OSError):
            os.killpg(int(group), signal.SIGKILL)
    for cgroup in left["cgroup"]:
        remove_cgroup(Path(cgroup))
    for folder in left["folder"]:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _serve()

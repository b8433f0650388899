"""A small process that outlives pgdrill just long enough to clean up after it, even after SIGKILL.

pgdrill writes `+KIND VALUE` to the janitor's standard input for each thing that it starts, and `-KIND VALUE` once the
thing is gone. When the pipe closes, the janitor resumes paused processes, and then ends what is still listed: process
groups, then cgroups, then folders. It runs as a script with `-I -S`, so it imports only the standard library.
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
from typing import IO, Literal, get_args

Kind = Literal["stopped", "group", "cgroup", "folder"]


def start() -> None:
    """Start the janitor now. Otherwise it is started when it is first needed."""
    _pipe()


def watch(kind: Kind, value: object) -> None:
    """If pgdrill dies, have the janitor end this process group, cgroup or folder, or resume these stopped pids."""
    _send("+", kind, value)


def forget(kind: Kind, value: object) -> None:
    _send("-", kind, value)


def remove_cgroup(path: Path) -> None:
    """Kill whatever is in a cgroup that pgdrill made, and remove it."""
    deadline = time.monotonic() + 10
    for procs_file in path.glob("*/cgroup.procs"):
        remove_cgroup(procs_file.parent)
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
    argv, null = [sys.executable, "-I", "-S", __file__], subprocess.DEVNULL
    process = subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=null, stderr=null, bufsize=0, cwd="/", start_new_session=True
    )
    assert process.stdin
    return process.stdin


def _serve() -> None:
    watched: dict[str, set[str]] = {kind: set() for kind in get_args(Kind)}
    for line in sys.stdin:
        kind, value = line[1:].split(" ", 1)
        if line[0] == "+":
            watched[kind].add(json.loads(value))
        else:
            watched[kind].discard(json.loads(value))
    for cgroup in watched["cgroup"]:
        with contextlib.suppress(OSError):
            Path(cgroup, "cgroup.freeze").write_bytes(b"0")
    for pid in " ".join(watched["stopped"]).split():
        with contextlib.suppress(OSError):
            os.kill(int(pid), signal.SIGCONT)
    if any(watched.values()):
        time.sleep(0.3)  # Let a postmaster obey its parent-death signal, and free its shared memory.
    for group in watched["group"]:
        with contextlib.suppress(OSError):
            os.killpg(int(group), signal.SIGKILL)
    for cgroup in watched["cgroup"]:
        remove_cgroup(Path(cgroup))
    for folder in watched["folder"]:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _serve()

"""Peak memory and disk of a long attach to many connections, tracers and scratch files included.

usage: python benchmarks/attach_soak.py [--time SECONDS] [--connections N] [--rate N]
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from targets import verdict

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.attach import listeners, load, server
from support.programs import PGDRILL

TARGET_MB = {"memory": 500, "disk": 200}


def memory(pid):
    """Proportional set size, so that pages which several tracers share count once."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total


def disk(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", type=int, default=600)
    parser.add_argument("--connections", type=int, default=1000)
    parser.add_argument("--rate", type=int, default=10, help="NOTIFY a second; each wakes every listener")
    options = parser.parse_args()
    peak = dict.fromkeys(TARGET_MB, 0)
    with (
        server(max_connections=options.connections + 20) as target,
        listeners(target, options.connections - 10),
        load(target, "NOTIFY channel", 10, f"--rate={options.rate}"),
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
    ):
        argv = [*PGDRILL, "attach", "--dsn", target.dsn, "--time", str(options.time), "--out", f"{folder}/run"]
        started = time.monotonic()
        with subprocess.Popen(argv, env={**os.environ, "TMPDIR": folder}) as process:
            while process.poll() is None:
                peak = {"memory": max(peak["memory"], memory(process.pid)), "disk": max(peak["disk"], disk(folder))}
                time.sleep(0.1)
        if process.returncode:
            sys.exit("the attach failed")
        print(f"\n{time.monotonic() - started:.0f} s in all; the run folder holds {disk(folder) / 1e6:.1f} MB")
    for name, limit in TARGET_MB.items():
        verdict(f"peak {name}", f"{peak[name] / 1e6:.0f} MB", f"under {limit} MB", peak[name] < limit * 1e6)


if __name__ == "__main__":
    main()

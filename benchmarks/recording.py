"""What the benchmarks of the profile readers share: a real recording, inferno, and a way to time commands."""

import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from pgdrill.benchmark.loads.client.listeners import start_listeners
from pgdrill.benchmark.loads.client.program import client_program
from pgdrill.benchmark.loads.verbs import parse_listeners
from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.specs import parse_specs
from pgdrill.postgres.servers.cluster import start_cluster
from pgdrill.system.cgroups import cgroup_mount
from pgdrill.system.process import run, spawn

_STACK_BYTES = 8192
_TEXT_SHARE = 0.15  # of perf.data's size, a little less than `perf script --no-inline` prints


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def record(path: Path, megabytes: float) -> None:
    """Sample 100 notifiers and 100 listeners on the stock build, until there is that much `perf script` text."""
    (build,) = provide_builds(parse_specs(["stock"]), None)
    script = path.with_name("notify.sql")
    script.write_text("NOTIFY channel_1;\n")
    with start_cluster(build, {}, 220) as cluster, start_listeners(client_program(), cluster.env) as listeners:
        cgroup, mount = cluster.target.cgroup, cgroup_mount()
        if not (cgroup and mount):
            sys.exit("recording needs root and cgroup v2")
        for _ in range(100):
            listeners.add(parse_listeners(["1"]), 0)
        load = [build.bindir / "pgbench", "-n", "-c", "100", "-j", "2", "-T", "600", "-f", script]
        perf = ["perf", "record", "-a", "-e", "cpu-clock", "-G", cgroup.relative_to(mount), "-F", "4999", "-m", "64M"]
        perf += ["--call-graph", f"dwarf,{_STACK_BYTES}", "-N", "-B", "--no-bpf-event", "-o", path]
        with spawn(load, env=cluster.env):
            time.sleep(2)
            with spawn(perf, death_signal=signal.SIGINT) as recorder:
                while not path.exists() or path.stat().st_size * _TEXT_SHARE < megabytes * 1e6:
                    if recorder.poll() is not None:
                        sys.exit("perf record failed; run `pgdrill doctor`")
                    time.sleep(0.1)
                recorder.send_signal(signal.SIGINT)
                recorder.wait()


def find_inferno(root: Path) -> Path:
    """inferno-collapse-perf from PATH or from `root`, where cargo installs it if need be."""
    if path := shutil.which("inferno-collapse-perf"):
        return Path(path)
    program = root / "bin" / "inferno-collapse-perf"
    if not program.exists():
        print(f"installing inferno in {root}", file=sys.stderr)
        run(["cargo", "install", "inferno", "--root", root, "--bin", program.name], timeout=1800)
    return program


def measure(script: str, *words: object) -> Usage:
    """Run a Bash pipeline whose "$1", "$2" and so on are `words`. The memory is that of its largest process."""
    started = time.perf_counter()
    argv = ["bash", "-o", "pipefail", "-ec", script, "-", *map(str, words)]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL) as shell:
        _, status, usage = os.wait4(shell.pid, 0)
    if status:
        sys.exit(f"failed: {script}")
    return Usage(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6)


def median_seconds(runs: list[Usage]) -> float:
    return statistics.median(usage.seconds for usage in runs)

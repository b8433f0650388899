"""What `watch` and its queries cost between incidents, beside 300 sessions, and whether its memory stays flat.

With --screen it draws its screen on a terminal instead. Run it as root. About 11 minutes, or ten times its history.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from targets import verdict

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.attach import server
from support.incidents import Stage, healthy
from support.programs import PGDRILL, eventually

from pgdrill.postgres.servers.target import own_cpu_seconds

SETTLING_SECONDS = 80  # until its history is full
MONITOR = "SELECT max(pid) FROM pg_stat_activity WHERE application_name = 'pgdrill-monitor'"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", type=float, default=600)
    parser.add_argument("--screen", action="store_true")
    options = parser.parse_args()
    with server(max_connections=400) as target, Stage(target) as stage, tempfile.TemporaryDirectory() as out:
        healthy(stage)
        for number in range(290):
            stage.session("pool", *(["LISTEN quiet"] if number < 15 else ["SELECT 1"]))
        argv = [*PGDRILL, "watch", "--dsn", target.dsn]
        if options.screen:
            reader, terminal = os.openpty()
            stage.enter_context(
                subprocess.Popen(["cat"], stdin=reader, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            )
            watch = stage.enter_context(subprocess.Popen(argv, stdout=terminal, env={**os.environ, "TERM": "xterm"}))
            os.close(terminal)
        else:
            watch = stage.enter_context(subprocess.Popen([*argv, "--out", out, "--metrics", f"{out}/metrics"]))
        stage.callback(watch.terminate)
        pids, process = (watch.pid, eventually(lambda: target.one(MONITOR))), psutil.Process(watch.pid)
        time.sleep(min(SETTLING_SECONDS, options.time))
        before, memory, children = list(map(own_cpu_seconds, pids)), process.memory_info().rss, 0
        for _ in range(round(options.time)):
            time.sleep(1)
            children += len(process.children())
        own, queries = ((own_cpu_seconds(pid) - was) / options.time for pid, was in zip(pids, before, strict=True))
        growth, incidents = process.memory_info().rss / memory, len(list(Path(out).glob("incidents/*")))
    figure = f"{own + queries:.2%} of a core ({own:.2%} its own, {queries:.2%} its queries)"
    verdict("CPU", figure, "under 1%", own + queries < 0.01)
    verdict("tracers and incidents seen", children + incidents, "none", not children + incidents)
    verdict("memory", f"{growth:.3f} times the {memory / 1e6:.0f} MB of a full history", "flat", growth < 1.05)


if __name__ == "__main__":
    main()

"""Latency percentiles must agree with plain pgbench's log, and a rare stall must be `worse`.

usage: tails.py [RELEASE]. Run it as root. About 3 minutes, once the release is compiled.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from sessions import collect
from targets import verdict

from pgdrill.benchmark.loads.client.listeners import start_listeners
from pgdrill.benchmark.loads.client.program import client_program
from pgdrill.benchmark.loads.verbs import parse_listeners
from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.specs import parse_specs
from pgdrill.postgres.servers.cluster import start_cluster
from pgdrill.system.process import run

SOURCE = f"release:{sys.argv[1] if sys.argv[1:] else 18}"
STALL = Path(__file__).with_name("rare-stall.patch")
PERCENTILES = {"p50_us": 50, "p99_us": 99, "p999_us": 99.9}


def plain_percentiles(clients):
    """Return them for the last half of one pgbench. With one client everything shares a CPU, as under pgdrill."""
    [build] = provide_builds(parse_specs(["stock"]), SOURCE)
    with (
        tempfile.TemporaryDirectory() as folder,
        start_cluster(build, {}, 120) as cluster,
        start_listeners(client_program(), cluster.env) as listeners,
    ):
        listeners.add(parse_listeners(["1"]), 0)
        pinned = ["taskset", "--cpu-list", "1"] if clients == 1 else []
        for pid in [*cluster.target.pids(), listeners.pid] if pinned else []:
            run(["taskset", "--pid", "--cpu-list", "1", str(pid)])
        argv = [*pinned, build.bindir / "pgbench", "-n", f"-c{clients}", f"-j{clients}", "-T8", "-f-", "--log"]
        run([*argv, f"--log-prefix={folder}/log"], feed=b"NOTIFY channel_1;", env=cluster.env)
        # Each file is one client's. Its durations can be 0, so the times between its lines are used.
        ends = [np.loadtxt(path, usecols=(4, 5)) @ [1e6, 1] for path in Path(folder).iterdir()]
    durations = np.concatenate([np.diff(times)[len(times) // 2 : -1] for times in ends])
    return np.percentile(durations, list(PERCENTILES.values()))


def pgdrill_percentiles(clients):
    [result] = collect(f"{clients}x1", f"--source={SOURCE}", "--build=stock", "--passes=timing", "--time=4")["results"]
    return [result["transaction_latency"][key] for key in PERCENTILES]


def main():
    for clients in (1, 100):
        pairs = [(plain_percentiles(clients), pgdrill_percentiles(clients)) for _ in range(3)]
        for name, plain, measured in zip(PERCENTILES, *np.median(pairs, axis=0), strict=True):
            figure = f"{measured:,.0f}, and {plain:,.0f} by plain pgbench"
            verdict(f"{clients}x1, {name}", figure, "within 25%", abs(measured / plain - 1) < 0.25)
    summary = collect("1x1", f"--source={SOURCE}", "--build=stock", f"--build=stall={STALL}", "--passes=timing")
    longest = " and ".join(f"{result['transaction_latency']['max_us']:,.0f}" for result in summary["results"])
    metric = summary["comparisons"][0]["metrics"]["latency_max"]
    figure = f"{metric['verdict']}, {metric['ratio']:.0f} ({metric['low']:.0f} to {metric['high']:.0f}); {longest} us"
    verdict("a rare stall, by the longest transaction", figure, "worse", metric["verdict"] == "worse")


if __name__ == "__main__":
    main()

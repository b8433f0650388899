"""Verdicts on loads that wait by the clock must agree with plain pgbench, and the usual loads must keep short turns.

usage: pauses.py [RELEASE]. Run it as root. About 9 minutes, once PostgreSQL 18 is compiled.
"""

import re
import statistics
import sys
import tempfile
from pathlib import Path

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
FLUSHED = "SELECT pg_logical_emit_message(true, 'x', 'x'), pg_notify('channel_1', '');"
RARE_SLEEP = "SELECT pg_notify('channel_1', ''), CASE WHEN random() < 0.02 THEN pg_sleep({}) END;"
CASES = {
    # The clients, the SQL, and each build with its settings.
    "commit_delay of 36 ms over 22 ms": (
        1,
        FLUSHED,
        [("stock", {"commit_siblings": "0", "commit_delay": delay}) for delay in ("22000", "36000")],
    ),
    "a rare stall under the commit lock": (1, "NOTIFY channel_1;", [("stock", {}), (STALL, {})]),
    "one in 50 transactions of 8 clients sleeps for 40 ms over 20 ms": (
        8,
        RARE_SLEEP.format("current_setting('nap.seconds')::float8"),
        [("stock", {"nap.seconds": seconds}) for seconds in ("0.02", "0.04")],
    ),
}


def plain_tps(clients, sql, what, settings):
    """One pgbench for 5 s. With one client, everything shares a CPU, as it does under pgdrill."""
    stock, build = provide_builds(parse_specs(["stock", f"mine={what}"]), SOURCE)
    with start_cluster(build, settings, 20) as cluster, start_listeners(client_program(), cluster.env) as listeners:
        listeners.add(parse_listeners(["1"]), 0)
        pinned = ["taskset", "--cpu-list", "0"] if clients == 1 else []
        for pid in [*cluster.target.pids(), listeners.pid] if pinned else []:
            run(["taskset", "--pid", "--cpu-list", "0", str(pid)])
        argv = [*pinned, stock.bindir / "pgbench", "-n", "-c", str(clients), "-T", "5", "-f", "-"]
        return float(re.search(r"tps = ([\d.]+)", run(argv, feed=sql.encode(), env=cluster.env).stdout)[1])


def plain_ratio(clients, sql, sides):
    base, other = (plain_tps(clients, sql, *side) for side in sides)
    return other / base


def pgdrill_ratio(clients, sql, sides):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "load.sql").write_text(sql)
        Path(folder, "load.sh").write_text(f'listeners 1\nmeasure pgbench -n -c {clients} -f "$HERE/load.sql"\n')
        options = [f"--source={SOURCE}", "--passes=timing", "--time=6"]
        for name, (what, settings) in zip("ab", sides, strict=True):
            options += [f"--build={name}={what}", *(f"--set={name}:{key}={value}" for key, value in settings.items())]
        return collect(Path(folder, "load.sh"), *options)["comparisons"][0]["ratio"]


def main():
    for name, (clients, sql, sides) in CASES.items():
        # The share that a fixed sleep takes depends on the host's speed, which drifts, so the two methods alternate.
        pairs = [(plain_ratio(clients, sql, sides), pgdrill_ratio(clients, sql, sides)) for _ in range(4)]
        plain, measured = map(statistics.fmean, zip(*pairs, strict=True))
        figure = f"{measured:.3f}, and {plain:.3f} by plain pgbench"
        verdict(name, figure, "within 5%", abs(measured / plain - 1) < 0.05)
    results = collect("--passes=timing", "--time=6")["results"]
    moved = sorted({result["scenario"] for result in results if result["conditions"]["long_turns"]})
    verdict("default scenarios that moved to long turns", ", ".join(moved) or "none", "none", not moved)


if __name__ == "__main__":
    main()

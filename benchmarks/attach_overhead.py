"""What a default attach costs a saturated server: throughput over its whole life, against as long a time without it.

usage: python benchmarks/attach_overhead.py [--pairs N] [--time SECONDS] [--notifiers N] [--listeners N]
"""

import argparse
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from scipy import stats
from targets import verdict

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.attach import listeners, load, server
from support.programs import pgdrill

TARGET = 0.05


def throughput(target, meanwhile):
    """Each NOTIFY commit takes one transaction id, and nothing else here takes any."""
    query = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
    before, started = target.one(query), time.monotonic()
    meanwhile()
    return (target.one(query) - before) / (time.monotonic() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"pairs": 6, "time": 60, "notifiers": 1, "listeners": 50}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()

    def attach():
        with tempfile.TemporaryDirectory() as out:
            pgdrill("attach", "--dsn", target.dsn, "--time", options.time, "--out", out)

    costs = []
    with server() as target, listeners(target, options.listeners), load(target, "NOTIFY channel", options.notifiers):
        sides = {"alone": lambda: time.sleep(options.time), "attached": attach}
        for pair in range(options.pairs):
            used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            tps = {side: throughput(target, sides[side]) for side in sorted(sides, reverse=bool(pair % 2))}
            used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
            costs.append(1 - tps["attached"] / tps["alone"])
            print(f"{tps['alone']:,.0f} tps alone, {tps['attached']:,.0f} attached; pgdrill used {used:.1f} CPU-s")
    mean = statistics.fmean(costs)
    margin = f" +-{stats.t.ppf(0.975, len(costs) - 1) * stats.sem(costs):.1%}" if len(costs) > 1 else ""
    verdict("tps lost to attach", f"{mean:.1%}{margin}", f"at most {TARGET:.0%}", mean <= TARGET)


if __name__ == "__main__":
    main()

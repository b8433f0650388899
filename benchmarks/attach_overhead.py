"""What a default attach costs a saturated server: throughput over its whole life, against the time before and after.

usage: python benchmarks/attach_overhead.py [--pairs N] [--time SECONDS] [--notifiers N] [--listeners N]

The machine's speed drifts, so a shorter --time gives a narrower interval for the seconds of throughput that are lost.
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from targets import verdict, with_interval

from pgdrill.benchmark.intervals import paired_ratio

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.attach import listeners, load, server
from support.programs import pgdrill_process

TARGET = 0.02
ALONE_SHARE = 0.2  # of --time, before each attach and again after it, so that a steady drift of the machine cancels


def throughput(target, meanwhile):
    """Each NOTIFY commit takes one transaction id, and nothing else here takes any."""
    query = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"
    before, started = target.one(query), time.monotonic()
    meanwhile()
    return (target.one(query) - before) / (time.monotonic() - started)


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"pairs": 12, "time": 60, "notifiers": 1, "listeners": 50}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()

    def wait():
        time.sleep(ALONE_SHARE * options.time)

    def attach():
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as out:
            pgdrill_process("attach", "--dsn", target.dsn, "--time", options.time, "--out", out)
        lives.append(time.monotonic() - started)

    pairs, lives = [], []
    with server() as target, listeners(target, options.listeners), load(target, "NOTIFY channel", options.notifiers):
        spent = children_cpu()
        for _ in range(options.pairs):
            before, attached, after = (throughput(target, meanwhile) for meanwhile in (wait, attach, wait))
            pairs.append(((before + after) / 2, attached))
            print(f"{before:,.0f} tps before, {attached:,.0f} attached, {after:,.0f} after", flush=True)
        spent = (children_cpu() - spent) / options.pairs
    life, ratio = statistics.fmean(lives), paired_ratio(pairs)
    print(
        f"pgdrill and its tools used {spent:.1f} CPU-s in {life:.0f} s, {spent / life / os.cpu_count():.1%} of the host"
    )
    if ratio.low is not None:
        print(f"the server lost the work of {life * (1 - ratio.high):.1f} to {life * (1 - ratio.low):.1f} s")
    shown = ratio.low is not None and ratio.low >= 1 - TARGET
    verdict("tps attached over alone", with_interval(ratio), f"the whole interval above {1 - TARGET}", shown)


if __name__ == "__main__":
    main()

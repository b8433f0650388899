"""What each traced pass costs in throughput, on 1x100 and 100x1. Run it as root.

Traced and untraced slices alternate on one server. Each traced slice is set against the untraced ones on either
side of it, which cancels drift. The default takes about 6 minutes; `--pairs 3` takes about 2.
"""

import argparse
import math
import random
import statistics
from datetime import UTC, datetime

from scipy import stats
from sessions import driven

from pgdrill import __version__
from pgdrill.collect.host import describe_host
from pgdrill.collect.passes import WINDOWS, capture
from pgdrill.runs.schema import Manifest
from pgdrill.runs.writer import write_run
from pgdrill.system.scratch import scratch_folder

TARGETS = {"profile": 0.10, "signals": 0.10, "syscalls": 0.20}
SECONDS = 1


def log_tps(load):
    return math.log(load.transactions / load.seconds)


def log_ratios(driver, windows, pairs, writer):
    """For each window, traced over untraced throughput."""
    target, cell = driver.session.cluster.target, driver.session.cell
    ratios = {window: [] for window in windows}
    before = log_tps(driver.run(SECONDS))
    for _ in range(pairs):
        for window in random.sample(windows, len(windows)):
            traced = capture(
                window, target, cell, writer, window.name, lambda: (driver.run(SECONDS), driver.roles), seconds=SECONDS
            )
            if traced.not_measured:
                raise SystemExit(f"{window.name} cannot be measured in full: {traced.not_measured}")
            after = log_tps(driver.run(SECONDS))
            ratios[window].append(log_tps(traced.load) - (before + after) / 2)
            before = after
    return ratios


def describe(ratios, target):
    mean = statistics.fmean(ratios)
    margin = stats.t.ppf(0.975, len(ratios) - 1) * stats.sem(ratios)
    cost, low, high = (1 - math.exp(value) for value in (mean, mean + margin, mean - margin))
    figure = f"costs {cost:6.1%} of tps (95% interval {low:.1%} to {high:.1%})"
    if target is None:
        return f"{figure}; no target"
    doubt = ", but the interval holds the target" if low <= target <= high else ""
    return f"{figure}; target at most {target:.0%}: {'met' if cost <= target else 'missed'}{doubt}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=10, help="traced slices of each pass and scenario (at least 2)")
    parser.add_argument("--passes", nargs="+", default=list(WINDOWS), choices=list(WINDOWS))
    parser.add_argument("--scenarios", nargs="+", default=["1x100", "100x1"])
    parser.add_argument("--build", default="stock", help="as for `pgdrill collect`")
    options = parser.parse_args()
    if options.pairs < 2:
        parser.error("an interval needs at least 2 pairs")

    windows = [window for name in options.passes for window in WINDOWS[name] if not window.brief]
    started = datetime.now(UTC).isoformat(timespec="seconds")
    manifest = Manifest(kind="collect", pgdrill=__version__, started=started, command=[], host=describe_host())
    print(f"{options.build}, {manifest.host.cpus} CPUs, {options.pairs} pairs of {SECONDS} s slices")
    with scratch_folder() as folder, write_run(folder / "run", manifest) as writer:
        for scenario in options.scenarios:
            with driven(scenario, options.build) as driver:
                ratios = log_ratios(driver, windows, options.pairs, writer)
            for window in windows:
                print(
                    f"{scenario:6} {window.name:9} {describe(ratios[window], TARGETS.get(window.pass_name))}",
                    flush=True,
                )


if __name__ == "__main__":
    main()

"""The bound on a function's gain must tell work under the commit lock from work before it, and hold for both.

usage: gains.py [RELEASE...]. Run it as root. About 4 minutes for each of 15 and 18, once they are compiled.
Each patch plants the same function. Stock is that build with the function removed, so its lead is the measured gain.
"""

import re
import statistics
import sys
import tempfile
from pathlib import Path

from sessions import answer, started
from targets import verdict

from pgdrill.system.process import run

PLACES = ("under", "before")
PATCHES = {place: Path(__file__).with_name(f"work-{place}-lock.patch") for place in PLACES}
PLAIN_ROUNDS = 25


def plain_gains(release):
    """Return the gain in each place by plain runs of pgbench, which take turns on servers that stay up."""
    specs = [f"stock=release:{release}", *(f"{place}=release:{release}+{PATCHES[place]}" for place in PLACES)]
    with started("100x1", specs[0]) as stock, started("100x1", specs[1]) as under, started("100x1", specs[2]) as before:
        rounds = [[plain_tps(side) for side in (under, stock, before)] for _ in range(PLAIN_ROUNDS)]
    gains = [statistics.geometric_mean(rates[1] / rates[index] for rates in rounds) - 1 for index in (0, 2)]
    return dict(zip(PLACES, gains, strict=True))


def plain_tps(side):
    argv = [side.testbed.tools / "pgbench", *side.call.command[1:], "-T", "1"]
    return float(re.search(r"tps = ([\d.]+)", run(argv, env=side.cluster.env).stdout)[1])


def bounds(summary, out):
    """Return the most that pgdrill says the planted function could gain, in each place."""
    results = {result["build"]: result for result in summary["results"]}
    listed = {place: {gain["function"]: gain for gain in results[place]["limit"]["gains"]} for place in PLACES}
    is_apart = "planted_work" in listed["under"] and "planted_work" not in listed["before"]
    verdict("  listed as filling the lock only where it does", str(is_apart), "True", is_apart)
    # Work outside the lock is bounded by its share of the CPU time.
    rows = answer("top", out, "--build", "before", "--limit", 0)["tables"][0]["rows"]
    share = next(row["total_percent"] for row in rows if row["function"] == "planted_work") / 100
    return {"under": listed["under"]["planted_work"]["max_gain"], "before": share / (1 - share)}


def main():
    for release in sys.argv[1:] or ["15", "18"]:
        print(f"PostgreSQL {release}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "run")
            builds = ["--build=stock", *(f"--build={place}={patch}" for place, patch in PATCHES.items())]
            options = [f"--source=release:{release}", "--passes=timing,profile,waits", "--time=20"]
            summary = answer("collect", "100x1", *builds, *options, "--out", out)
            predicted = bounds(summary, out)
        plain = plain_gains(release)
        for comparison in summary["comparisons"]:
            place = comparison["other"]
            gain, low, high = (1 / comparison[key] - 1 for key in ("ratio", "high", "low"))
            measured = f"{gain:+.1%} ({low:+.1%} to {high:+.1%}), and {plain[place]:+.1%} by plain pgbench"
            verdict(f"  {place} the lock", measured, f"at most {predicted[place]:+.1%}", gain <= predicted[place])


if __name__ == "__main__":
    main()

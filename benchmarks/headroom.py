"""From attaches at 30% and 60% of a ceiling that plain pgbench measures, pgdrill must predict that ceiling within 15%.

usage: python benchmarks/headroom.py [--prefix DIR] [--rounds N] [LOAD...]. Run it as root. About 4 minutes a round.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from targets import verdict

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.attach import load, pgbench_command, server
from support.host_incidents import INSERT
from support.incidents import Stage
from support.programs import pgdrill_process

# The script, its sessions, and the listeners.
LOADS = {
    "flush": (INSERT, 16, 1),
    "no-flush": ("NOTIFY sold", 16, 1),
    "fan-out": ("NOTIFY sold", 1, 100),
    "fan-out-from-8": ("NOTIFY sold", 8, 100),
}
SHARES, TARGET = (0.3, 0.6), 0.15


def plain_ceiling(target, script, clients):
    argv = pgbench_command(target, "-n", "-c", clients, "-T", 4, "-f", "/dev/stdin")
    output = subprocess.run(argv, input=script, capture_output=True, text=True, check=True).stdout
    return float(re.search(r"tps = ([\d.]+)", output)[1])


def predicted(target, script, clients, rate):
    """Return the low end of the range, the likely ceiling, and the high end."""
    with load(target, script, clients, f"--rate={rate:.0f}"), tempfile.TemporaryDirectory() as out:
        done = pgdrill_process("attach", "--dsn", target.dsn, "--time", 15, "--out", out, "--format", "json")
    summary = json.loads(done.stdout)
    headroom = summary["results"][0]["headroom"]
    likely = summary["live"]["rates"]["notifying_commits_per_second"] / headroom["used"]
    return headroom["ceiling"]["low"], likely, headroom["ceiling"]["high"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loads", nargs="*", metavar="LOAD", default=list(LOADS))
    parser.add_argument("--prefix")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.loads:
        script, clients, listeners = LOADS[name]
        errors, inside = {share: [] for share in SHARES}, 0
        with server(options.prefix) as target, Stage(target) as stage:
            stage.table("sales", "sold")
            stage.listeners("till", listeners, "sold")
            before = plain_ceiling(target, script, clients)
            for share in SHARES * options.rounds:
                low, likely, high = predicted(target, script, clients, share * before)
                # The machine's speed drifts, so the ceiling is measured before and after each attach.
                after = plain_ceiling(target, script, clients)
                ceiling, before = (before + after) / 2, after
                errors[share].append(likely / ceiling - 1)
                inside += low <= ceiling <= high
                print(
                    f"  at {share:.0%}: {likely:,.0f} ({low:,.0f} to {high:,.0f}); measured {ceiling:,.0f}", flush=True
                )
        for share, values in errors.items():
            median = statistics.median(values)
            figure = f"{median:+.0%} (from {min(values):+.0%} to {max(values):+.0%})"
            verdict(f"{name}, from {share:.0%}", figure, f"within {TARGET:.0%}", abs(median) <= TARGET)
        print(f"{name}: the range held the ceiling {inside} times in {len(SHARES) * options.rounds}")


if __name__ == "__main__":
    main()

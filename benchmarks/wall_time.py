"""A run's wall time against its time under load, its memory, its warnings and its profiles. Run it as root.

Any options go to `pgdrill collect`: none for the default run, or `--quick`.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from sessions import PGDRILL, answer
from targets import verdict

from pgdrill.instruments.registry import open_run


def resident(process):
    """Return the memory of pgdrill and its tools, without servers or `perf record`, which is nearly all buffers."""
    total = 0
    for member in [process, *process.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            if member.name() != "postgres" and member.cmdline()[1:2] != ["record"]:
                total += member.memory_info().rss
    return total


def main():
    options = sys.argv[1:]
    subprocess.run([*PGDRILL, "build", "stock", "nolock"], check=True, stdout=subprocess.DEVNULL)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(options[options.index("--out") + 1] if "--out" in options else f"{folder}/run")
        started, peak = time.monotonic(), 0
        run = psutil.Popen([*PGDRILL, "collect", *options, "--out", out], stdout=subprocess.DEVNULL)
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, resident(run))
                run.wait(1)
        wall = time.monotonic() - started
        if not json.loads((out / "manifest.json").read_text())["complete"]:
            raise SystemExit("the run failed")
        load = open_run(out).manifest.load_seconds
        summary = answer("summary", out)
    profiles = [result["profile"] for result in summary["results"] if result["profile"]["samples"]]
    warned = [summary, *summary["results"], *summary["comparisons"]]
    warnings = sorted({notice["id"] for part in warned for notice in part["warnings"]})

    figure = f"{wall:.0f} s for {load:.0f} s under load, {wall / load:.2f} times"
    max_seconds, min_samples = (60, 2000) if "--quick" in options else (240, 10_000)
    verdict("wall time", figure, f"{max_seconds} s", wall <= max_seconds)
    fewest = min(profile["samples"] for profile in profiles)
    verdict("fewest samples in a profile", f"{fewest:,}", f"{min_samples:,}", fewest >= min_samples)
    verdict("warnings", ", ".join(warnings) or "none", "none", not warnings)
    verdict("memory, looked at each second", f"{peak / 1e6:.0f} MB", "under 1 GB", peak < 1e9)
    coverage = min(profile["coverage"] for profile in profiles)
    lost = sum(profile["lost_samples"] for profile in profiles)
    verdict("lowest coverage", f"{coverage:.1%}, {lost} samples lost", "95%, none lost", coverage >= 0.95 and not lost)


if __name__ == "__main__":
    main()

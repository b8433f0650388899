"""How far verdicts and diffs can be trusted: default runs of one build against itself. About 4 minutes a run."""

import argparse
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from sessions import answer
from targets import verdict, with_interval

from pgdrill.benchmark.intervals import paired_ratio

TWINS = ["--build", "a=stock", "--build", "b=stock", "--passes", "timing,profile"]


def against_itself():
    """Return the comparisons of one run, each with its interval's width and the functions that its diff marked."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        comparisons = answer("collect", *TWINS, "--out", out)["comparisons"]
        for row in comparisons:
            functions = answer("diff", out, "--scenario", row["scenario"], "--limit", 0)["tables"][0]["rows"]
            row["marked"] = [function["function"] for function in functions if function["verdict"]]
            row["width"] = (row["high"] - row["low"]) / 2 / row["ratio"]
            figures = f"{row['ratio']:.3f} +-{row['width']:.1%} in {row['blocks']} blocks, {row['verdict']}"
            print(f"{row['scenario']}: {figures}", *row["marked"][:3], flush=True)
    return comparisons


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4)
    runs = [against_itself() for _ in range(parser.parse_args().runs)]
    widths = defaultdict(list)
    for row in (row for run in runs for row in run):
        widths[row["scenario"]].append(row["width"])
    for scenario, values in widths.items():
        figure = f"+-{statistics.median(values):.1%}, at most +-{max(values):.1%}"
        verdict(f"{scenario}, median interval", figure, "+-3%", statistics.median(values) <= 0.03)
    alarms = sum(any(row["verdict"] in ("faster", "slower") for row in run) for run in runs)
    marked = sum(any(row["marked"] for row in run) for run in runs)
    for what, count in (("runs with a verdict of faster or slower", alarms), ("runs that marked a function", marked)):
        verdict(what, f"{count} of {len(runs)}", "at most 1 in 20", count <= len(runs) / 20)
    print(f"the mean ratio: {with_interval(paired_ratio([(1, row['ratio']) for run in runs for row in run]))}")


if __name__ == "__main__":
    main()

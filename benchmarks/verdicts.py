"""How far verdicts can be trusted: one build against itself, at the default time. About 14 minutes."""

import argparse
import statistics

from sessions import collect
from targets import verdict, with_interval

from pgdrill.benchmark.intervals import paired_ratio

SCENARIOS = ["1x1", "100x1", "1x100", "100x100", "100x100-own"]
TWINS = ["--build", "a=stock", "--build", "b=stock", "--passes", "timing"]


def against_itself(scenario):
    """Compare in a run of its own, so that the verdict is not helped by the allowance for several comparisons."""
    summary = collect(scenario, *TWINS)
    [comparison] = summary["comparisons"]
    comparison["young"] = any(
        notice["id"] == "young-backends" for result in summary["results"] for notice in result["warnings"]
    )
    comparison["width"] = (comparison["high"] - comparison["low"]) / 2 / comparison["ratio"]
    print(f"{scenario}: {comparison['ratio']:.3f} +-{comparison['width']:.1%}, {comparison['verdict']}", flush=True)
    return comparison


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4, help="comparisons of each scenario")
    parser.add_argument("--scenarios", nargs="+", default=SCENARIOS)
    options = parser.parse_args()
    comparisons = [against_itself(scenario) for _ in range(options.rounds) for scenario in options.scenarios]
    for scenario in options.scenarios:
        widths = [comparison["width"] for comparison in comparisons if comparison["scenario"] == scenario]
        figure = f"+-{statistics.median(widths):.1%}, at most +-{max(widths):.1%}"
        verdict(f"{scenario}, median interval", figure, "+-5% (the goal is 2%)", statistics.median(widths) <= 0.05)
    alarms = sum(comparison["verdict"] in ("faster", "slower") for comparison in comparisons)
    young, count = sum(comparison["young"] for comparison in comparisons), len(comparisons)
    verdict("called faster or slower", f"{alarms} of {count}", "at most 1 in 10", alarms <= count / 10)
    verdict("warned of young backends", f"{young} of {count}", "none", not young)
    mean_ratio = paired_ratio([(1, comparison["ratio"]) for comparison in comparisons])
    print(f"their mean ratio: {with_interval(mean_ratio)}")


if __name__ == "__main__":
    main()

"""How far verdicts can be trusted: one build against itself, at the default time. About 14 minutes."""

import argparse
import statistics

from sessions import collect
from targets import verdict, with_interval

from pgdrill.benchmark.intervals import paired_ratio

SCENARIOS = ["1x1", "100x1", "1x100", "100x100", "100x100-own"]
TWINS = ["--build", "a=stock", "--build", "b=stock", "--passes", "timing"]


def against_itself(scenario):
    """Each is a run of its own, so none is helped by the allowance for several comparisons."""
    summary = collect(scenario, *TWINS)
    [one] = summary["comparisons"]
    one["young"] = any(
        notice["id"] == "young-backends" for result in summary["results"] for notice in result["warnings"]
    )
    one["width"] = (one["high"] - one["low"]) / 2 / one["ratio"]
    print(f"{scenario}: {one['ratio']:.3f} +-{one['width']:.1%}, {one['verdict']}", flush=True)
    return one


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4, help="comparisons of each scenario")
    parser.add_argument("--scenarios", nargs="+", default=SCENARIOS)
    options = parser.parse_args()
    found = [against_itself(scenario) for _ in range(options.rounds) for scenario in options.scenarios]
    for scenario in options.scenarios:
        widths = [one["width"] for one in found if one["scenario"] == scenario]
        figure = f"+-{statistics.median(widths):.1%}, at most +-{max(widths):.1%}"
        verdict(f"{scenario}, median interval", figure, "+-5% (the goal is 2%)", statistics.median(widths) <= 0.05)
    alarms, young = sum(one["verdict"] in ("faster", "slower") for one in found), sum(one["young"] for one in found)
    verdict("called faster or slower", f"{alarms} of {len(found)}", "at most 1 in 10", alarms <= len(found) / 10)
    verdict("warned of young backends", f"{young} of {len(found)}", "none", not young)
    print(f"their mean ratio: {with_interval(paired_ratio([(1, one['ratio']) for one in found]))}")


if __name__ == "__main__":
    main()

"""How far verdicts can be trusted: one build against itself. About 18 minutes."""

import argparse
import statistics
import tempfile
from pathlib import Path

from sessions import answer, driven, rate
from targets import verdict, with_interval

from pgdrill.analysis.intervals import paired_ratio

TWINS = ["--build", "a=stock", "--build", "b=stock", "--passes", "timing"]
SECONDS = 60


def against_itself(scenario, seconds):
    with tempfile.TemporaryDirectory() as folder:
        summary = answer("collect", scenario, *TWINS, "--time", seconds, "--out", Path(folder, "run"))
    return summary["comparisons"][0]


def false_alarms(count, seconds):
    """Each is a run of its own, so none is helped by the allowance for several comparisons."""
    found = [against_itself(["1x100", "1x1"][number % 2], seconds) for number in range(count)]
    alarms = sum(one["verdict"] in ("faster", "slower") for one in found)
    verdict("called faster or slower", f"{alarms} of {count}", "at most 1 in 10", alarms <= count / 10)
    print(f"their mean ratio: {with_interval(paired_ratio([(1, one['ratio']) for one in found]))}")


def half_widths():
    """Of the interval from slices, and from 3 s runs in turn, for the same time under load."""
    ours = against_itself("1x100", SECONDS / 2)
    with driven("1x100") as first, driven("1x100") as second:
        plain = paired_ratio([(rate([first.run(3)]), rate([second.run(3)])) for _ in range(SECONDS // 6)])
    widths = (ours["high"] - ours["low"]) / 2 / ours["ratio"], (plain.high - plain.low) / 2 / plain.value
    print("+-{:.1%} in slices, +-{:.1%} in turn".format(*widths), flush=True)
    return widths


def tightness(trials):
    sliced, in_turn = map(statistics.median, zip(*(half_widths() for _ in range(trials)), strict=True))
    verdict(f"median interval on 1x100 for {SECONDS} s of load", f"+-{sliced:.1%}", "within +-3%", sliced <= 0.03)
    figure = f"+-{in_turn:.1%}, so slices are {in_turn / sliced:.1f} times tighter"
    verdict("3 s runs in turn", figure, "at least 3 times", in_turn >= 3 * sliced)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=3, help="of the interval's width")
    parser.add_argument("--comparisons", type=int, default=20)
    parser.add_argument("--time", type=float, default=4, help="for each side of those comparisons")
    options = parser.parse_args()
    if options.trials:
        tightness(options.trials)
    if options.comparisons:
        false_alarms(options.comparisons, options.time)


if __name__ == "__main__":
    main()

"""How far verdicts can be trusted: one build against itself. About 8 minutes."""

import argparse
import tempfile
from pathlib import Path

from recording import verdict
from sessions import answer, driven, rate

from pgdrill.analysis.intervals import paired_ratio

TWINS = ["--build", "a=stock", "--build", "b=stock", "--passes", "timing"]


def against_itself(scenario, seconds):
    with tempfile.TemporaryDirectory() as folder:
        [comparison] = answer("collect", scenario, *TWINS, "--time", seconds, "--out", Path(folder, "run"))[
            "comparisons"
        ]
    return comparison


def false_alarms(count, seconds):
    """Each is a run of its own, so none is helped by the allowance for several comparisons."""
    verdicts = [against_itself(["1x100", "1x1"][number % 2], seconds)["verdict"] for number in range(count)]
    alarms = sum(word in ("faster", "slower") for word in verdicts)
    verdict("called faster or slower", f"{alarms} of {count}", "at most 1 in 10", alarms <= count / 10)


def tightness(seconds):
    ours = against_itself("1x100", seconds / 2)
    with driven("1x100") as first, driven("1x100") as second:
        plain = paired_ratio([(rate([first.run(3)]), rate([second.run(3)])) for _ in range(round(seconds / 6))])
    sliced, in_turn = (ours["high"] - ours["low"]) / 2 / ours["ratio"], (plain.high - plain.low) / 2 / plain.value
    verdict(f"interval on 1x100 for {seconds} s of load", f"+-{sliced:.1%}", "within +-3%", sliced <= 0.03)
    figure = f"+-{in_turn:.1%}, so slices are {in_turn / sliced:.1f} times tighter"
    verdict("3 s runs in turn", figure, "at least 3 times", in_turn >= 3 * sliced)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=20)
    parser.add_argument("--time", type=float, default=4, help="for each side of those comparisons")
    options = parser.parse_args()
    tightness(60)
    if options.comparisons:
        false_alarms(options.comparisons, options.time)


if __name__ == "__main__":
    main()

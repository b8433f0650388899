"""Whether short turns of fresh servers give the tps that a long run settles at. Run it as root. About 5 minutes.

The machine drifts by more in a long run than the difference that is looked for. So once the long run has settled, it
takes turns with the fresh servers: turns many times as long as theirs, so that pausing is a small part of them.
"""

import argparse

from sessions import rate, steady
from targets import verdict, with_interval

from pgdrill.benchmark.intervals import paired_ratio

SETTLING_SECONDS = 15
BLOCKS = 4
BLOCK_SECONDS = 1.5
SHORTEST_LONG_TURN, SECONDS_EACH = 0.3, 2


def pairs_beside_one_long_run(scenario):
    """For each fresh server, the tps of the long run and its own."""
    blocks = []
    with steady(scenario) as old:
        old.turn(SETTLING_SECONDS)
        for _ in range(BLOCKS):
            with steady(scenario) as fresh:
                long_turns, short_turns = [], []
                length = fresh.turn_seconds(BLOCK_SECONDS)
                long = max(SHORTEST_LONG_TURN, 4 * length)
                for _ in range(max(1, round(SECONDS_EACH / long))):
                    short_turns += [fresh.turn(length) for _ in range(round(long / 2 / length))]
                    long_turns.append(old.turn(long))
                    short_turns += [fresh.turn(length) for _ in range(round(long / 2 / length))]
                fresh.finish()
                blocks.append((long_turns, rate(fresh, short_turns)))
        old.finish()
        return [(rate(old, turns), tps) for turns, tps in blocks]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", default=["100x1", "100x100", "1x100"])
    parser.add_argument("--runs", type=int, default=2, help="long runs of each scenario")
    options = parser.parse_args()
    for scenario in options.scenarios:
        ratio = paired_ratio([pair for _ in range(options.runs) for pair in pairs_beside_one_long_run(scenario)])
        verdict(f"{scenario}, turns over plateau", with_interval(ratio), "within 3%", abs(ratio.value - 1) <= 0.03)


if __name__ == "__main__":
    main()

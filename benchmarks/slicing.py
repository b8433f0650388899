"""Whether short slices say what one plain pgbench run says. About 3 minutes.

On one server, slices run for half as long before the plain run and again after it, so that steady drift cancels.
"""

import argparse

from recording import verdict
from sessions import driven, rate


def sliced(driver, seconds):
    return [driver.run(driver.faithful_seconds) for _ in range(round(seconds / driver.faithful_seconds))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", default=["1x100", "100x1", "100x100"])
    parser.add_argument("--seconds", type=int, default=30, help="of each plain run")
    parser.add_argument("--runs", type=int, default=1, help="plain runs, each between slices")
    options = parser.parse_args()
    for scenario in options.scenarios:
        with driven(scenario) as driver:
            slices, plain = sliced(driver, options.seconds / 2), []
            for _ in range(options.runs):
                plain.append(driver.run(options.seconds))
                slices += sliced(driver, options.seconds / 2)
        ratio = rate(slices) / rate(plain)
        figure = f"{rate(slices):,.0f} tps sliced, {rate(plain):,.0f} plain, ratio {ratio:.3f}"
        verdict(scenario, figure, "within 5%", abs(ratio - 1) <= 0.05)


if __name__ == "__main__":
    main()

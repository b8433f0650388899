"""Beside other busy programs, a run must either give no verdict or give that of a quiet host.

Run it as root. About 6 minutes.
"""

import contextlib
import subprocess
import sys

from sessions import collect
from targets import verdict

SCENARIOS = ("100x1", "100x100")
# It works for a share of every 10 ms.
NEIGHBOUR = """
import sys, time
share = float(sys.argv[1])
while True:
    until = time.process_time() + share / 100
    while time.process_time() < until:
        pass
    time.sleep((1 - share) / 100)
"""
NEIGHBOURS = {"two busy programs": (1, 1), "one program at 15% of a core": (0.15,)}


def measure(shares):
    with contextlib.ExitStack() as stack:
        for share in shares:
            neighbour = stack.enter_context(subprocess.Popen([sys.executable, "-c", NEIGHBOUR, str(share)]))
            stack.callback(neighbour.kill)
        return collect(*SCENARIOS, "--passes=timing", "--time=9")


def main():
    quiet = measure(())["comparisons"]
    for name, shares in NEIGHBOURS.items():
        summary = measure(shares)
        for expected, busy, result in zip(quiet, summary["comparisons"], summary["results"][::2], strict=True):
            ratio = "no verdict" if busy["withheld"] else f"{busy['ratio']:.2f}"
            figure = f"{ratio} with {result['host']['other_programs']:.0%} taken; {expected['ratio']:.2f} when quiet"
            agrees = busy["withheld"] or (busy["low"] <= expected["high"] and expected["low"] <= busy["high"])
            verdict(f"{busy['scenario']} beside {name}", figure, "no verdict, or intervals that overlap", agrees)


if __name__ == "__main__":
    main()

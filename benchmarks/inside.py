"""What the `journey` and `locks` passes cost, and whether the stages add up. Run it as root. About 4 minutes.

Each traced window is held against the same server's untraced turns. The host's pace can differ between the two, so
the cost is the median of several separate runs.
"""

import argparse
import statistics

from sessions import collect
from targets import verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    runs = parser.parse_args().runs
    for scenario in ("1x1", "1x100", "100x1"):
        results = [collect(scenario, "--build=stock", "--passes=journey,locks")["results"][0] for _ in range(runs)]
        cost = {
            name: statistics.median(result["passes"][name]["slowdown"] for result in results)
            for name in results[0]["passes"]
        }
        journeys = [result["journey"] for result in results]
        gap = max(
            abs(sum(stage["mean_us"] for stage in journey["stages"]) / journey["total_us"] - 1) for journey in journeys
        )
        unmatched = sum(journey["unmatched"] for journey in journeys) / sum(journey["followed"] for journey in journeys)
        verdict(f"{scenario}, stages against clients", f"{gap:.1%} apart, {unmatched:.1%} unmatched", "10%", gap <= 0.1)
        locks = [result["waits"]["lock_time"] for result in results]
        gap = max(abs((lock["held"] + lock["handing_on"] + lock["idle"]) / lock["window"] - 1) for lock in locks)
        verdict(f"{scenario}, the commit lock's states against its window", f"{gap:.1%} apart", "3%", gap <= 0.03)
        verdict(f"{scenario}, journey's cost", f"{cost['journey']:.0%} of tps", "20%", cost["journey"] <= 0.2)
        windows = {"commit-lock": "the commit lock", "lwlock-waits": "waits for LWLocks", "locks": "holds of LWLocks"}
        for name, timed in windows.items():
            verdict(f"{scenario}, the cost of timing {timed}", f"{cost[name]:.0%} of tps", "35%", cost[name] <= 0.35)


if __name__ == "__main__":
    main()

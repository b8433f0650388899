"""A spin of 200 us in one of three places must show in its own stage, lock, function and line, and in no other.

Run it as root. About a minute.
"""

import tempfile
from pathlib import Path

from sessions import answer
from targets import verdict

PATCH = Path(__file__).parents[1] / "tests" / "fixtures" / "delays.patch"
DELAY = 200
PLACES = {"signal": "the signal loop", "read": "reading the queue", "lock": "writing the queue"}
SCENARIO = 'listeners 1\nmeasure pgbench -n -f "$HERE/load.sql"\n'
# The second statement keeps the notifier busy while the listener reads, so that no delivery queues behind another.
LOAD = "NOTIFY channel_1;\nSELECT count(*) FROM generate_series(1, 4000);\n"


def measure():
    """Returns each build's result, and the line with the most CPU time in the build that spins while reading."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "delays.sh").write_text(SCENARIO)
        (folder / "load.sql").write_text(LOAD)
        options = ["--build=stock", "--passes=profile,locks,journey", "--probe=AtCommit_Notify", "--time=4"]
        for place in PLACES:
            options += [f"--build={place}={PATCH}", f"--set={place}:cluster_name={place}"]
        summary = answer("collect", folder / "delays.sh", *options, "--out", folder / "run")
        hottest = answer("top", folder / "run", "--build=read", "--lines")["tables"][0]["rows"][0]
    return {result["build"]: result for result in summary["results"]}, hottest


def stages(result):
    return {stage["name"]: stage["p50_us"] for stage in result["journey"]["stages"]}


def queue_lock_hold(result):
    return next(lock["hold_us"] for lock in result["locks"] if lock["name"] == "NotifyQueue")


def signalling(result):
    """For each NOTIFY. Both statements of a transaction call the function."""
    calls = result["functions"][0]["roles"]["notifier"]
    return calls["mean_us"] * calls["calls_per_notify"]


def is_the_delay(what, microseconds, tolerance):
    share = microseconds / DELAY
    verdict(what, f"{share:.2f} of the delay", f"1 +-{tolerance}", abs(share - 1) <= tolerance)


def is_far_less(what, microseconds, limit):
    share = microseconds / DELAY
    verdict(what, f"{share:.2f} of the delay", f"under {limit}", share < limit)


def main():
    results, hottest = measure()
    stock = results["stock"]
    for place, stage in PLACES.items():
        added = {name: value - stages(stock)[name] for name, value in stages(results[place]).items()}
        is_the_delay(f"{place}, added to {stage}", added.pop(stage), 0.2)
        is_far_less(f"{place}, most added to another stage", max(added.values()), 0.33)
    is_the_delay("lock, added to the queue lock's hold", queue_lock_hold(results["lock"]) - queue_lock_hold(stock), 0.4)
    is_far_less("signal, the queue lock's hold", queue_lock_hold(results["signal"]), 0.5)
    is_the_delay("signal, added to AtCommit_Notify", signalling(results["signal"]) - signalling(stock), 0.4)
    is_the_delay(f"read, on the line {hottest['source']}", hottest["self"], 0.4)
    is_far_less("a probe's own cost", stock["functions"][0]["probe_us"], 0.1)


if __name__ == "__main__":
    main()

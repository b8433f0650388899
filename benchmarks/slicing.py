"""Whether short slices say what one 30 s pgbench run says. About 10 minutes.

The machine drifts by more in 30 s than the difference that is looked for. So the long run is measured twice: left
alone, between two stretches of slices; and stopped with SIGSTOP while each slice has its turn on a twin server.
"""

import argparse
import signal
import time

from sessions import driven, rate
from targets import verdict, with_interval

from pgdrill.analysis.intervals import paired_ratio
from pgdrill.system.process import spawn

SECONDS = 30
NEXT_XID = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"  # each NOTIFY takes one


def slices(driver, seconds):
    return [driver.run(driver.faithful_seconds) for _ in range(max(1, round(seconds / driver.faithful_seconds)))]


def left_alone(scenario):
    with driven(scenario) as driver:
        before, plain = slices(driver, SECONDS / 2), driver.run(SECONDS)
        return rate([plain]), rate(before + slices(driver, SECONDS / 2))


def in_turns(scenario):
    """For each turn, the tps of the long run and of the slices."""
    with driven(scenario) as sliced, driven(scenario) as twin:
        session, turn = twin.session, max(0.5, sliced.faithful_seconds)
        argv = [session.bench.tools / "pgbench", *session.call.command[1:], "-T", "3600"]
        with session.cluster.target.connect() as monitor, spawn(argv, env=session.cluster.env) as pgbench:

            def now():
                return monitor.execute(NEXT_XID).fetchone()[0], time.monotonic()

            unloaded = now()[0]
            while now()[0] == unloaded:  # pgbench leaves the time to connect out too
                time.sleep(0.01)
            for _ in range(round(SECONDS / turn)):
                first, started = now()
                pgbench.send_signal(signal.SIGCONT)
                time.sleep(turn)
                last, ended = now()
                pgbench.send_signal(signal.SIGSTOP)
                time.sleep(0.2)  # for the transactions in flight
                yield (last - first) / (ended - started), rate(slices(sliced, turn))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", default=["1x100", "100x1", "100x100"])
    parser.add_argument("--alone", type=int, default=1, help="long runs that are left alone")
    parser.add_argument("--turns", type=int, default=1, help="long runs that take turns")
    options = parser.parse_args()
    for scenario in options.scenarios:
        for plain, sliced in (left_alone(scenario) for _ in range(options.alone)):
            print(f"{scenario}, left alone: {plain:,.0f} tps plain, {sliced:,.0f} sliced, ratio {sliced / plain:.3f}")
        if pairs := [pair for _ in range(options.turns) for pair in in_turns(scenario)]:
            ratio = paired_ratio(pairs)
            verdict(f"{scenario}, in turns", with_interval(ratio), "within 5%", abs(ratio.value - 1) <= 0.05)


if __name__ == "__main__":
    main()

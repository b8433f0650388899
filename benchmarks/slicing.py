"""Whether short slices say what one 30 s pgbench run says. About 4 minutes.

The machine drifts by more in 30 s than the difference that is looked for. So the long run takes turns with the
slices, on a twin server: it keeps its connections, and is stopped with SIGSTOP in between.
"""

import argparse
import signal
import time

from sessions import driven, rate
from targets import verdict, with_interval

from pgdrill.analysis.intervals import paired_ratio
from pgdrill.collect.scenario.verbs import parse_settings
from pgdrill.system.process import spawn

SECONDS = 30
NEXT_XID = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint"  # each NOTIFY takes one


def in_turns(scenario, shortest, settings):
    """For each turn, the tps of the long run and of the slices."""
    with driven(scenario, **settings) as sliced, driven(scenario, **settings) as twin:
        session, length = twin.session, max(shortest, sliced.faithful_seconds)
        turn = max(0.5, length)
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
                yield (
                    (last - first) / (ended - started),
                    rate([sliced.run(length) for _ in range(round(turn / length))]),
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", default=["1x100", "100x1", "100x100"])
    parser.add_argument("--runs", type=int, default=1, help="long runs of each scenario")
    parser.add_argument("--slice", type=int, default=0, help="as for `pgdrill collect`")
    parser.add_argument("--set", action="append", default=[], metavar="GUC=VALUE")
    options = parser.parse_args()
    settings = parse_settings(options.set, "--set")
    for scenario in options.scenarios:
        ratio = paired_ratio(
            [pair for _ in range(options.runs) for pair in in_turns(scenario, options.slice, settings)]
        )
        verdict(f"{scenario}, sliced over long", with_interval(ratio), "within 5%", abs(ratio.value - 1) <= 0.05)


if __name__ == "__main__":
    main()

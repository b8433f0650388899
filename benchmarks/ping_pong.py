"""The ping-pong client against a minimal blocking libpq loop, in turn on one server. About half a minute."""

import tempfile
from pathlib import Path

from sessions import started
from targets import verdict, with_interval

from pgdrill.benchmark.intervals import paired_ratio
from pgdrill.benchmark.loads.client.program import libpq_flags
from pgdrill.benchmark.loads.command_output import read_result
from pgdrill.system.process import run

TRIPS = "1000"
PAIRS = 80


def main():
    with tempfile.TemporaryDirectory() as folder, started("idle-listeners") as side:
        minimal, env = Path(folder, "minimal"), side.cluster.env
        source = Path(__file__).with_name("minimal_ping_pong.c")
        run(["cc", "-O2", "-Wall", "-Wextra", "-Werror", source, "-o", minimal, *libpq_flags()])
        client = [side.testbed.client, "pingpong", "-t", TRIPS]
        pairs = [
            (float(run([minimal, TRIPS], env=env).stdout), read_result("pingpong", 0, run(client, env=env).stdout).tps)
            for _ in range(PAIRS)
        ]
    ratio = paired_ratio(pairs)
    figure = f"{with_interval(ratio)} of the minimal loop's rate"
    verdict("ping-pong client", figure, "within 5%", ratio.value >= 0.95)


if __name__ == "__main__":
    main()

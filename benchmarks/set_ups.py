"""What TLS and a synchronous standby cost must be the same by pgdrill's turns as by plain pgbench.

usage: set_ups.py [RELEASE...]. Run it as root. About 3 minutes for each of 15 and 18, once they are compiled.
"""

import statistics
import sys

from gains import plain_tps
from sessions import collect, started
from targets import verdict

ROUNDS = 12
CASES = {
    # The scenario, and the settings of the two servers.
    "TLS over the socket": ("100x1", {}, {"listen_addresses": "127.0.0.1", "ssl": "on"}),
    "a synchronous standby over an asynchronous one": ("sync-standby", {"synchronous_standby_names": ""}, {}),
}


def main():
    for release in sys.argv[1:] or ["15", "18"]:
        for name, (scenario, *sides) in CASES.items():
            options = [f"--source=release:{release}", "--with=ssl", "--passes=timing", "--time=16"]
            for build, settings in zip("ab", sides, strict=True):
                options += [
                    f"--build={build}=stock",
                    *(f"--set={build}:{key}={value}" for key, value in settings.items()),
                ]
            [comparison] = collect(scenario, *options)["comparisons"]
            spec = f"plain=release:{release}"
            with (
                started(scenario, spec, ["ssl"], **sides[0]) as base,
                started(scenario, spec, ["ssl"], **sides[1]) as other,
            ):
                plain = statistics.geometric_mean(plain_tps(other) / plain_tps(base) for _ in range(ROUNDS))
            interval = f"{comparison['ratio']:.3f} ({comparison['low']:.3f} to {comparison['high']:.3f})"
            is_close = abs(comparison["ratio"] / plain - 1) < 0.1
            verdict(f"{release}: {name}", f"{interval}, and {plain:.3f} by plain pgbench", "within 10%", is_close)


if __name__ == "__main__":
    main()

"""How fast to sample, and for how long."""

import contextlib
from pathlib import Path

LIVE_FREQUENCY = 397  # On a VM each timer interrupt is expensive, whatever is copied: 997 Hz cost 6% of the throughput.
_MAX_FREQUENCY = 4999  # for a throwaway server, where only the shares matter; `benchmarks/shares.py` checks them
# On `1x1`, 4,999 Hz moved three points of share from kill() to send(), 3,700 Hz one point, and 3,000 Hz none.
# The likely cause is that a lone client repeats itself so exactly that it falls into step with a fast timer.
_MAX_SERIAL_FREQUENCY = 2699  # for a server that keeps less than one CPU busy
_MAX_SAMPLES_A_SECOND = 20_000  # on all CPUs together, which is 330 MB a second for perf to take in
_KERNEL_LIMIT = Path("/proc/sys/kernel/perf_event_max_sample_rate")


def seconds_for(samples: float, busy_cpus: float) -> float:
    """Return how long it takes to sample a throwaway server that keeps so many CPUs busy."""
    return samples / min(_highest_frequency(busy_cpus) * busy_cpus, _MAX_SAMPLES_A_SECOND)


def frequency_for(samples: float, seconds: float, busy_cpus: float, limit: int = _MAX_FREQUENCY) -> int:
    """Return the frequency that gives so many samples in all. It is odd, to keep out of step with other timers."""
    return min(limit, _highest_frequency(busy_cpus), int(samples / (seconds * busy_cpus)) | 1)


def affordable_frequency(busy_cpus: float) -> int:
    """Return the highest frequency at which perf keeps up with so many busy CPUs."""
    return int(_MAX_SAMPLES_A_SECOND / busy_cpus) | 1


def _highest_frequency(busy_cpus: float) -> int:
    highest = _MAX_SERIAL_FREQUENCY if busy_cpus < 1 else _MAX_FREQUENCY
    with contextlib.suppress(OSError):
        return min(highest, int(_KERNEL_LIMIT.read_text()))
    return highest

"""The limits of a server's cgroups, and how often they were met. The files of cgroup v1 and of v2 are both read.

Each function takes a cgroup and those above it, since a limit on any of them holds.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_NO_MEMORY_LIMIT = 1 << 60  # cgroup v1 shows a number near 2**63
# A limit's unit, its keys in v2's io.max and io.stat, and v1's files of limits and of counts.
# Limits on reading are left out, because they hold back no flush of WAL.
_DISK_LIMITS = [
    ("writes", "wiops", "wios", "write_iops_device", "io_serviced"),
    ("bytes written", "wbps", "wbytes", "write_bps_device", "io_service_bytes"),
]


class CpuQuota(NamedTuple):
    cpus: float
    periods_seconds: float  # the length of all the periods in which the cgroup was throttled so far
    throttled_seconds: float  # summed over the CPUs


class MemoryLimit(NamedTuple):
    limit_bytes: int
    hits: int  # so far


class IoLimit(NamedTuple):
    per_second: int
    used: int  # so far


def cpu_quotas(cgroups: Sequence[Path]) -> dict[Path, CpuQuota]:
    quotas = {}
    for cgroup in cgroups:
        words = _words(cgroup / "cpu.max") or _words(cgroup / "cpu.cfs_quota_us") + _words(cgroup / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdecimal():  # Without a quota it is "max" or -1.
            (quota, period), stat = map(int, words), _numbers(cgroup / "cpu.stat")
            throttled = stat.get("throttled_usec", 0) / 1e6 + stat.get("throttled_time", 0) / 1e9
            quotas[cgroup] = CpuQuota(quota / period, stat.get("nr_throttled", 0) * period / 1e6, throttled)
    return quotas


def memory_limits(cgroups: Sequence[Path]) -> dict[Path, MemoryLimit]:
    limits = {}
    for cgroup in cgroups:
        words = [word for name in ("high", "max", "limit_in_bytes") for word in _words(cgroup / f"memory.{name}")]
        limit = min((int(word) for word in words if word.isdecimal()), default=_NO_MEMORY_LIMIT)
        if limit < _NO_MEMORY_LIMIT:
            events, failures = _numbers(cgroup / "memory.events"), map(int, _words(cgroup / "memory.failcnt"))
            limits[cgroup] = MemoryLimit(limit, events.get("high", 0) + events.get("max", 0) + sum(failures))
    return limits


def disk_limits(cgroups: Sequence[Path], devices: Sequence[str]) -> dict[tuple[Path, str, str], IoLimit]:
    """Return the limits on writing to devices such as "254:0", by cgroup, device and unit."""
    return {
        (cgroup, device, unit): limit
        for cgroup in cgroups
        for device in devices
        for unit, limit in _disk_limits(cgroup, device, is_innermost=cgroup == cgroups[0])
    }


def _disk_limits(cgroup: Path, device: str, *, is_innermost: bool) -> Iterator[tuple[str, IoLimit]]:
    maxima = _settings(cgroup / "io.max", device)
    for unit, max_key, stat_key, limit_file, count_file in _DISK_LIMITS:
        if maxima.get(max_key, "max").isdecimal():
            yield unit, IoLimit(int(maxima[max_key]), int(_settings(cgroup / "io.stat", device).get(stat_key, 0)))
        elif is_innermost:  # In v1, this kind of limit does not reach the cgroups below.
            for [limit] in _rows(cgroup / f"blkio.throttle.{limit_file}", device):
                counts = dict(_rows(cgroup / f"blkio.throttle.{count_file}", device))
                yield unit, IoLimit(int(limit), int(counts.get("Write", 0)))


def stall_seconds(cgroup: Path | None) -> tuple[float, ...] | None:
    """Return the totals of pressure on the CPUs, I/O and memory: of a cgroup v2, or with None of the whole host."""
    totals = []
    for resource in ("cpu", "io", "memory"):
        path = cgroup / f"{resource}.pressure" if cgroup else Path("/proc/pressure", resource)
        if not (total := _settings(path, "some").get("total")):
            return None
        totals.append(int(total) / 1e6)
    return tuple(totals)


def _text(path: Path) -> str:
    """Return "" for a file that is missing, since each kernel and each version of cgroups has only some of them."""
    with contextlib.suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _numbers(path: Path) -> dict[str, int]:
    """Read lines such as `nr_throttled 12`."""
    words = _words(path)
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))


def _rows(path: Path, first_word: str) -> list[list[str]]:
    """Return the other words of each line that starts with this one."""
    return [words[1:] for words in map(str.split, _text(path).splitlines()) if words[:1] == [first_word]]


def _settings(path: Path, first_word: str) -> dict[str, str]:
    """Read a line such as `254:0 rbps=max wiops=300`."""
    return {key: value for row in _rows(path, first_word) for key, _, value in (word.partition("=") for word in row)}

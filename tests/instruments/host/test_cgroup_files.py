"""Both versions of cgroups give the same limits. The files are laid out as in the kernel's documentation."""

import random

import pytest

from pgdrill.instruments.host import cgroup


def write(folder, files):
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def v1_files(quota, periods, throttled_us, memory, hits, iops, writes):
    return {
        "cpu.cfs_quota_us": f"{quota or -1}\n",
        "cpu.cfs_period_us": "50000\n",
        "cpu.stat": f"nr_periods {periods + 5}\nnr_throttled {periods}\nthrottled_time {throttled_us * 1000}\n",
        "memory.limit_in_bytes": f"{memory or 9223372036854771712}\n",
        "memory.failcnt": f"{hits}\n",
        "blkio.throttle.write_iops_device": "8:0 7\n" + (f"254:0 {iops}\n" if iops else ""),
        "blkio.throttle.io_serviced": f"254:0 Read 3\n254:0 Write {writes}\n8:0 Write 1\nTotal {writes + 4}\n",
    }


def v2_files(quota, periods, throttled_us, memory, hits, iops, writes):
    return {
        "cpu.max": f"{quota or 'max'} 50000\n",
        "cpu.stat": f"usage_usec 9\nnr_periods {periods + 5}\nnr_throttled {periods}\nthrottled_usec {throttled_us}\n",
        "memory.high": "max\n",
        "memory.max": f"{memory or 'max'}\n",
        "memory.events": f"low 0\nhigh 0\nmax {hits}\noom 0\noom_kill 0\n",
        "io.max": f"8:0 rbps=max wbps=max riops=max wiops=7\n254:0 rbps=max wbps=max riops=max wiops={iops or 'max'}\n",
        "io.stat": f"8:0 wios=1\n254:0 rbytes=1 wbytes=2 rios=3 wios={writes} dbytes=0 dios=0\n",
    }


@pytest.mark.parametrize("files_of", [v1_files, v2_files])
@pytest.mark.parametrize("seed", range(10))
def test_limits_and_their_counters_are_read(tmp_path, files_of, seed):
    generator = random.Random(seed)
    quota, memory, iops = (generator.choice([0, generator.randrange(1000, 1 << 40)]) for _ in range(3))
    periods, throttled_us, hits, writes = (generator.randrange(1 << 40) for _ in range(4))
    own = write(tmp_path / "own", files_of(quota, periods, throttled_us, memory, hits, iops, writes))
    lineage = [own, tmp_path]
    expected = pytest.approx((quota / 50000, periods * 0.05, throttled_us / 1e6))
    assert cgroup.cpu_quotas(lineage) == ({own: expected} if quota else {})
    assert cgroup.memory_limits(lineage) == ({own: (memory, hits)} if memory else {})
    assert cgroup.disk_limits(lineage, ["254:0"]) == ({(own, "254:0", "writes"): (iops, writes)} if iops else {})


@pytest.mark.parametrize(("files_of", "reaches_down"), [(v1_files, False), (v2_files, True)])
def test_a_limit_on_a_cgroup_above_holds_too(tmp_path, files_of, reaches_down):
    pod = write(tmp_path / "pod", files_of(25000, 0, 0, 1 << 30, 0, 300, 0))
    lineage = [write(pod / "container", files_of(0, 0, 0, 0, 0, 0, 0)), pod]
    assert cgroup.cpu_quotas(lineage)[pod].cpus == 0.5
    assert cgroup.memory_limits(lineage)[pod].limit_bytes == 1 << 30
    assert bool(cgroup.disk_limits(lineage, ["254:0"])) == reaches_down


def test_pressure_is_that_of_some_task_and_may_be_missing(tmp_path):
    text = "some avg10=1.00 avg60=0.00 avg300=0.00 total={}\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=7\n"
    totals = {"cpu": 1_000_000, "io": 2_500_000, "memory": 0}
    own = write(tmp_path / "own", {f"{name}.pressure": text.format(total) for name, total in totals.items()})
    assert cgroup.stall_seconds(own) == (1, 2.5, 0)
    assert cgroup.stall_seconds(tmp_path) is None

"""A block in which the host was busy is taken again, and a host that stays busy gets no verdict."""

import itertools
import json
import os
import signal
import subprocess

import psutil
import pytest
from support.collect import ids
from support.programs import eventually, pgdrill

from pgdrill.benchmark.comparison import retakes
from pgdrill.benchmark.loads.placement import split_cores
from pgdrill.instruments.host import machine
from pgdrill.instruments.host.busy import is_busy
from pgdrill.instruments.host.meter import UsageMeter
from pgdrill.instruments.registry import open_run
from pgdrill.runs.schema import HostUsage
from pgdrill.system import cores

QUIET = HostUsage(seconds=1, capacity=2, busy=1.9, other_programs=0.02, steal=0)
BUSY = HostUsage(seconds=1, capacity=2, busy=2, other_programs=1, steal=0, programs=["backup-zip"])


@pytest.mark.parametrize(
    ("cpus", "busy", "others", "steal", "expected"),
    [
        (2, 1.9, 0.06, 0.07, False),
        (2, 2, 0.5, 0, True),
        (2, 1.5, 0, 0.4, True),
        (2, 0.05, 0, 0.02, False),
        (16, 5, 4, 0, False),
        (16, 16, 4, 0, True),
    ],
    ids=["quiet", "neighbour", "steal", "sleepy-load", "spare-cores", "no-spare-cores"],
)
def test_what_counts_as_busy(cpus, busy, others, steal, expected):
    assert is_busy(HostUsage(seconds=1, capacity=cpus, busy=busy, other_programs=others, steal=steal)) == expected


def test_a_busy_program_counts_although_the_load_leaves_it_little_time():
    assert is_busy(HostUsage(seconds=1, capacity=2, busy=2, other_programs=0.07, steal=0, kept_waiting=0.93))
    assert not is_busy(HostUsage(seconds=1, capacity=2, busy=2, other_programs=0.02, steal=0, kept_waiting=0.2))


def test_a_program_that_is_no_descendant_is_counted_and_named(monkeypatch):
    """Other tests' programs may be busier, so there is no limit on how many are named."""
    for limit, value in {"_MAX_NAMES": 10_000, "_MIN_NAMED_SHARE": 0, "_MIN_NAMED_CORES": 0}.items():
        monkeypatch.setattr(f"pgdrill.instruments.host.meter.{limit}", value)
    meter = UsageMeter()
    pid = int(subprocess.check_output(["sh", "-c", "timeout 300 b2sum /dev/zero >/dev/null 2>&1 & echo $!"]))
    try:
        with subprocess.Popen(["sha384sum", "/dev/zero"]) as own:
            [other] = eventually(psutil.Process(pid).children)
            eventually(lambda: other.cpu_times().user > 0.4)
            usage = meter.read()
            own.kill()
    finally:
        os.kill(pid, signal.SIGTERM)
    assert usage.capacity >= usage.busy >= usage.other_programs > 0.3
    assert "b2sum" in usage.programs and "sha384sum" not in usage.programs


@pytest.fixture
def collect(bench, monkeypatch):
    """A real run of four blocks, in which the host's usage is made up. The last of `usages` lasts for good."""

    def run(usages, *arguments, **options):
        readings = itertools.chain(usages, itertools.repeat(usages[-1]))
        monkeypatch.setattr(UsageMeter, "read", lambda meter: next(readings))
        monkeypatch.setattr(retakes, "_is_quiet", lambda: True)
        monkeypatch.setattr("pgdrill.benchmark.comparison.plan.Plan.blocks", 4)
        done = bench.collect("1x1", *arguments, "--format=json", **{"builds": "ab", "allow_busy": False, **options})
        return json.loads(done.stdout), done.stderr

    return run


@pytest.mark.server
def test_a_disturbed_block_is_taken_again_or_else_left_out(collect):
    summary, stderr = collect([BUSY, QUIET, BUSY, BUSY, BUSY, QUIET])
    [comparison], result = summary["comparisons"], summary["results"][0]
    assert stderr.count("This block is taken again") == 3
    assert comparison["ratio"] > 0 and comparison["blocks"] == len(result["block_tps"]) == 3
    assert "blocks-left-out" in ids(result["warnings"]) and "busy-host" not in ids(result["warnings"])
    assert [result["host"][key] for key in ("cpu_busy", "other_programs", "steal")] == pytest.approx([0.95, 0.01, 0])


@pytest.mark.server
def test_a_host_that_stays_busy_gets_no_verdict_and_fails_a_gate(collect, bench):
    summary, stderr = collect([BUSY], "--gate=50", status=1)
    [comparison] = summary["comparisons"]
    assert (comparison["verdict"], comparison["ratio"], comparison["metrics"]) == ("unclear", None, {})
    assert "the gate cannot judge 1x1: other programs (backup-zip) took 50%" in stderr
    assert open_run(bench.out).manifest.usage.programs == ["backup-zip"]
    assert "backup-zip" in (bench.out / "report.html").read_text()


@pytest.mark.server
def test_allow_busy_measures_anyway_and_the_mail_says_so(collect, bench):
    summary, stderr = collect([BUSY], allow_busy=True)
    assert summary["comparisons"][0]["ratio"] > 0 and "taken again" not in stderr
    assert "measured anyway, with --allow-busy" in " ".join(pgdrill("share", bench.out).stdout.split())


@pytest.fixture
def cpu_files(tmp_path, monkeypatch):
    def write(cpus, files):
        for name, value in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{value}\n")
        monkeypatch.setattr(cores, "CPU_FOLDER", tmp_path)
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(cpus)))

    return write


def test_smt_boost_and_the_governor_are_recorded(cpu_files):
    cpu_files(1, {"smt/active": 1, "intel_pstate/no_turbo": 1, "cpu0/cpufreq/scaling_governor": "powersave"})
    host = machine.describe_host()
    assert (host.smt, host.boost, host.governor) == (True, False, "powersave")


@pytest.mark.parametrize(
    ("siblings", "halves"), [(["0,2", "1,3"] * 2, ([0, 2], [1, 3])), (["0-1", "0-1", "2-3", "2-3"], ([0, 1], [2, 3]))]
)
def test_pin_apart_keeps_the_threads_of_a_core_together(cpu_files, siblings, halves):
    cpu_files(4, {f"cpu{cpu}/topology/thread_siblings_list": names for cpu, names in enumerate(siblings)})
    assert split_cores() == halves


def test_pin_apart_is_refused_on_one_core_with_two_threads(cpu_files):
    cpu_files(2, {f"cpu{cpu}/topology/thread_siblings_list": "0-1" for cpu in range(2)})
    assert "needs two cores" in pgdrill("collect", "--pin=apart", status=2).stderr

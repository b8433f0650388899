"""A capture says what it could not measure, and never passes a doubtful number off as a good one."""

import dataclasses
import json
import signal
import subprocess
import time

import psutil
import pytest
from support.probes import last_output, reading, record, rig

from pgdrill.capture.bpftrace import refuse_unsafe_uretprobes
from pgdrill.capture.prerequisites import with_tracefs
from pgdrill.errors import PgdrillError, Unavailable
from pgdrill.instruments.cpu.off_cpu import OffCpuProfiler
from pgdrill.instruments.cpu.on_cpu import CpuProfiler
from pgdrill.instruments.locks.names import variable_address
from pgdrill.instruments.registry import windows_of
from pgdrill.instruments.signals.recorder import SignalCounter
from pgdrill.instruments.syscalls.readings import SyscallCheck, Syscalls
from pgdrill.instruments.syscalls.recorder import SyscallCounter
from pgdrill.instruments.syscalls.syscount import Syscount
from pgdrill.instruments.waits.readings import WaitEvents
from pgdrill.instruments.waits.recorders import WaitSampler
from pgdrill.runs import schema
from pgdrill.system.paths import PROBES
from pgdrill.system.process import spawn

pytestmark = pytest.mark.tracing

# One commit sleeps with WALWriteLock held, so that the others are sure to wait for it.
SLOW_FLUSH = "SET commit_delay = 5000; SET commit_siblings = 0; SELECT pg_logical_emit_message(true, 'x', 'x');"


@pytest.fixture(scope="module")
def server():
    with rig(20) as started:
        yield started


def tracers(name):
    return [child for child in psutil.Process().children() if child.name() == name]


def no_load():
    pytest.fail("there was nothing to record")


def test_a_full_map_warns(server, tmp_path):
    class Small(SyscallCounter):
        max_keys = 32

    result = record(tmp_path, server.cluster.target, [Small], lambda: server.load(1, 50))
    assert any(warning.id == "map-full" and "@calls" in warning.text for warning in result.warnings)


def test_off_cpu_stacks_that_stop_short_warn(server, tmp_path):
    class Shallow(OffCpuProfiler):
        probe = tmp_path / "shallow.bt"

    Shallow.probe.write_text((PROBES / "off-cpu.bt").read_text().replace("ustack(perf, 64)", "ustack(perf, 1)"))
    result = record(tmp_path / "run", server.cluster.target, [Shallow], lambda: server.load(1, 5))
    assert [warning.id for warning in result.warnings] == ["no-frame-pointers"]


def test_a_uprobe_that_does_not_attach_is_not_a_zero(server, tmp_path):
    class Inlined(SignalCounter):
        probe = tmp_path / "inlined.bt"

    Inlined.probe.write_text((PROBES / "signals.bt").read_text().replace("ProcLockWakeup", "NoSuchFunction"))
    result = record(tmp_path / "run", server.cluster.target, [Inlined, WaitSampler], lambda: server.load(1, 5))
    assert "NoSuchFunction" in result.not_measured["signals"]
    assert [warning.id for warning in result.warnings] == ["probe-not-attached"]
    assert [type(item) for item in result.readings] == [WaitEvents]


@pytest.mark.parametrize(("recorder", "name"), [(SignalCounter, "bpftrace"), (CpuProfiler, "perf")])
def test_a_tracer_that_dies_ends_the_window(recorder, name, server, tmp_path):
    def run_load():
        [tracer] = tracers(name)
        tracer.kill()
        time.sleep(60)
        pytest.fail("the window went on")

    with pytest.raises(PgdrillError, match=f"{name}.* was killed by signal 9"):
        record(tmp_path, server.cluster.target, [recorder], run_load)
    assert signal.getsignal(signal.SIGCHLD) == signal.SIG_DFL


def test_a_tracer_that_dies_on_its_way_out_costs_only_its_reading(server, tmp_path):
    class KilledOnStop(SignalCounter):
        def stop(self):
            [tracer] = tracers("bpftrace")
            tracer.kill()

    result = record(tmp_path, server.cluster.target, [KilledOnStop, WaitSampler], lambda: server.load(1, 5))
    assert [warning.id for warning in result.warnings] == ["tracer-died"]
    assert list(result.not_measured) == ["signals"]
    assert reading(result, WaitEvents).samples


def test_a_failed_load_leaves_no_tracer(server, tmp_path):
    def run_load():
        assert tracers("bpftrace")
        raise PgdrillError("pgbench failed")

    with pytest.raises(PgdrillError, match="pgbench failed"):
        record(tmp_path, server.cluster.target, [SyscallCounter, Syscount], run_load)
    assert not tracers("bpftrace") + tracers("syscount")


def test_bcc_disagrees_when_the_cgroup_holds_another_process(server, tmp_path):
    def run_load():
        with spawn(["dd", "if=/dev/zero", "of=/dev/null", "count=20000"], cgroup=server.cluster.target.cgroup) as other:
            other.wait()
        return server.load(1, 5)

    result = record(tmp_path, server.cluster.target, [SyscallCounter, Syscount], run_load)
    assert [warning.id for warning in result.warnings] == ["bcc-disagrees"]


def test_bcc_agrees_when_one_notify_of_few_falls_just_after_the_window(server, tmp_path):
    with server.cluster.target.connect() as session:

        class Late(Syscount):
            def end(self):
                server.notify_and_wait(session)
                super().end()

        def run_load():
            for _ in range(10):
                server.notify_and_wait(session)
            time.sleep(1)
            return schema.Load(seconds=1, transactions=10, notifications=10), {}

        result = record(tmp_path, server.cluster.target, [SyscallCounter, Late], run_load)
    check = reading(result, SyscallCheck)
    assert check.bcc > 1.05 * check.pgdrill
    assert not result.warnings


def test_without_a_cgroup_only_bcc_is_missing(server, tmp_path):
    target = dataclasses.replace(server.cluster.target, cgroup=None)
    result = record(tmp_path, target, [SyscallCounter, Syscount], lambda: server.load(1, 5))
    assert "cgroup" in result.not_measured.pop("syscount")
    assert not result.not_measured
    assert reading(result, Syscalls).calls["notifier"]["kill"] > 0


@pytest.mark.parametrize("pass_name", ["profile", "signals", "syscalls"])
def test_a_server_out_of_reach_is_not_loaded(pass_name, server, tmp_path):
    target = dataclasses.replace(server.cluster.target, postmaster=None, unreachable="it is on another host")
    result = record(tmp_path, target, windows_of([pass_name])[0].recorders, no_load)
    assert result.load is None
    assert set(result.not_measured.values()) == {"it is on another host"}


def test_a_missing_tool_names_its_package(server, tmp_path):
    class Missing(Syscount):
        tool = "no-such-tool"

    assert (
        "install libbpf-tools" in record(tmp_path, server.cluster.target, [Missing], no_load).not_measured["syscount"]
    )


def test_uretprobes_are_refused_where_seccomp_would_crash_the_server(monkeypatch):
    monkeypatch.setattr("pathlib.Path.read_bytes", lambda _: b"Name:\tpostgres\nSeccomp:\t2\n")
    refuse_unsafe_uretprobes(1, "x86_64", "6.1.0-37-amd64")
    refuse_unsafe_uretprobes(1, "aarch64", "6.12.0")
    for fixed in ("6.12.14", "6.12.107+deb13-amd64", "6.13.3-arch1", "6.14.0", "7.0.1"):
        refuse_unsafe_uretprobes(1, "x86_64", fixed)
    for unsafe in ("6.11.0-9-generic", "6.11.11", "6.12.0", "6.12.13-200.fc41", "6.13.2"):
        with pytest.raises(Unavailable, match="seccomp"):
            refuse_unsafe_uretprobes(1, "x86_64", unsafe)


def test_every_probe_runs_by_itself_as_its_header_says(server):
    pid = server.cluster.target.postmaster
    expected = {
        "commit-lock.bt": "@hold_us",
        "function.bt": "@timed",
        "journey.bt": "@commits",
        "lwlock-waits.bt": "@wait_ns",
        "lwlocks.bt": "@hold_ns",
        "off-cpu.bt": "@asleep_ns",
        "reactions.bt": "@delivered",
        "run-queue.bt": "@delay_us",
        "signals.bt": "@sent",
        "syscalls.bt": "@calls",
        "wakeups.bt": "@useful",
    }
    for name, map_name in expected.items():
        [usage] = [line for line in (PROBES / name).read_text().splitlines() if line.startswith("// USAGE: ")]
        command = usage.removeprefix("// USAGE: ").replace("POSTMASTER_PID", str(pid))
        command = command.replace("FUNCTION EMPTY [CALLS_A_SECOND]", "AtCommit_Notify PreCommit_on_commit_actions")
        command = command.replace("ADDRESS", str(variable_address(pid, "my_wait_event_info")))
        argv = ["env", *command.replace("bpftrace", "bpftrace -f json -B line").split()]
        with spawn(with_tracefs(argv), cwd=PROBES, stdout=subprocess.PIPE) as probe:
            assert any(b"Ctrl-C" in line for line in probe.stdout), name
            server.load(*((8, 20, SLOW_FLUSH) if name == "lwlock-waits.bt" else (2, 20)))
            output = last_output(probe)
            maps = {key for line in output.splitlines() if line.strip() for key in json.loads(line)["data"]}
        assert map_name in maps, name
        assert "@ready" not in maps

"""The four traced passes, on real servers, held against counts that are known or that perf stat makes."""

import dataclasses
import time
from collections import Counter

import psutil
import pytest
from support.probes import OWN_CHANNEL, folded, own_copy_of_the_server, perf_stat, reading, record, rig, weight
from support.profiles import sampling_noise

from pgdrill.instruments.cpu.off_cpu import OffCpuProfiler
from pgdrill.instruments.cpu.on_cpu import CpuProfiler
from pgdrill.instruments.cpu.readings import CpuProfile, OffCpuProfile
from pgdrill.instruments.registry import windows_of
from pgdrill.instruments.signals.readings import Signals
from pgdrill.instruments.signals.recorder import SignalCounter
from pgdrill.instruments.syscalls.readings import ContextSwitches, SyscallCheck, Syscalls, Wakeups
from pgdrill.instruments.syscalls.recorder import SyscallCounter, WakeupCounter
from pgdrill.instruments.waits.readings import CommitLock, RunQueue, WaitEvents
from pgdrill.instruments.waits.recorders import CommitLockTimer
from pgdrill.runs.schema import Load
from pgdrill.system.process import run

pytestmark = pytest.mark.tracing


@pytest.fixture(scope="module")
def fan_out():
    with own_copy_of_the_server() as prefix, rig(100, prefix=prefix) as started:
        yield started


@pytest.fixture(scope="module")
def single():
    with own_copy_of_the_server() as prefix, rig(1, prefix=prefix) as started:
        yield started


def recorders(pass_name):
    """Return the recorders of all of a pass's windows, to run together."""
    return [recorder for window in windows_of([pass_name]) for recorder in window.recorders]


def kills_by_cause(signals):
    causes = Counter()
    for kill in signals.kills:
        causes[kill.cause] += kill.count
    return causes


def events(histogram):
    return sum(count for _, _, count in histogram.buckets)


def counted_by_perf(started, event, counts, *load):
    def run_load():
        with perf_stat(started.cluster.target.cgroup, event) as count:
            result = started.load(*load)
        counts.extend(count)
        return result

    return run_load


def test_kills_equal_perf_stat_and_leave_out_another_server(fan_out, single, tmp_path):
    counts = []

    def run_load():
        single.load(5, 50)
        return counted_by_perf(fan_out, "syscalls:sys_enter_kill", counts, 1, 200)()

    result = record(tmp_path, fan_out.cluster.target, recorders("signals"), run_load)
    signals = reading(result, Signals)
    causes = kills_by_cause(signals)
    assert [causes.total()] == counts
    assert 90 * 200 <= causes["notify"] <= 100 * 200  # a listener that has already read a notification is spared
    assert causes["lock_handoff"] == 0
    assert causes["self"] > 0
    assert {(kill.role, kill.signal) for kill in signals.kills if kill.cause == "notify"} == {("notifier", "SIGUSR1")}
    outcomes = [*signals.delivered, *signals.coalesced]
    assert (
        sum(item.count for item in outcomes if (item.role, item.signal) == ("listener", "SIGUSR1")) == causes["notify"]
    )
    assert sum(item.count for item in outcomes) == causes.total()
    assert not result.warnings


def test_contention_shows_as_lock_handoff(single, tmp_path):
    result = record(tmp_path, single.cluster.target, recorders("signals"), lambda: single.load(100, 40))
    causes = kills_by_cause(reading(result, Signals))
    assert 0 < causes["lock_handoff"] <= 100 * 40
    assert 0 < causes["notify"] <= 100 * 40


def test_load_outside_the_window_is_not_counted(single, tmp_path):
    class Noisy(SignalCounter):
        def begin(self):
            single.load(1, 30)

        def end(self):
            single.load(1, 30)

    result = record(tmp_path, single.cluster.target, [Noisy], lambda: single.load(1, 7))
    assert 1 <= kills_by_cause(reading(result, Signals))["notify"] <= 7


def test_syscalls_agree_with_perf_stat(fan_out, tmp_path):
    counts = []
    run_load = counted_by_perf(fan_out, "raw_syscalls:sys_enter", counts, 1, 200)
    syscalls = reading(record(tmp_path, fan_out.cluster.target, [SyscallCounter], run_load), Syscalls)
    total = sum(sum(names.values()) for names in syscalls.calls.values()) + syscalls.connection_calls
    assert total == pytest.approx(counts[0], rel=0.005)
    assert syscalls.calls["notifier"]["kill"] >= 90 * 200


def test_syscalls_agree_with_bcc(fan_out, tmp_path):
    [window] = [window for window in windows_of(["syscalls"]) if window.brief]
    result = record(tmp_path, fan_out.cluster.target, window.recorders, lambda: fan_out.load(1, 200))
    check = reading(result, SyscallCheck)
    assert check.pgdrill > 100 * 200
    assert check.bcc == pytest.approx(check.pgdrill, rel=0.01)
    assert not result.warnings


def test_fan_out_wastes_no_wakeup_and_its_sleeps_agree_with_proc(fan_out, tmp_path):
    """Each NOTIFY waits for the last one's deliveries, so every listener wakes exactly once for it."""

    def sleeps():
        backends = (psutil.Process(listener.pid) for listener in fan_out.listeners.all)
        return sum(backend.num_ctx_switches().voluntary for backend in backends)

    def run_load():
        before = sleeps()
        for _ in range(100):
            fan_out.notify_and_wait(session)
        slept.append(sleeps() - before)
        listeners = {listener.pid: "listener" for listener in fan_out.listeners.all}
        return Load(seconds=1, transactions=100, notifications=100), listeners | {session.info.backend_pid: "notifier"}

    slept = []
    with fan_out.cluster.target.connect(prepare_threshold=None) as session:
        result = record(tmp_path, fan_out.cluster.target, [SyscallCounter, WakeupCounter], run_load)
    assert reading(result, ContextSwitches).voluntary["listener"] == pytest.approx(slept[0], abs=200)
    assert reading(result, Wakeups) == Wakeups(total=100 * 100, wasted=0, notifier_sends=100)


def test_connecting_is_kept_apart(single, tmp_path):
    result = record(tmp_path, single.cluster.target, [SyscallCounter], lambda: single.load(50, 1, "SELECT 1"))
    syscalls = reading(result, Syscalls)
    assert syscalls.connection_calls > 50 * 50
    assert not {"setsid", "exit_group"} & set(syscalls.calls["notifier"])
    assert syscalls.calls["notifier"]["sendto"] >= 50


def test_own_channels_waste_most_wakeups(tmp_path):
    with rig(30, own_channels=True) as started:
        result = record(tmp_path, started.cluster.target, [WakeupCounter], lambda: started.load(3, 200, OWN_CHANNEL))
    wakeups = reading(result, Wakeups)
    assert wakeups.wasted > 0.6 * wakeups.total
    assert 0 < wakeups.total - wakeups.wasted <= 3 * 200


@pytest.mark.parametrize(("server", "load"), [("fan_out", (1, 300)), ("single", (100, 300))])
def test_profile_covers_the_server_and_nothing_else(server, load, request, tmp_path):
    started = request.getfixturevalue(server)
    result = record(
        tmp_path, started.cluster.target, recorders("profile"), lambda: started.load(*load), keep_perf_data=True
    )
    profile = reading(result, CpuProfile)
    assert profile.lost_samples == 0
    assert profile.sampled_seconds / profile.cpu_seconds == pytest.approx(1, abs=sampling_noise(profile.samples))
    stacks = folded(tmp_path, profile)
    # How much time goes to starting and ending backends depends on the machine, and an ending one has no user stack.
    with_user_stack = weight(stacks) - weight(stacks, "do_exit_[k]")
    assert weight(stacks, "main") > 0.85 * with_user_stack
    assert weight(stacks, "notifier", "AtCommit_Notify") > 0
    assert weight(stacks, "listener", "ProcessNotifyInterrupt") > 0
    kept = tmp_path / "raw" / "test.perf.data"
    assert kept.stat().st_mode & 0o077 == 0
    names = run(["perf", "script", "-i", kept, "--show-task-events", "--hide-call-graph", "-F", "comm"]).stdout
    ending = ":-1"  # what perf calls a process that has given up its pid
    assert {line.split()[0] for line in names.splitlines() if line.strip()} - {ending} == {"postgres"}


@pytest.mark.parametrize(("keep", "scope"), [(False, "--all-cpus"), (True, "--pid")])
def test_profile_without_a_cgroup_is_filtered_unless_perf_data_is_kept(single, tmp_path, keep, scope):
    target = dataclasses.replace(single.cluster.target, cgroup=None)
    result = record(tmp_path, target, [CpuProfiler], lambda: single.load(1, 5000), keep_perf_data=keep)
    stacks = folded(tmp_path, reading(result, CpuProfile))
    assert weight(stacks, "notifier", "PostgresMain") > 0
    assert weight(stacks, "listener", "PostgresMain") > 0
    assert bool(list(tmp_path.rglob("*perf.data"))) == keep
    commands = [line for line in (tmp_path / "commands.log").read_text().splitlines() if "perf record" in line]
    assert commands and all(scope in command for command in commands)


def test_waits_pass_times_every_commit(single, tmp_path):
    result = record(tmp_path, single.cluster.target, recorders("waits"), lambda: single.load(50, 100))
    assert not result.not_measured
    assert {warning.id for warning in result.warnings} <= {"no-frame-pointers"}  # which depends on the host's package
    lock = reading(result, CommitLock)
    assert events(lock.wait) == events(lock.hold) == 50 * 100
    queue = reading(result, RunQueue)
    for histogram in (lock.wait, lock.hold, queue.delay):
        lower_bound = sum(low * count for low, _, count in histogram.buckets)
        assert 0 < lower_bound <= histogram.total_us <= sum(high * count for _, high, count in histogram.buckets)
    stacks = folded(tmp_path, reading(result, OffCpuProfile))
    assert weight(stacks, "notifier", "schedule_[k]") > 0
    assert reading(result, WaitEvents).samples


def test_an_untouched_commit_lock_is_empty_not_missing(single, tmp_path):
    result = record(tmp_path, single.cluster.target, [CommitLockTimer], lambda: single.load(2, 20, "SELECT 1"))
    lock = reading(result, CommitLock)
    assert (lock.wait.buckets, lock.hold.buckets, lock.wait.total_us) == ([], [], 0)


def test_sleep_is_clipped_to_the_window_even_when_unfinished(single, tmp_path):
    target, spans = single.cluster.target, []
    with target.connect() as session:
        pid = session.info.backend_pid

        class Early(OffCpuProfiler):
            def begin(self):
                session.execute("SELECT 1")
                time.sleep(0.5)
                spans.append(time.monotonic())

            def end(self):
                spans.append(time.monotonic())
                time.sleep(0.5)

        def run_load():
            time.sleep(0.3)
            return Load(seconds=0.3, transactions=0, notifications=0), {pid: "listener"}

        result = record(tmp_path, target, [Early], run_load)
    slept = weight(folded(tmp_path, reading(result, OffCpuProfile)), "listener") / 1e9
    assert 0.29 <= slept <= spans[1] - spans[0]

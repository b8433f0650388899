"""Reading what bpftrace and bcc print, with no server."""

import gzip
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.programs import FIXTURES

from pgdrill.capture.probe_output import Maps, check_maps, read_maps
from pgdrill.capture.user_stacks import frame_address
from pgdrill.instruments.cpu.on_cpu import buffer_bytes
from pgdrill.instruments.cpu.sample_rate import LIVE_FREQUENCY, frequency_for, seconds_for
from pgdrill.instruments.signals.recorder import count_signals
from pgdrill.instruments.syscalls.names import syscall_names
from pgdrill.live.attach.schedule import PROFILE_MEMORY
from pgdrill.runs.schema import ROLES


def test_an_overflowed_map_warns_with_the_share_lost():
    maps = read_maps(gzip.decompress((FIXTURES / "probes" / "map-overflow.jsonl.gz").read_bytes()).decode())
    [warning] = check_maps(maps, "probe.bt", 4096, {"@s": "@tot"})
    assert warning.id == "map-full"
    assert "56%" in warning.text
    assert [warning.id for warning in check_maps(maps, "probe.bt", 65536, {"@s": "@tot"})] == ["lost-events"]


def test_bpftrace_s_own_report_of_lost_events_warns():
    maps = read_maps('{"type": "lost_events", "data": {"events": 12}}\n')
    assert [warning.id for warning in check_maps(maps, "probe.bt", 4096, {})] == ["lost-events"]


@given(st.dictionaries(st.tuples(st.integers(-5, 2**22), st.integers(0, 500)), st.integers(1, 2**40)), st.data())
def test_maps_read_back_and_a_cut_is_noticed(counts, data):
    entries = {f"{pid},{number}": count for (pid, number), count in counts.items()}
    line = json.dumps({"type": "map", "data": {"@calls": entries, "@all": sum(counts.values())}})
    maps = read_maps(f"ERROR: couldn't set RLIMIT_MEMLOCK\n\n{line}\n")
    assert maps.counts("@calls") == counts
    assert not maps.unreadable_lines
    assert not check_maps(maps, "probe.bt", 4096, {"@calls": "@all"})
    assert read_maps(line[: data.draw(st.integers(1, len(line) - 1))]).unreadable_lines == 1


def test_histogram_buckets_are_half_open():
    buckets = [{"max": -1, "count": 0}, {"min": 0, "max": 0, "count": 2}, {"min": 4, "max": 7, "count": 1}]
    histogram = Maps({"@wait_us": buckets, "@wait_total_ns": 6500}).durations("wait")
    assert (histogram.buckets, histogram.total_us) == ([(0, 1, 2), (4, 8, 1)], 6.5)


def test_causes_on_13_where_latches_use_sigusr1_too():
    roles = {1: "notifier", 2: "notifier", 3: "listener"}
    received = {"3,10,0,0": 10, "99,10,0,0": 2, "2,10,1,0": 6, "3,10,1,0": 3, "98,10,2,0": 1}
    maps = Maps({"@sent": {"1,10,0": 12, "1,10,1": 9, "3,10,2": 1}, "@received": received})
    signals = count_signals(maps, lambda pid: roles.get(pid, "other"))
    assert {(kill.role, kill.cause): kill.count for kill in signals.kills} == {
        ("notifier", "notify"): 10,
        ("notifier", "lock_handoff"): 9,
        ("notifier", "other"): 2,
        ("listener", "other"): 1,
    }


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8), st.sampled_from([10, 23]), st.integers(0, 2))))
def test_every_kill_has_one_cause_and_keeps_its_sender(sent):
    def role(pid):
        return ROLES[pid % 3]

    kills = Counter(f"{sender},{number},{why}" for sender, _, number, why in sent)
    received = Counter(f"{receiver},{number},{why},0" for _, receiver, number, why in sent)
    signals = count_signals(Maps({"@sent": kills, "@received": received}), role)
    by_role = Counter()
    for kill in signals.kills:
        by_role[kill.role] += kill.count
    assert by_role == Counter(role(sender) for sender, *_ in sent)
    to_listeners = sum((role(receiver), number, why) == ("listener", 10, 0) for _, receiver, number, why in sent)
    assert sum(kill.count for kill in signals.kills if kill.cause == "notify") == to_listeners


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("7f9c0f529613 epoll_wait+19 (/usr/lib/libc.so.6)", 0x7F9C0F529613),
        ("7f9c0f529613epoll_wait+19(/usr/lib/libc.so.6)", 0x7F9C0F529613),
        ("7f9c0f5296130x7f9c0f529613([unknown])", 0x7F9C0F529613),
        ("4010aaface+3(/bin/postgres)", 0x4010AA),
        ("1 0x1 ([unknown])", 0),
    ],
)
def test_a_frame_s_address_in_each_version_s_form(line, expected):
    assert frame_address(line, [range(0x400000, 0x500000), range(0x7F9C0F400000, 0x7F9C0F600000)]) == expected


@pytest.mark.parametrize(
    ("machine", "known"),
    [
        ("x86_64", {0: "read", 15: "rt_sigreturn", 44: "sendto", 62: "kill", 232: "epoll_wait", 334: "rseq"}),
        ("aarch64", {22: "epoll_pwait", 63: "read", 79: "newfstatat", 129: "kill", 206: "sendto", 293: "rseq"}),
    ],
)
def test_syscall_names(machine, known):
    assert {**known, 441: "epoll_pwait2"}.items() <= syscall_names(machine).items()


@pytest.mark.parametrize(("seconds", "cpus"), [(60, 2), (600, 2), (30, 64)])
def test_long_windows_bound_perf_data(seconds, cpus):
    assert 3000 < frequency_for(6000, seconds, cpus) * seconds * cpus < 8000


@pytest.mark.parametrize("busy_cpus", [0.3, 0.75, 2, 64])
def test_a_profile_gets_its_samples_at_a_rate_that_perf_can_take_in(busy_cpus):
    seconds = seconds_for(12_000, busy_cpus)
    frequency = frequency_for(12_000, seconds, busy_cpus)
    assert frequency * seconds * busy_cpus == pytest.approx(12_000, rel=0.01)
    assert frequency <= (2699 if busy_cpus < 1 else 4999) and frequency * busy_cpus < 20_200
    assert frequency_for(12_000, 1, 2, limit=LIVE_FREQUENCY) == 397


@pytest.mark.parametrize("cpus", [1, 2, 12, 16, 96, 384])
def test_perfs_buffers_are_bounded_for_all_cpus_together(cpus):
    size = buffer_bytes(LIVE_FREQUENCY, 5, cpus, PROFILE_MEMORY)
    assert size >= 64 << 10 and size * cpus <= 64 << 20 and size.bit_count() == 1


def test_a_clock_that_is_written_as_a_string_is_a_number():
    """bpftrace does that from 0.24, beyond 2**53."""
    maps = read_maps('{"type": "map", "data": {"@since": {"7": "9007199254740993"}, "@names": {"1": "0042"}}}')
    assert (maps.entries("@since"), maps.entries("@names")) == ({"7": 2**53 + 1}, {"1": "0042"})

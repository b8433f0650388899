"""What differs on other hosts, where this one can stand in for them."""

import os
import shutil

import pytest
from support.attach import WITHOUT_ROOT
from support.probes import reading, record, rig
from support.programs import pgdrill, pgdrill_process

from pgdrill.capture.prerequisites import bcc_tool
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.user_stacks import frame_lines
from pgdrill.doctor import packages
from pgdrill.instruments.signals.readings import Signals
from pgdrill.instruments.signals.recorder import SignalCounter, count_signals


def fake_program(folder, monkeypatch, name, script):
    (folder / name).write_text(f"#!/bin/bash\n{script}\n")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.mark.parametrize("name", ["syscount-libbpf", "bpf-syscount"])
def test_bccs_tools_are_found_under_each_systems_name(tmp_path, monkeypatch, name):
    fake_program(tmp_path, monkeypatch, name, "true")
    assert bcc_tool("syscount") == str(tmp_path / name)


@pytest.mark.parametrize(
    ("release", "package"), [("24.04", "linux-tools-common"), ("25.10", "linux-perf"), ("26.04", "linux-perf")]
)
def test_perfs_package_on_ubuntu(monkeypatch, release, package):
    monkeypatch.setattr(packages, "os_release", lambda: {"ID": "ubuntu", "VERSION_ID": release})
    assert packages.tracing_needs()[0].packages.split()[0] == package


@pytest.mark.parametrize(
    ("sent", "received", "seen"),
    [
        ({"1,23,1": 900, "1,23,0": 40}, {"2,23,1,0": 900, "9,23,0,0": 40}, True),
        ({"1,23,0": 940}, {"2,23,0,0": 900, "9,23,0,0": 40}, False),
        ({"1,10,0": 940}, {"2,10,0,0": 900, "9,10,0,0": 40}, False),
        ({"1,23,0": 40}, {"9,23,0,0": 40}, True),
        ({"1,23,0": 900, "9,23,0": 900}, {"9,23,0,0": 900, "1,23,0,0": 900}, True),
    ],
    ids=["called", "inlined", "inlined on 13", "no lock", "a synchronous standby"],
)
def test_hand_offs_are_unmeasured_where_their_function_is_inlined(sent, received, seen):
    maps = Maps({"@sent": sent, "@received": received})
    assert count_signals(maps, lambda pid: "notifier" if pid < 9 else "other").handoffs_seen is seen


def test_a_stack_is_read_however_often_its_white_space_was_escaped():
    text = "\n\t7f6e epoll_wait+19 (libc.so.6)\n\t564b WaitLatch+120 (postgres)\n"
    frames = ["7f6e epoll_wait+19 (libc.so.6)", "564b WaitLatch+120 (postgres)"]
    assert frame_lines(text) == frame_lines(text.encode("unicode_escape").decode()) == frames


@pytest.mark.tracing
def test_a_bpftrace_that_cannot_run_end_still_counts(tmp_path, monkeypatch):
    script = f"""[[ $1 != --version ]] || exec echo bpftrace v0.14.0
! grep -q ^END "$5" || {{ echo 'ERROR: Could not resolve symbol: /proc/self/exe:END_trigger' >&2; exit 1; }}
exec {shutil.which("bpftrace")} "$@"
"""
    fake_program(tmp_path, monkeypatch, "bpftrace", script)
    with rig(1) as server:
        result = record(tmp_path / "run", server.cluster.target, [SignalCounter], lambda: server.load(1, 1))
    assert [kill.count for kill in reading(result, Signals).kills if kill.cause == "notify"] == [1]


@pytest.mark.tracing
def test_doctor_tries_every_probe_and_quotes_the_error_past_the_warnings(tmp_path, monkeypatch):
    script = f"""[[ $5 == */off-cpu.bt ]] || exec {shutil.which("bpftrace")} "$@"
echo 'off-cpu.bt:3:1: ERROR: the real cause' >&2
for line in 1 2 3 4; do printf 'off-cpu.bt:%s:1: WARNING: deprecated\\n    code\\n    ~~~~\\n' $line >&2; done
exit 1
"""
    fake_program(tmp_path, monkeypatch, "bpftrace", script)
    output = " ".join(pgdrill("doctor", status=1).stdout.split())
    assert "bpftrace (off-cpu.bt) cannot attach" in output and "the real cause" in output and "deprecated" not in output


@pytest.mark.tracing
def test_without_root_perfs_refusal_is_one_sentence(tmp_path, monkeypatch):
    words = (
        "Error:\nAccess to performance monitoring is limited.\nConsider adjusting /proc/sys/kernel/perf_event_paranoid"
    )
    fake_program(tmp_path, monkeypatch, "perf", f'[[ $1 == --version ]] || {{ echo "{words}" >&2; exit 255; }}')
    output = " ".join(pgdrill_process("doctor", launcher=WITHOUT_ROOT, status=1).stdout.split())
    assert "perf: kernel.perf_event_paranoid keeps perf record from this user; run pgdrill with sudo" in output

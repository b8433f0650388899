"""The engine takes a new recorder through its steps, and keeps what it returns."""

import re

import pytest
from support.probes import reading, record, rig

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.recorder import Recorder
from pgdrill.errors import Unavailable
from pgdrill.instruments.bill.readings import Counts
from pgdrill.instruments.syscalls.readings import SyscallCheck, Wakeups
from pgdrill.runs.schema import Notice
from pgdrill.system.paths import PROBES

PROBE = """
interval:ms:10
/!@ready/
{ @ready = 1; printf("Ready.\\n"); }

tracepoint:task:task_rename
/pid == $3/
{ @gate++; }

uprobe:$2:Async_Notify
/@gate == 1 && curtask->real_parent->tgid == $1/
{ @notifies[pid] = count(); }
"""


@pytest.mark.tracing
def test_recorders_return_their_readings_and_one_that_fails_keeps_only_its_warnings(tmp_path):
    steps = []

    class First(Recorder):
        tags = ("first",)

        def read(self, window):
            steps.append("read")
            window.save_raw("tool.txt", "output")
            return [SyscallCheck(pgdrill=window.load.transactions, bcc=0)]

    for step in ("launch", "wait_ready", "begin", "end", "stop", "wait_stopped"):
        setattr(First, step, lambda self, step=step: steps.append(step))

    class Failing(Recorder):
        tags = ("failing",)

        def read(self, window):
            yield Counts(name="incomplete", by_role={})
            yield Notice("example", "A doubt.")
            raise Unavailable("not here")

    class Last(ProbeRecorder):
        tags = ("last",)
        probe = tmp_path / "example.bt"

        def interpret(self, maps, window):
            assert window.readings == (SyscallCheck(pgdrill=40, bcc=0),)
            counts = maps.counts("@notifies").items()
            yield Wakeups(total=sum(count for (pid,), count in counts if window.role(pid) == "notifier"), wasted=0)

    Last.probe.write_text(PROBE)
    with rig(1) as server:
        result = record(tmp_path / "run", server.cluster.target, [First, Failing, Last], lambda: server.load(2, 20))
    assert steps == ["launch", "wait_ready", "begin", "end", "stop", "wait_stopped", "read"]
    assert [type(item) for item in result.readings] == [SyscallCheck, Wakeups]
    assert reading(result, Wakeups).total == 40
    assert (result.warnings, result.not_measured) == ([Notice("example", "A doubt.")], {"failing": "not here"})
    assert (tmp_path / "run" / "raw" / "test.tool.txt").read_text() == "output"


def test_each_probe_ends_with_a_block_that_only_clears_maps():
    """For an old bpftrace, the recorder cuts a probe off at its END block."""
    for path in PROBES.glob("*.bt"):
        _, block = path.read_text().split("\nEND\n")
        assert not re.sub(r"clear\(@\w+\);|if \([^)]*\)|[{}\s]", "", block), path.name

"""What was released keeps working: verbs, options, JSON keys, and the base classes of collectors."""

import json

import pytest
from support.interface import interface
from support.probes import reading, record, rig
from support.programs import FIXTURES

from pgdrill.capture.bpftrace import ProbeCollector
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import Collector
from pgdrill.errors import Unavailable
from pgdrill.runs.schema import Notice, SyscallCheck, Wakeups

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


def test_no_verb_option_or_key_has_gone():
    released, now = json.loads((FIXTURES / "interface.json").read_text()), interface()
    assert released.keys() <= now.keys()
    gone = {name: set(words.split()) - set(now[name]) for name, words in released.items()}
    assert not {name: words for name, words in gone.items() if words}


@pytest.mark.tracing
def test_collectors_that_edit_their_capture_still_work(tmp_path):
    steps = []

    class First(Collector):
        tags = ("first",)

        def read(self):
            steps.append("read")
            self.recording.roles[1] = "listener"
            self.recording.warn("mine", "A doubt.")
            self.recording.save_raw("mine.txt", "output")
            self.recording.capture.readings.append(
                SyscallCheck(pgdrill=self.recording.capture.load.transactions, bcc=0)
            )

    for step in ("launch", "wait_ready", "begin", "end", "stop"):
        setattr(First, step, lambda self, step=step: steps.append(step))

    class Refused(Collector):
        tags = ("refused",)

        def launch(self):
            raise Unavailable("not here")

    class Second(ProbeCollector):
        tags = ("second",)
        probe = tmp_path / "mine.bt"

        def interpret(self, maps: Maps):
            [earlier] = self.recording.capture.readings
            earlier.bcc = int(self.recording.role(1) == "listener")
            counts = maps.counts("@notifies").items()
            total = sum(count for (pid,), count in counts if self.recording.role(pid) == "notifier")
            self.recording.capture.readings.append(Wakeups(total=total, wasted=0))

    Second.probe.write_text(PROBE)
    with rig(1) as server:
        result = record(tmp_path / "run", server.cluster.target, [First, Refused, Second], lambda: server.load(2, 20))
    assert steps == ["launch", "wait_ready", "begin", "end", "stop", "read"]
    assert reading(result, SyscallCheck) == SyscallCheck(pgdrill=40, bcc=1)
    assert reading(result, Wakeups).total == 40
    assert (result.warnings, result.not_measured) == ([Notice("mine", "A doubt.")], {"refused": "not here"})
    assert (tmp_path / "run" / "raw" / "test.mine.txt").read_text() == "output"

"""Pausing with SIGSTOP."""

from pgdrill.system.pausing import pauser
from pgdrill.system.process import process_state, spawn


def test_a_process_that_has_exited_does_not_keep_the_next_one_running():
    with spawn(["true"]) as exited, spawn(["sleep", "60"]) as running:
        exited.wait()
        with pauser([exited.pid, running.pid]) as processes:
            processes.pause()
            assert process_state(running.pid) == "T"

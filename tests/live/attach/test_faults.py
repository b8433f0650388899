"""Each fault ends an attach with its cause, keeps what was finished, leaves nothing, and spares the server."""

import contextlib
import os
import signal
import subprocess
import time

import psutil
import pytest
from support.attach import listeners, load, server, start_attach, watch
from support.programs import eventually, pgdrill

from pgdrill.instruments.registry import open_run

pytestmark = pytest.mark.tracing

MONITORS = "FROM pg_stat_activity WHERE application_name = 'pgdrill-monitor'"


@pytest.fixture(scope="module")
def target():
    with server() as started, load(started, "NOTIFY channel", 1, "--rate=500") as notifier:
        yield started
        assert notifier.poll() is None, "the load was disturbed"
        assert "terminated by signal" not in started.log()


@contextlib.contextmanager
def attached(target, out, passes="timing", seconds=300):
    """Yield a running attach, and check afterwards that it left no process and kept its measurements."""
    with start_attach(target.dsn, out, "--passes", passes, "--time", str(seconds)) as process:
        children = psutil.Process(process.pid).children(recursive=True)
        try:
            yield process
        finally:
            process.kill()
    assert children
    eventually(lambda: not any(map(alive, children)))
    run = open_run(out)
    assert not run.manifest.complete
    assert not run.damage
    assert any(item.load for item in run.measurements.values())


def alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def output_tail(process, status=1):
    stderr = process.communicate(timeout=120)[1]
    assert process.returncode == status, stderr
    assert "Traceback" not in stderr
    return stderr


@pytest.mark.parametrize("fault", ["killed", "crash and restart"])
def test_the_server_goes_away(tmp_path, fault):
    with server() as target, listeners(target, 1) as [listener], attached(target, tmp_path) as process:
        os.kill(target.process.pid if fault == "killed" else listener.info.backend_pid, signal.SIGKILL)
        stderr = output_tail(process)
    assert "the server stopped, restarted" in stderr
    assert "the server stopped, restarted" in pgdrill("summary", tmp_path).stdout


def test_a_tracer_dies(target, tmp_path):
    with attached(target, tmp_path) as process:
        children = psutil.Process(process.pid).children(recursive=True)
        [tracer] = [child for child in children if child.name() == "bpftrace" and "notifies.bt" in str(child.cmdline())]
        tracer.kill()
        assert "bpftrace (notifies.bt) was killed by signal 9" in output_tail(process)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_attach_mid_trace_spares_the_server(target, tmp_path, stop):
    with listeners(target, 2), attached(target, tmp_path, "signals") as process:
        eventually(lambda: "signals.bt" in (tmp_path / "commands.log").read_text())
        tracers = psutil.Process(process.pid).children()
        assert "never overwritten" in pgdrill("attach", "--dsn", target.dsn, "--out", tmp_path, status=1).stderr
        process.send_signal(stop)
        output_tail(process, -stop)
        eventually(lambda: not any(map(alive, tracers)))
    eventually(lambda: target.one(f"SELECT count(*) {MONITORS}") == 0)
    assert (tmp_path / "report.html").exists() == (stop == signal.SIGINT)


def test_ctrl_c_keeps_the_window_that_it_cuts_short(target, tmp_path):
    """An hour's attach has untraced windows of half a minute. The first is cut after a few samples of the sessions."""
    samples, started = set(), time.monotonic()

    def sampled_four_times():
        samples.add(target.one(f"SELECT date_trunc('second', max(query_start)) {MONITORS}"))
        return len(samples) >= 4

    with attached(target, tmp_path, seconds=3600) as process:
        eventually(sampled_four_times)
        process.send_signal(signal.SIGINT)
        output_tail(process, -signal.SIGINT)
    [cut] = [
        capture.load
        for capture in open_run(tmp_path).measurements.values()
        if capture.load and capture.pass_name == "timing"
    ]
    assert 0 < cut.seconds < time.monotonic() - started and cut.notifications > 0
    assert "NOTIFY is not this server's problem" in (tmp_path / "summary.txt").read_text()


def test_two_at_once_count_alike_and_a_terminated_listener_is_only_one_fewer(target, tmp_path):
    with listeners(target, 3) as sessions, attached(target, tmp_path / "first"):
        assert target.one(f"SELECT pg_terminate_backend({sessions[0].info.backend_pid})")
        second = watch(target.dsn, tmp_path / "second", "signals", seconds=2)

        def counts():
            return [item.load.listeners for item in open_run(tmp_path / "first").measurements.values() if item.load]

        eventually(lambda: counts()[-1] == 2)
        assert counts()[0] == 3
    assert second["kill_by_cause"]["notify"] == pytest.approx(2, rel=0.1)


def test_the_disk_fills(target, tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path], check=True)
    try:
        with attached(target, tmp_path / "run") as process:
            with pytest.raises(OSError, match="No space"):
                (tmp_path / "ballast").write_bytes(bytes(1 << 20))
            assert "No space left on device" in output_tail(process)
    finally:
        subprocess.run(["umount", tmp_path], check=True)

"""Each fault ends the run with its cause and keeps what was finished. The fixture checks that nothing is left."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time

import psutil
import pytest
from support.collect import ids
from support.programs import PGDRILL, eventually, pgdrill, pgdrill_process

from pgdrill.system import scratch

pytestmark = pytest.mark.server

LOAD = 'pgbench -n -f "$SQL/notify_channel_1.sql"'
POSTMASTER = '"$(head -n 1 "$PGHOST/postmaster.pid")"'
LISTENER = "FROM pg_stat_activity WHERE application_name = 'pgdrill-listener'"
TRACER = r"\S*(bpftrace .*\.bt|perf record) "


def in_the_second_block(bench, fault):
    """A scenario whose measured command does `fault` first, once a block has been finished."""
    return bench.scenario(f"""listeners 1
        load() {{ if [[ -d "$HERE/run/measurements" ]]; then {fault}; fi; {LOAD} "$@"; }}
        measure load
    """)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (f"kill -KILL {POSTMASTER}", "the a server was killed by signal 9"),
        (f"kill -INT {POSTMASTER}", "the a server shut down"),
        (f'kill -KILL "$(psql -Atc "SELECT pid {LISTENER}")"', "was terminated by signal 9"),
        (f'psql -c "SELECT pg_terminate_backend(pid) {LISTENER}"', "lost its connection"),
        ("setsid sleep 600 & sleep 600", "hung in load"),
        ("exit 0", "ended in the middle of `measure`"),
        ("exit 3", "scenario mine failed with status 3"),
    ],
    ids=["server-killed", "server-stopped", "backend-crash", "listener-ended", "hang", "early-exit", "failure"],
)
def test_a_fault_mid_run(bench, fault, message):
    if "setsid" in fault and os.geteuid() != 0:
        pytest.skip("only a cgroup catches a process that leaves its group, and that needs root")
    options = ["--timeout", "5"] if "hung" in message else []
    assert message in bench.collect(in_the_second_block(bench, fault), *options, status=1).stderr
    summary = json.loads(pgdrill("summary", bench.out, "--format", "json").stdout)
    assert len(summary["results"][0]["block_tps"]) == 1
    assert ids(summary["warnings"]) == ["incomplete-run"]


@pytest.mark.parametrize(
    ("script", "status", "message"),
    [
        ('measure pgbench -n -f "$HERE/load.sql"', 1, "division by zero"),
        ("measure pgbench -n -f nowhere.sql", 1, 'could not open file "nowhere.sql"'),
        ("measure true", 1, "did not print one pgbench summary"),
        ("listeners 1", 1, "ended before any `measure`"),
        ("listners 1", 1, "listners: command not found"),
        ("listeners many", 2, "invalid int value"),
        (f"measure {LOAD}\nmeasure {LOAD}", 2, "different --at"),
        (f"setting no_such_thing=1\nmeasure {LOAD}", 1, "unrecognized configuration parameter"),
    ],
)
def test_a_bad_scenario_never_becomes_a_number(bench, script, status, message):
    done = bench.collect(bench.scenario(script, load="SELECT 1/0;"), status=status)
    assert message in done.stderr
    assert not done.stdout and not bench.finished()
    assert "no finished measurement" in pgdrill("summary", bench.out, status=1).stderr


@contextlib.contextmanager
def held_in_the_second_block(bench):
    """A run in a process of its own. Its second block has a server with 100 listeners, and waits there."""
    scenario = bench.scenario(f"""listeners 100
        if [[ -d "$HERE/run/measurements" && -e "$HERE/hold" ]]; then touch "$HERE/held"; sleep 600; fi
        measure {LOAD}
    """)
    (bench.folder / "hold").touch()
    argv = [*PGDRILL, *bench.arguments(scenario, time=1.2)]
    with subprocess.Popen(argv, env=bench.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
        try:
            eventually(lambda: (bench.folder / "held").exists() or run.poll() is not None)
            assert run.poll() is None, run.stderr.read()
            (bench.folder / "hold").unlink()
            yield scenario, run
        finally:
            run.kill()


@pytest.mark.parametrize("stop", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow), signal.SIGKILL])
def test_a_signal_leaves_nothing_and_the_run_resumes(bench, stop):
    with held_in_the_second_block(bench) as (scenario, run):
        assert len(bench.processes()) > 100
        run.send_signal(stop)
        assert run.wait() == -stop
        assert ("--resume" in run.stderr.read()) == (stop != signal.SIGKILL)
    bench.assert_nothing_is_left()
    [first] = (bench.out / "measurements").iterdir()
    kept = first.read_bytes()
    assert "cannot resume" in bench.collect(scenario, "--resume", time=4, status=1).stderr
    [result] = bench.results(scenario, "--resume", time=1.2)
    assert len(result["block_tps"]) == 3
    assert first.read_bytes() == kept


@pytest.mark.tracing
@pytest.mark.parametrize(("victim", "passes"), [("bpftrace", "signals"), ("perf", "profile"), ("pgdrill", "profile")])
def test_a_kill_during_tracing(bench, victim, passes):
    def tracing():
        with contextlib.suppress(psutil.Error):
            commands = {process: " ".join(process.cmdline()) for process in bench.processes()}
            loaded = any(re.match(r"\S*pgbench .* -T ", command) for command in commands.values())
            tracers = [process for process, command in commands.items() if re.match(TRACER, command)]
            return loaded and tracers and tracers[0]

    argv = [*PGDRILL, *bench.arguments("1x1", passes=passes, time=240)]
    with subprocess.Popen(argv, env=bench.env, stderr=subprocess.PIPE, text=True) as run:
        try:
            tracer = eventually(tracing)
            (run if victim == "pgdrill" else tracer).kill()
            run.wait()
        finally:
            run.kill()
        assert victim == "pgdrill" or (run.returncode == 1 and victim in run.stderr.read())


@pytest.mark.tracing
def test_the_next_run_reclaims_what_a_crash_left(bench, monkeypatch):
    """The run makes its cgroups within one of the test's, where no other test's run can tidy up first."""
    with scratch.scratch_cgroup() as parent:
        monkeypatch.setattr(scratch, "cgroup_of", lambda pid: parent)
        stale = [bench.scratch / "pgdrill-scratch-stale", parent / "pgdrill-scratch-stale"]
        for path in stale:
            path.mkdir()
            os.utime(path, (time.time() - 60,) * 2)
        bench.collect("1x1")
        assert not any(path.exists() for path in stale)


def test_two_runs_at_once(bench):
    def warnings_of_a_run_into(name):
        done = bench.collect("1x1", "--out", bench.folder / name, "--format", "json")
        return ids(json.loads(done.stdout)["warnings"])

    with held_in_the_second_block(bench) as (scenario, _):
        assert "another pgdrill is writing" in bench.collect(scenario, "--resume", time=1.2, status=1).stderr
        assert warnings_of_a_run_into("beside") == ["concurrent-run"]
    assert warnings_of_a_run_into("afterwards") == []


@pytest.mark.tracing
@pytest.mark.parametrize("full", ["run", "scratch"])
def test_a_full_disk(bench, full):
    """A small tmpfs, in a mount namespace of the run's own."""
    place, size = (bench.out, "24k") if full == "run" else (bench.scratch, "50m")
    place.mkdir(exist_ok=True)
    script = f'mount -t tmpfs -o size={size} none "$0" && exec "$@"'
    launcher = ["unshare", "--mount", "sh", "-c", script, place]
    done = pgdrill_process(*bench.arguments("1x1", time=4), launcher=launcher, env=bench.env, status=1)
    assert "No space left on device" in done.stderr

"""What an attach counts on a server that was started apart from pgdrill."""

import subprocess

import pytest
from support import incidents
from support.attach import attach, findings, listeners, load, readings, server, watch
from support.incidents import Stage
from support.profiles import sampling_noise
from support.programs import eventually, pgdrill, system_prefix

from pgdrill.instruments.cpu.readings import CpuProfile
from pgdrill.instruments.cpu.sample_rate import LIVE_FREQUENCY
from pgdrill.instruments.host.readings import HostSamples
from pgdrill.instruments.registry import open_run
from pgdrill.instruments.sessions.readings import Sessions, StuckSessions
from pgdrill.instruments.sources.readings import Senders
from pgdrill.instruments.waits.readings import CommitLock, WaitEvents
from pgdrill.runs.schema import Capture

pytestmark = pytest.mark.tracing


@pytest.fixture(scope="module")
def idle_server():
    with server() as started:
        yield started


@pytest.fixture
def target(idle_server):
    """The server. After each test, its sessions are ended and waited for."""
    yield idle_server
    others = "FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
    eventually(lambda: idle_server.one(f"SELECT count(pg_terminate_backend(pid)) {others}") == 0)


def loads(path):
    return [item.load for item in open_run(path).measurements.values() if isinstance(item, Capture) and item.load]


def test_the_bill_is_of_the_chosen_cluster_alone_and_holds_no_secret(target, tmp_path):
    with (
        listeners(target, 50),
        load(target, "NOTIFY channel, 'SECRET-payload' -- SECRET-comment"),
        server() as other,
        listeners(other, 3),
        load(other, "NOTIFY channel", 1, "--rate=100"),
    ):
        result = attach(f"{target.dsn} password=SECRET-word", tmp_path / "run", seconds=6)
    assert result["per_notify"]["sigusr1_sent"] == pytest.approx(50, rel=0.1)
    assert result["kill_by_cause"]["notify"] == pytest.approx(50, rel=0.1)
    assert result["profile"]["coverage"] > 1 - sampling_noise(result["profile"]["samples"])
    assert "fan-out" in findings(result)
    assert "--passes" in result["not_measured"]["syscalls"]
    assert {(window.clients, window.listeners, window.estimated) for window in loads(tmp_path / "run")} == {
        (1, 50, False)
    }

    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert {".html", ".svg", ".folded"} <= {path.suffix for path in files}
    assert not [path for path in files if b"SECRET" in path.read_bytes() or "perf.data" in path.name]
    [hint] = [notice.text for notice in open_run(tmp_path / "run").manifest.warnings]
    assert "-dbgsym=" in hint
    notes = subprocess.check_output(["readelf", "--notes", system_prefix() / "bin" / "postgres"], text=True)
    assert f"Build ID: {open_run(tmp_path / 'run').manifest.builds[0].build_id}\n" in notes


def test_a_busy_neighbour_is_dropped_from_a_profile_of_every_cpu(target, tmp_path):
    """Its frames would have no names in the profile, so only the number of samples can show them."""
    with server() as other, load(other, "SELECT sum(n::numeric) FROM generate_series(1, 100000) n", 2):
        watch(target.dsn, tmp_path, "profile", seconds=3)
    assert "--all-cpus" in (commands := (tmp_path / "commands.log").read_text())
    assert "--pid" not in commands
    [profile] = readings(tmp_path, CpuProfile)
    assert profile.samples < 2 * LIVE_FREQUENCY * profile.cpu_seconds + 15


def test_the_signals_of_passing_backends_are_a_notifiers(target, tmp_path):
    with Stage(target) as stage:
        incidents.passing_backends(stage)
        result = watch(target.dsn, tmp_path, "signals", seconds=4)
    assert result["bill"]["roles"]["notifier"]["kill_by_cause"]["notify"] == pytest.approx(100, rel=0.2)
    assert result["per_notify"]["wasted_wakeups"] == result["per_notify"]["wakeups"] > 0


def test_channels_payloads_senders_and_listeners_are_read_whatever_their_names(target, tmp_path):
    odd = '<b>,"End of window.\n=\u00e9'
    with Stage(target) as stage:
        stage.listeners("till", 3, "sold")
        stage.load("shop", "NOTIFY sold", 1, "--rate=100")
        stage.load("odd", r"""SELECT pg_notify(E'<b>,"End of window.\n=\u00e9', repeat('y', 1234))""", 1, "--rate=50")
        result = attach(target.dsn, tmp_path, "--passes", "timing", "--fail-on", "warning")
    channels = {channel["name"]: channel for channel in result["channels"]}
    assert [who["application"] for who in channels["sold"]["senders"]] == ["shop"]
    assert channels["sold"]["deliveries_per_second"] > 0
    assert (channels[odd]["payload_bytes"], channels[odd]["deliveries_per_second"]) == (1234, 0)
    listening = [(who["application"], who["user"], who["client"]) for who in result["listeners"]]
    assert listening == [("till", "postgres", "local")] * 3
    report = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;," in report and "<b>," not in report


def test_a_finding_fails_the_attach_and_no_name_is_kept_when_names_are_hashed(target, tmp_path):
    with Stage(target) as stage:
        incidents.pileup(stage)
        options = ["--dsn", target.dsn, "--time", 2, "--passes", "timing", "--fail-on", "warning", "--redact"]
        assert "commit-lock" in pgdrill("attach", *options, "--out", tmp_path, status=1).stderr
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".png")
    assert not [name for name in (b"vault", b"rotated", b"user postgres", b"dbname", b'"postgres"') if name in written]
    assert "for the commit lock" in (tmp_path / "charts" / "timeline.svg").read_text()


def test_stuck_listeners_are_named_and_a_bystander_is_not(target, tmp_path):
    with Stage(target) as stage:
        in_transaction = stage.session("a", "LISTEN channel", "BEGIN").info.backend_pid
        unread = stage.session("b", "LISTEN channel", "SELECT 'SQL cannot tell that it listens'").info.backend_pid
        bystander = stage.session("c", "BEGIN; LISTEN uncommitted").info.backend_pid
        stage.load("d", "SELECT pg_notify('channel', repeat(n::text, 7000)) FROM generate_series(1, 2) n", 1, "-R50")
        target.wait_for_event(unread, "ClientWrite")
        texts = findings(watch(target.dsn, tmp_path, "timing", seconds=3))
    assert f"pid {in_transaction}, in a transaction" in texts["stalled-listener"]
    assert f"pid {unread}, blocked on its client" in texts["stalled-listener"]
    assert f"pid {bystander}," not in texts["stalled-listener"]
    stuck_at_the_end = readings(tmp_path, StuckSessions)[-1].sessions
    assert [session.listening for session in stuck_at_the_end if session.pid == bystander] == [None]
    # A window with three calls or fewer may hold only the ends of two transactions.
    estimated = {window.estimated for window in loads(tmp_path) if (window.notifications or 0) > 3}
    assert estimated == {True}, "two calls in one commit may be one message"


def test_other_queries_are_not_counted_as_notify(target, tmp_path):
    with listeners(target, 5), load(target, "SELECT count(*) FROM pg_class WHERE oid = 1259", 4, "--rate=1000"):
        result = watch(target.dsn, tmp_path, "signals", seconds=1)
    assert result["findings"] == []
    assert result["notifications_per_second"] == 0
    assert set(result["per_notify"].values()) == {None}


def test_heavy_passes_are_taken_when_asked_for(target, tmp_path, capfd):
    with listeners(target, 2), load(target, "NOTIFY channel", 1, "--rate=500"):
        result = watch(target.dsn, tmp_path, "syscalls,waits", seconds=1)
    assert "can halve" in capfd.readouterr().err
    assert result["per_notify"]["syscalls"] > 5
    assert result["waits"]["lock_hold"]["count"] > 0
    captures = open_run(tmp_path).measurements.values()
    [timed] = [capture for capture in captures if CommitLock in map(type, capture.readings)]
    probed = set(map(type, timed.readings)) - {HostSamples, Senders, Sessions, StuckSessions, WaitEvents}
    assert probed == {CommitLock}, "any other probe's cost would be part of the hold"

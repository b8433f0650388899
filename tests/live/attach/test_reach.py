"""What is traced must be proved to be the server, and where nothing can be, SQL still gives its part."""

import json
import os

import pytest
from support.attach import (
    CLEAN_ENV,
    OWNER,
    WITHOUT_ROOT,
    free_port,
    listeners,
    open_folder,
    proxy,
    readings,
    server,
    watch,
)
from support.fake_host import path_without
from support.programs import pgdrill, pgdrill_process

from pgdrill.errors import Unavailable
from pgdrill.instruments.registry import open_run
from pgdrill.instruments.sessions.readings import StuckSessions
from pgdrill.live.attach.schedule import Schedule
from pgdrill.postgres.servers.locate import exclusive_cgroup, find_postmaster
from pgdrill.postgres.servers.login import Login
from pgdrill.system.process import spawn
from pgdrill.system.scratch import scratch_cgroup

pytestmark = pytest.mark.server

HBA = """
local all postgres trust
host all postgres 127.0.0.1/32 trust
local all guest scram-sha-256
local all all peer
"""


@pytest.fixture(scope="module")
def target():
    with server(tcp=True, hba=HBA) as started:
        with started.connect() as session:
            session.execute("CREATE ROLE guest LOGIN PASSWORD 'SECRET'; CREATE ROLE daemon LOGIN")
        yield started


def locate(dsn):
    with Login(dsn).connect() as session:
        return find_postmaster(session)


@pytest.mark.parametrize("route", ["", "host=127.0.0.1"])
def test_a_direct_connection_leads_to_the_postmaster(target, route):
    assert locate(f"{target.dsn} {route}") == target.process.pid


def test_a_local_backend_behind_a_proxy_is_not_taken_on_trust(target):
    port = free_port()
    with proxy(target, ("127.0.0.1", port)), pytest.raises(Unavailable, match="proxy"):
        locate(f"{target.dsn} host=127.0.0.1 port={port}")


@pytest.mark.tracing
def test_a_cgroup_is_used_only_while_the_server_has_it_alone(target):
    assert exclusive_cgroup(target.process.pid) is None
    with scratch_cgroup() as cgroup, server(cgroup=cgroup) as alone:
        assert exclusive_cgroup(alone.process.pid) == cgroup
        with spawn(["sleep", "60"], cgroup=cgroup):
            assert exclusive_cgroup(alone.process.pid) is None


def test_sql_alone_sees_a_stuck_session_and_starts_no_tracer(target, tmp_path):
    with open_folder() as folder, proxy(target, f"{folder}/.s.PGSQL.{target.port}"), listeners(target, 1) as [stuck]:
        stuck.execute("BEGIN")
        pid = stuck.info.backend_pid
        result = watch(f"{target.dsn} host={folder}", tmp_path, None, seconds=2)
    sessions = readings(tmp_path, StuckSessions)[-1].sessions
    assert [(session.pid, session.state) for session in sessions] == [(pid, "idle in transaction")]
    assert set(result["per_notify"].values()) == {None}
    assert all("pooler or a proxy" in result["not_measured"][tag] for tag in ("cpu-profile", "signals"))
    assert (tmp_path / "commands.log").read_text() == ""


def summary_of(launcher, dsn, out, **options):
    words = ["attach", "--dsn", dsn, "--time", "1", "--out", out, "--format", "json"]
    [result] = json.loads(pgdrill_process(*words, launcher=launcher, **options).stdout)["results"]
    assert any(event["role"] == "listener" for event in result["waits"]["events"])
    return result


def test_without_root_the_fix_is_named(target):
    with open_folder() as folder, listeners(target, 1):
        folder.chmod(0o777)
        env = {**CLEAN_ENV, "HOME": str(folder)}
        result = summary_of(WITHOUT_ROOT, target.dsn, folder / "run", env=env)
    assert "sudo" in result["not_measured"]["signals"]


@pytest.mark.tracing
def test_from_within_a_pid_namespace_the_fix_is_named(target, tmp_path):
    with listeners(target, 1):
        result = summary_of(["unshare", "--pid", "--fork", "--mount-proc"], target.dsn, tmp_path)
    assert "--pid=host" in result["not_measured"]["signals"]


@pytest.mark.tracing
def test_without_tracers_the_packages_are_named(target, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_without(tmp_path / "bin", "perf", "bpftrace")["PATH"])
    gaps = watch(target.dsn, tmp_path / "run", None, seconds=1)["not_measured"]
    assert "install bpftrace" in gaps["notifications"]
    assert "install linux-perf" in gaps["cpu-profile"]


@pytest.mark.tracing
def test_no_tracer_starts_once_the_time_is_long_spent(target, tmp_path, monkeypatch):
    monkeypatch.setattr(Schedule, "tracing_deadline", lambda *_: 0)
    result = watch(target.dsn, tmp_path, None, seconds=1)
    assert all("too busy" in result["not_measured"][tag] for tag in ("signals", "cpu-profile"))
    assert result["waits"]["events"]
    assert "signals.bt" not in (tmp_path / "commands.log").read_text()


def test_a_service_file_and_pgpass_log_a_plain_role_in(target, tmp_path, monkeypatch):
    (tmp_path / "services").write_text(f"[shop]\nhost={target.folder}\nport={target.port}\nuser=guest\n")
    (tmp_path / "pgpass").write_text("*:*:*:guest:SECRET\n")
    (tmp_path / "pgpass").chmod(0o600)
    for name, value in {"PGSERVICEFILE": tmp_path / "services", "PGPASSFILE": tmp_path / "pgpass"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PGDATABASE", "postgres")
    watch("service=shop", tmp_path / "run", "timing", seconds=1)
    assert [notice.id for notice in open_run(tmp_path / "run").manifest.warnings] == ["hidden-sessions"]


def test_a_wrong_password_is_reported_and_not_shown(target, tmp_path):
    done = pgdrill("attach", "--dsn", f"{target.dsn} user=guest password=SECRET2", "--out", tmp_path / "run", status=1)
    assert "password authentication failed" in done.stderr
    assert "SECRET" not in done.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.tracing
def test_root_can_pass_peer_authentication_as_another_user(target, monkeypatch):
    for name in os.environ.keys() - CLEAN_ENV.keys():
        monkeypatch.delenv(name)
    dsn = f"host={target.folder} port={target.port} dbname=postgres"
    assert "--os-user" in pgdrill("attach", "--dsn", dsn, status=1).stderr
    with Login(dsn, OWNER.pw_name).connect() as session:
        assert session.execute("SELECT current_user::text").fetchall() == [("daemon",)]
    assert os.geteuid() == 0


@pytest.mark.parametrize("options", [["--time", "0"], ["--time", "nan"], ["--passes", "signal"], ["--dsn", "a b"]])
def test_wrong_usage_is_refused_before_connecting(target, options):
    assert options[0] in pgdrill("attach", "--dsn", target.dsn, *options, status=2).stderr

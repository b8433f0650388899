"""An attach names programs and triggers from outside its own database, and hashes them all with --redact."""

import subprocess
import sys

import pytest
from support.attach import attach, server
from support.incidents import TABLE, Stage
from support.programs import eventually

pytestmark = pytest.mark.tracing

CLIENT = """
import sys, time, psycopg
session = psycopg.connect(sys.argv[1], autocommit=True)
session.execute(sys.argv[2])
while True:
    session.execute(sys.argv[3])
    time.sleep(0.02)
"""
PRIVATE = ["warehouse", "parcels", "ParcelSent", "parcelsent", "packer.py", "courier.py", "tell"]


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """Two programs with no application name, the same user and the same address."""
    folder = tmp_path_factory.mktemp("clients")
    with server(tcp=True) as started, Stage(started) as stage:
        stage.sql("CREATE DATABASE warehouse")
        dsn = f"{started.dsn} host=127.0.0.1 dbname=warehouse"
        programs = {
            "packer.py": (
                TABLE.format("parcels", "ParcelSent", "'LITERAL'"),
                "INSERT INTO parcels (body) VALUES ('LITERAL')",
            ),
            "courier.py": ("LISTEN ParcelSent", "SELECT 1 AS unrelated_statement"),
        }
        for name, statements in programs.items():
            (folder / name).write_text(CLIENT)
            client = stage.enter_context(subprocess.Popen([sys.executable, folder / name, dsn, *statements]))
            stage.callback(client.kill)
        working = "SELECT count(*) FROM pg_stat_activity WHERE query ~ '^(INSERT|SELECT 1)' AND datname = 'warehouse'"
        eventually(lambda: started.one(working) == 2)
        yield started


def mismatch(result):
    [finding] = [finding for finding in result["findings"] if finding["id"] == "channel-mismatch"]
    return finding


def stored(out):
    return b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file() and path.suffix != ".html")


def test_programs_ports_and_the_trigger_are_named(target, tmp_path):
    finding = mismatch(attach(target.dsn, tmp_path / "run", "--passes", "timing"))
    [listener] = finding["sessions"]
    assert listener["program"].endswith(" courier.py") and finding["programs"] == [listener["program"]]
    assert listener["port"] == target.one(f"SELECT client_port FROM pg_stat_activity WHERE pid = {listener['pid']}")
    assert f"port {listener['port']}" in finding["text"] and 'packer.py"' in finding["text"]
    assert [(source["name"], source["table"], source["database"]) for source in finding["sources"]] == [
        ("tell", "parcels", "warehouse")
    ]
    rows = [line for line in (tmp_path / "run" / "summary.txt").read_text().splitlines() if line.startswith("[python")]
    assert any("courier.py]" in row for row in rows) and any("packer.py]" in row for row in rows)
    assert b"LITERAL" not in stored(tmp_path / "run") and b"unrelated_statement" not in stored(tmp_path / "run")


def test_redact_hashes_them_and_still_finds_the_mismatch(target, tmp_path):
    finding = mismatch(attach(target.dsn, tmp_path / "run", "--passes", "timing", "--redact"))
    assert finding["sources"] and not finding["sql"]
    contents = stored(tmp_path / "run")
    assert not [name for name in PRIVATE if f'"{name}'.encode() in contents or f'{name}"'.encode() in contents]

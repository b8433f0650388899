"""Clients over TCP and TLS, and a streaming standby, held against the server's own views."""

import json

import psycopg
import pytest
from support.programs import pgdrill, system_prefix

from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.specs import parse_specs
from pgdrill.postgres.servers.cluster import start_cluster

pytestmark = pytest.mark.server

# The measured command fails unless its own session is as expected.
OVER_TCP = """listeners 2 --channel c
psql -Atc "SELECT current_setting('port'), host(client_addr), ssl FROM pg_stat_activity JOIN pg_stat_ssl USING (pid)
    WHERE application_name = 'pgdrill-listener'" >>"$HERE/listeners"
test -f "$PGDATA/PG_VERSION"
measure pgbench -n -f "$HERE/load.sql"
"""
NOTIFY_OVER_TCP = "SELECT pg_notify('c', (1 / (inet_client_addr() IS NOT NULL)::int)::text);"
WITH_STANDBY = """psql -qc 'CREATE TABLE t (n int)'
standby {option}
listeners 1 --channel c
measure pgbench -n -c 4 -f "$HERE/load.sql"
psql -Atc 'SELECT state, sync_state, flush_lsn > checkpoint_lsn + 1000
    FROM pg_control_checkpoint(), pg_stat_replication' >>"$HERE/senders"
"""


@pytest.mark.parametrize(
    ("first_line", "options", "transport"),
    [("", ["--tcp"], "tls"), ("setting listen_addresses=localhost\n", [], "tcp")],
    ids=["option", "setting"],
)
def test_each_server_has_a_port_of_its_own_and_all_clients_use_it(bench, first_line, options, transport):
    scenario = bench.scenario(first_line + OVER_TCP, load=NOTIFY_OVER_TCP)
    results = bench.results(scenario, *options, builds=("a", "b"))
    assert [(result["conditions"]["transport"], result["delivery"]["lost"]) for result in results] == [
        (transport, 0)
    ] * 2
    rows = [line.split("|") for line in (bench.folder / "listeners").read_text().split()]
    assert {(address, ssl) for _, address, ssl in rows} == {("127.0.0.1", "t" if transport == "tls" else "f")}
    assert len({port for port, _, _ in rows} - {"5432"}) >= 2
    assert all(option in json.loads((bench.out / "manifest.json").read_text())["options"] for option in options)


def test_the_port_does_not_let_the_hosts_other_users_in():
    [build] = provide_builds(parse_specs([f"system={system_prefix()}"]), None)
    with start_cluster(build, {"listen_addresses": "127.0.0.1"}, 10) as cluster:
        address = {"host": "127.0.0.1", "port": cluster.port, "user": "pgdrill", "dbname": "postgres"}
        psycopg.connect(**address, passfile=cluster.env["PGPASSFILE"]).close()
        with pytest.raises(psycopg.OperationalError, match="password"):
            psycopg.connect(**address, password="a guess")


@pytest.mark.parametrize(("option", "mode"), [("--sync", "sync"), ("", "async")])
def test_a_standby_streams_the_load_and_is_gone_afterwards(bench, option, mode):
    scenario = bench.scenario(
        WITH_STANDBY.format(option=option), load="BEGIN; INSERT INTO t VALUES (1); NOTIFY c; END;"
    )
    [result] = bench.results(scenario)
    assert set((bench.folder / "senders").read_text().split()) == {f"streaming|{mode}|t"}
    assert result["conditions"]["standby"] == mode and result["delivery"]["lost"] == 0
    assert "standby ran on the same host" in " ".join(pgdrill("summary", bench.out).stdout.split())
    bench.assert_nothing_is_left()


@pytest.mark.parametrize(
    ("script", "message"),
    [("standby --sink", "unrecognized arguments"), ("setting max_wal_senders=0\nstandby", "max_wal_senders above 0")],
)
def test_a_standby_that_cannot_be_had_is_explained(bench, script, message):
    assert message in bench.collect(bench.scenario(script), status=2).stderr

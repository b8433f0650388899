"""A signal is put down to its true cause, whichever session sends it or gets it."""

import pytest
from support.collect import ids, workbench

pytestmark = pytest.mark.tracing

LOAD = 'measure pgbench -n -c 16 -j 2 -f "$HERE/load.sql"'


@pytest.fixture
def bench(tmp_path):
    with workbench(tmp_path) as started:
        yield started


def test_sessions_that_notify_and_listen_are_woken_as_listeners(bench):
    scenario = bench.scenario(LOAD, load="LISTEN inbox_:client_id;\nNOTIFY inbox_:client_id;")
    [result] = bench.results(scenario, passes="signals")
    assert result["kill_by_cause"]["notify"] == pytest.approx(result["per_notify"]["sigusr1_sent"], rel=0.02)
    assert result["kill_by_cause"]["notify"] > 1


def test_a_listener_that_the_script_starts_itself_is_a_listener(bench):
    script = f"""(echo 'LISTEN jobs;'; sleep 600) | psql -q &
        until psql -Atc "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'LISTEN%'" | grep -q 1; do sleep 0.05; done
        {LOAD.replace("-c 16", "-R 100")}"""
    [result] = bench.results(bench.scenario(script, load="NOTIFY jobs;"), passes="signals")
    assert result["kill_by_cause"]["notify"] == pytest.approx(1, rel=0.1)


def test_a_row_locks_hand_offs_are_not_the_commit_locks(bench):
    script = f"psql -qc 'CREATE TABLE tally AS SELECT 0 AS hits'\nlisteners 1\n{LOAD}"
    sql = "BEGIN;\nUPDATE tally SET hits = hits + 1;\nNOTIFY channel_1;\nCOMMIT;"
    [result] = bench.results(bench.scenario(script, load=sql), passes="timing,signals")
    commit_lock = result["waits"]["lock_handoff_kills"]
    other_locks = result["kill_by_cause"]["lock_handoff"] - commit_lock
    assert other_locks > 1 >= commit_lock  # a transaction takes the commit lock once
    assert "commit-lock" not in ids(result["findings"])


def test_deliveries_are_divided_by_the_notifications_that_caused_them(bench):
    [result] = bench.results("1x100")
    [fan_out] = [finding["text"] for finding in result["findings"] if finding["id"] == "fan-out"]
    assert "goes to 100 listeners" in fan_out

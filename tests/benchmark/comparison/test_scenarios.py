"""Scenarios on real servers, untraced."""

import json
import os
import subprocess
import time

import pytest
from support.attach import WITHOUT_ROOT
from support.collect import ids, order_of_turns
from support.programs import pgdrill, pgdrill_process

from pgdrill.benchmark.loads.client.listeners import Listeners
from pgdrill.benchmark.loads.client.program import SOURCE, libpq_flags

pytestmark = pytest.mark.server

THREE_LISTENERS = 'listeners 3 --channel c\nmeasure pgbench -n -f "$HERE/load.sql"\n'
TRIGGER = """psql -q <<'SQL'
CREATE TABLE t (n int);
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql
    AS $$BEGIN PERFORM pg_notify('c', NEW.n::text); RETURN NEW; END$$;
CREATE TRIGGER tell AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION tell();
SQL
"""


def test_the_client_compiles_without_a_warning(tmp_path):
    flags = ["-O2", "-std=c11", "-Wall", "-Wextra", "-Werror", *libpq_flags()]
    done = subprocess.run(["cc", SOURCE, "-o", tmp_path / "client", *flags], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("setup", "sql", "each"),
    [
        ("", "SELECT pg_notify('c', n::text) FROM generate_series(1, 4) n;", 4),
        ("", "BEGIN;\nNOTIFY c, 'same';\nNOTIFY c, 'same';\nCOMMIT;", 1),
        ("", "BEGIN;\nNOTIFY c, 'undone';\nROLLBACK;\nNOTIFY c;", 1),
        (TRIGGER, "INSERT INTO t VALUES (1), (2);", 2),
        ("", "SELECT 1;", 0),
    ],
    ids=["several", "folded", "rolled-back", "trigger", "none"],
)
def test_notifications_are_counted_not_assumed(bench, setup, sql, each):
    [result] = bench.results(bench.scenario(setup + THREE_LISTENERS, load=sql))
    transactions = sum(bench.transactions_by_block())
    assert result["notifications_per_transaction"] == each
    assert result["delivery"]["expected"] == result["delivery"]["received"] == 3 * each * transactions
    assert result["bill"]["unit"] == ("NOTIFY" if each else "transaction")
    assert (result["per_notify"]["cpu_us"] is None) == (each == 0)
    assert result["per_notify"]["kill"] is None
    assert "--passes" in result["not_measured"]["signals pass"]


def test_receipts_that_arrive_while_pgdrill_is_held_up_are_counted(bench, monkeypatch):
    """Two calls in a transaction make pgdrill repeat them, to tell folded notifications from lost ones."""
    tally = Listeners.tally

    def held_up(listeners):
        counted = tally(listeners)
        time.sleep(0.06)
        return counted

    monkeypatch.setattr(Listeners, "tally", held_up)
    script = 'listeners 3 --channel c --drain 50ms\nmeasure pgbench -n -f "$HERE/load.sql"\n'
    scenario = bench.scenario(script, load="BEGIN;\nNOTIFY c, 'same';\nNOTIFY c, 'same';\nCOMMIT;")
    [result] = bench.results(scenario)
    delivery = result["delivery"]
    assert (delivery["expected"], delivery["lost"]) == (delivery["received"], 0)


def test_a_load_that_only_sometimes_notifies_is_an_estimate(bench):
    [result] = bench.results(bench.scenario(THREE_LISTENERS, load="SELECT pg_notify('c', '') WHERE random() < 0.3;"))
    assert result["notifications_per_transaction"] == pytest.approx(0.3, abs=0.15)
    assert result["delivery"]["expected"] is None
    assert "estimated-notifications" in ids(result["warnings"])


def test_order_is_checked_and_the_check_can_fail(bench):
    """In the second scenario, each transaction announces itself only after a later one has."""
    sql = "SELECT txid_current() AS early \\gset\nSELECT pg_notify('channel_1', txid_current()::text);\n"
    script = 'listeners 2 --check-order\nmeasure pgbench -n -f "$HERE/load.sql"\n'
    late = bench.scenario(script, load=sql + "NOTIFY channel_1, ':early';")
    honest, shuffled = bench.results("ordering", late, "--param", "clients=4")
    assert (honest["delivery"]["out_of_order"], honest["delivery"]["lost"]) == (0, 0)
    assert 0 < honest["delivery"]["latency"]["p50_us"] <= honest["delivery"]["latency"]["max_us"]
    assert shuffled["delivery"]["out_of_order"] == shuffled["delivery"]["received"] / 2
    assert "out-of-order" in ids(shuffled["warnings"])


def test_servers_are_private_unprivileged_durable_and_big_enough(bench):
    query = "SELECT current_setting('listen_addresses'), current_setting('fsync'), current_setting('work_mem')"
    script = f"""setting work_mem=1MB
        listeners 300 --channel "a b';--{{n}}"
        psql -Atc "{query}" >"$HERE/settings"
        stat -c %u "/proc/$(head -n 1 "$PGHOST/postmaster.pid")" >"$HERE/owner"
        measure pgbench -n -f "$HERE/load.sql"
    """
    [result] = bench.results(bench.scenario(script, load='NOTIFY "a b\';--299";'), "--set", "work_mem=7MB")
    assert (bench.folder / "settings").read_text() == "|on|7MB\n"
    assert int((bench.folder / "owner").read_text()) != 0
    assert result["delivery"]["received"] == result["delivery"]["expected"] > 0


def test_idle_listeners_stop_cleanly_at_the_connection_limit(bench):
    results = bench.results("idle-listeners", "--param", "step=10", "--set", "max_connections=28")
    assert [result["params"]["idle"] for result in results] == ["0", "10", "20"]
    assert "connection-limit" in ids(results[-1]["warnings"])
    assert all(result["notifications_per_transaction"] == 2 for result in results)


@pytest.mark.parametrize(
    ("name", "each"),
    [
        ("100x100", 1),
        ("100x100-own", 1),
        ("insert-notify", 1),
        ("trigger", 10),
        ("large-payload", 1),
        ("many-channels", 1),
    ],
)
def test_a_shipped_scenario_delivers_all_that_it_sends(bench, name, each):
    assert_all_was_delivered(*bench.results(name), each)


def assert_all_was_delivered(result, each):
    assert result["notifications_per_transaction"] == each
    assert result["delivery"]["received"] == result["delivery"]["expected"] > 0
    assert result["delivery"]["latency"]["p50_us"] > 0
    assert not {"estimated-notifications", "nothing-received"} & set(ids(result["warnings"]))


def test_shipped_scenarios_count_each_group_of_listeners(bench):
    two_databases, slow_listener = bench.results("two-databases", "slow-listener")
    for result in (two_databases, slow_listener):
        assert_all_was_delivered(result, 1)
    here, elsewhere = two_databases["delivery"]["groups"]
    assert (here["received"] > 0, elsewhere["received"], elsewhere["expected"]) == (True, 0, 0)
    prompt, slow = slow_listener["delivery"]["groups"]
    assert prompt["received"] == 10 * slow["received"] == prompt["expected"]
    assert slow["latency"]["p50_us"] > 50_000, "it reads every 300 ms"


def test_listen_churn_is_billed_by_the_transaction(bench):
    [result] = bench.results("listen-churn")
    assert result["bill"]["unit"] == "transaction" and "nothing-received" not in ids(result["warnings"])


def test_the_drain_parameter_makes_any_scenarios_listeners_read_by_the_clock(bench):
    [result] = bench.results("1x1", "--param", "drain=300ms")
    assert "read by the clock" in result["conditions"]["reason"]
    assert result["delivery"]["received"] == result["delivery"]["expected"] > 0
    assert result["delivery"]["latency"]["p50_us"] > 50_000


def test_turns_alternate_in_an_order_that_the_seed_fixes(bench):
    """The number of rounds depends on the host's speed, so only the first two are compared."""

    def rounds(seed, name):
        bench.collect("1x1", "--seed", seed, "--out", bench.folder / name, builds="ab", time=0.8)
        order = order_of_turns(bench.folder / name, "1x1.block-0")
        return [order[number] + order[number + 1] for number in (0, 2)]

    assert rounds(2, "first") == rounds(2, "again") == ["ab", "ba"]
    assert rounds(3, "other") == ["ba", "ab"]


def test_longer_turns_can_be_asked_for(bench):
    [result] = bench.results("1x1", "--slice", "1", time=2)
    assert len(result["block_tps"]) == 2
    assert order_of_turns(bench.out, "1x1.block-0") == ["a"]


def test_without_root_it_gives_what_it_can(bench):
    out = bench.scratch / "run"
    arguments = [*bench.arguments("1x1", builds="ab", passes="timing,signals,waits"), "--out", out, "--format", "json"]
    env = {**bench.env, "PGDRILL_CACHE": str(bench.scratch / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    done = pgdrill_process(*arguments, launcher=WITHOUT_ROOT, env=env)
    subprocess.run(["rm", "-r", out, env["PGDRILL_CACHE"]], check=True)
    summary = json.loads(done.stdout)
    result = summary["results"][0]
    assert result["tps"]["mean"] > 0 and result["per_notify"]["cpu_us"] > 0 and result["waits"]["events"]
    assert result["delivery"]["received"] == result["delivery"]["expected"] > 0
    assert result["per_notify"]["kill"] is None
    assert "root" in result["not_measured"]["signals"]
    assert len(summary["comparisons"]) == 1
    assert result["conditions"]["method"] == "steady"


@pytest.mark.tracing
def test_the_folder_belongs_to_the_caller_of_sudo_and_holds_no_secret(bench):
    env = {**bench.env, "SUDO_UID": "4321", "SUDO_GID": "4321", "PGPASSWORD": "s3cret-word"}
    scenario = bench.scenario(THREE_LISTENERS.replace("-n", "-n -r"), load="NOTIFY c, 'a-payload';")
    pgdrill(*bench.arguments(scenario, passes="timing,profile,waits"), env=env)
    paths = [bench.out, *bench.out.rglob("*")]
    assert {os.lstat(path).st_uid for path in paths} == {4321}
    files = [path for path in paths if path.is_file()]
    assert not [path for path in files if b"s3cret" in path.read_bytes() or "perf.data" in path.name]
    assert [path.parent.name for path in files if b"a-payload" in path.read_bytes()] == ["inputs"]

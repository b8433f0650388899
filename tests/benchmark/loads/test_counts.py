"""Counts that hold for any load: a rare case is no loss, and a loss is not explained away."""

import pytest
from support.collect import ids
from support.programs import pgdrill

from pgdrill.benchmark.loads.delivery import check_delivery

pytestmark = pytest.mark.server

LOAD = 'measure pgbench -n -f "$HERE/load.sql"'
SEQUENCE = "psql -qc 'CREATE SEQUENCE s'\n"
FAULT_WARNINGS = {"lost-notifications", "duplicated-notifications", "listener-stalled"}


@pytest.mark.parametrize(
    ("sql", "usually", "rarely"),
    [
        (
            "SELECT pg_notify('channel_1', g::text) FROM nextval('s') n,"
            " generate_series(1, CASE WHEN n % 400 = 0 THEN 201 ELSE 1 END) g;",
            1,
            201,
        ),
        ("SELECT nextval('s') AS n \\gset\n\\if :n % 400 != 0\nNOTIFY channel_1;\n\\endif", 1, 0),
        ("SELECT pg_notify('channel_1', '') FROM nextval('s') n WHERE n % 400 = 0;", 0, 1),
    ],
    ids=["rare-burst", "rare-silence", "rare-notify"],
)
def test_a_case_that_the_census_misses_is_counted_and_is_no_fault(bench, sql, usually, rarely):
    """One transaction in 400 is the rare one. Each block may hold one more or fewer of those than its share."""
    [result] = bench.results(bench.scenario(f"{SEQUENCE}listeners 2\n{LOAD}", load=sql), time=1)
    mean, measured = usually + (rarely - usually) / 400, result["notifications_per_transaction"]
    assert measured != usually
    assert measured == pytest.approx(mean, abs=abs(rarely - usually) / min(bench.transactions_by_block()))
    assert [result["delivery"][key] for key in ("expected", "lost", "duplicated")] == [None] * 3
    assert "estimated-notifications" in ids(result["warnings"])
    assert not {*FAULT_WARNINGS, "nothing-received"} & set(ids(result["warnings"]))


def test_a_rare_burst_that_nobody_hears_is_an_estimate(bench):
    sql = "SELECT pg_notify('c', g::text) FROM nextval('s') n, generate_series(1, 1 + (n % 400 = 0)::int * 200) g;"
    [result] = bench.results(bench.scenario(SEQUENCE + LOAD, load=sql))
    assert "estimated-notifications" in ids(result["warnings"])


def test_listeners_in_another_database_expect_nothing(bench):
    script = f"psql -qc 'CREATE DATABASE other'\nlisteners 20\n{LOAD} other"
    [result] = bench.results(bench.scenario(script, load="NOTIFY channel_1;"))
    assert [result["delivery"][key] for key in ("expected", "received", "lost")] == [0, 0, 0]
    [warning] = [notice for notice in result["warnings"] if notice["id"] in {*FAULT_WARNINGS, "nothing-received"}]
    assert "in the database other" in warning["text"]


def test_connecting_for_each_transaction_is_a_constant_load(bench):
    [result] = bench.results(bench.scenario(f"listeners 2\n{LOAD} -C", load="NOTIFY channel_1;"))
    assert result["delivery"]["expected"] == result["delivery"]["received"] > 0
    assert result["delivery"]["latency"]["p50_us"] > 0
    assert "estimated-notifications" not in ids(result["warnings"])


def test_listeners_have_the_channels_and_the_database_that_they_were_given(bench):
    script = f"""psql -qc 'CREATE DATABASE other'
        listeners 1 --channel a --channel b --name both
        listeners 2 --channel b --channels 3 --name own
        PGDATABASE=other listeners 1 --channel a --name variable
        listeners 1 --channel a --database other
        {LOAD}"""
    [result] = bench.results(bench.scenario(script, load="NOTIFY a;\nNOTIFY b;\nNOTIFY own_2_2;"))
    received = {group["name"]: group["received"] for group in result["delivery"]["groups"]}
    sent = received["both"] // 2
    assert sent > 0 and received == {"both": 2 * sent, "own": 3 * sent, "variable": 0, "": 0}
    assert result["delivery"]["expected"] == 5 * sent


def test_a_script_that_prints_is_not_hung(bench):
    """In its first block, the script takes longer than the timeout to reach its `measure`."""
    script = f'[[ -d "$HERE/run/measurements" ]] || for _ in {{1..12}}; do echo loading; sleep 0.5; done\n{LOAD}'
    assert bench.results(bench.scenario(script, load="SELECT 1;"), "--timeout", "5")[0]["tps"]["mean"] > 0


def test_a_load_that_does_not_notify_is_reported_per_transaction(bench):
    bench.collect(bench.scenario("pgbench -i -q\nmeasure pgbench -n -S"), passes="timing,waits")
    text = pgdrill("summary", bench.out).stdout
    assert "the cost of one transaction" in text and "n/a" not in text and "notifier" not in text
    assert "per NOTIFY (us)" not in (bench.out / "report.html").read_text()


FAULTY = """--- a/src/backend/commands/async.c
+++ b/src/backend/commands/async.c
@@ -2409,2 +2409,7 @@
 {
+\tstatic int\tseen;
+
+\tif (strcmp(channel, "lossy") == 0 ? ++seen % 2 == 0 : strcmp(channel, "stalls") == 0 && ++seen > 400)
+\t\treturn;
+
 \tif (whereToSendOutput == DestRemote)
"""


@pytest.fixture
def faulty(bench):
    """The one build of a run loses every other notification on one channel, and all after the 400th on another."""

    def result(script, sql):
        (bench.folder / "faulty.patch").write_text(FAULTY)
        build = f"faulty={bench.folder / 'faulty.patch'}"
        return bench.results(bench.scenario(script, load=sql), "--build", build, builds=())[0]

    return result


@pytest.mark.compiles
def test_a_loss_is_not_taken_for_the_folding_of_duplicates_or_for_a_stall(faulty, monkeypatch):
    def check_after_a_slow_exit(run, *arguments):
        run.ended += 5
        return check_delivery(run, *arguments)

    monkeypatch.setattr("pgdrill.benchmark.loads.steady.check_delivery", check_after_a_slow_exit)
    result = faulty(
        f"listeners 1 --channel lossy\n{LOAD}", "SELECT pg_notify('lossy', g::text) FROM generate_series(1, 4) g;"
    )
    assert result["notifications_per_transaction"] == 4
    assert result["delivery"]["lost"] == result["delivery"]["received"] > 0
    assert FAULT_WARNINGS & set(ids(result["warnings"])) == {"lost-notifications"}


@pytest.mark.compiles
def test_a_listener_that_stops_is_named_though_the_census_saw_no_fault(faulty):
    script = f"listeners 1 --channel stalls --name stuck\nlisteners 1 --channel fine\n{LOAD}"
    result = faulty(script, "SELECT pg_notify(c, '') FROM unnest('{stalls,fine}'::text[]) c;")
    assert [group["lost"] > 0 for group in result["delivery"]["groups"]] == [True, False]
    [warning] = [notice for notice in result["warnings"] if notice["id"] == "listener-stalled"]
    assert "of the group stuck" in warning["text"]


@pytest.mark.parametrize("options", ["", "-n -d postgres", "-nd postgres", "-n --dbname=postgres", "-n --max-tries=0"])
def test_pgbench_may_be_called_as_people_call_it(bench, options):
    [result] = bench.results(bench.scenario(f'listeners 1\nmeasure pgbench {options} -f "$SQL/notify_channel_1.sql"'))
    assert result["delivery"]["received"] == result["delivery"]["expected"] > 0
    assert result["conditions"]["method"] == "steady"
    assert "pgbench -d" not in (bench.out / "commands.log").read_text().replace("-n ", "")


def test_commits_that_fail_to_serialize_are_no_loss(bench):
    sql = """BEGIN ISOLATION LEVEL SERIALIZABLE;
        UPDATE t SET n = (SELECT sum(n) % 7 FROM t) WHERE id = :client_id;
        NOTIFY channel_1;
        COMMIT;"""
    script = f"psql -qc 'CREATE TABLE t AS SELECT id, 1 AS n FROM generate_series(0, 3) id'\nlisteners 1\n{LOAD} -c 4"
    [result] = bench.results(bench.scenario(script, load=sql))
    assert "failed-transactions" in ids(result["warnings"]) and not FAULT_WARNINGS & set(ids(result["warnings"]))

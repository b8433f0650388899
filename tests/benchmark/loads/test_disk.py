"""The verb `disk`, held against the clock of a session that pgdrill does not time."""

import pytest

pytestmark = pytest.mark.server

# One client has a flush for each commit. The script first times ten of them.
SCENARIO = """disk {options}
psql -qc 'CREATE TABLE t (n int)'
psql -qAt -o "$HERE/took" <<'SQL'
SELECT clock_timestamp() AS started \\gset
SELECT 'INSERT INTO t VALUES (1)' FROM generate_series(1, 10) \\gexec
SELECT extract(epoch FROM clock_timestamp() - :'started');
SQL
echo 'INSERT INTO t VALUES (1)' >"$PGDRILL_SCRATCH/load.sql"
measure pgbench -n -f "$PGDRILL_SCRATCH/load.sql"
"""


@pytest.mark.parametrize(("options", "least_seconds"), [("--flush 20ms", 0.12), ("--flushes 30", 0.2)])
def test_commits_are_as_slow_as_the_disk_that_was_asked_for(bench, options, least_seconds):
    [result] = bench.results(bench.scenario(SCENARIO.format(options=options)))
    assert float((bench.folder / "took").read_text()) > least_seconds
    assert result["tps"]["mean"] < 65
    assert result["conditions"]["method"] == "restarted" or result["conditions"]["long_turns"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("disk --flush 5", "such as 2.5ms"),
        ("disk --flushes nan", "from 1 to 1,000,000"),
        ("disk --flush 1ms\ndisk --flush 2ms", "only one"),
    ],
)
def test_a_disk_that_cannot_be_had_is_explained(bench, script, message):
    assert message in bench.collect(bench.scenario(script), status=2).stderr

"""pg_stat_lock, which no served release has yet: a view with its columns stands in for it."""

import pytest
from support.attach import server, watch
from support.programs import pgdrill
from support.recordings import edit_readings, results_of, unpack

STAND_IN = """
CREATE VIEW pg_catalog.pg_stat_lock AS
SELECT * FROM (VALUES ('relation', 9::int8, 9000::float8, now()), ('object', 7, 12500, '2026-03-01 10:00+00'))
    AS counted (locktype, waits, wait_time, stats_reset)
"""


@pytest.mark.server
def test_a_healthy_attach_tells_of_earlier_waits(tmp_path):
    with server(allow_system_table_mods="on") as target:
        with target.connect() as session:
            session.execute(STAND_IN)
        watch(target.dsn, tmp_path / "run", "timing", seconds=1)
    printed = " ".join(pgdrill("summary", tmp_path / "run", "--table", "findings").stdout.split())
    assert "7 waits for a lock on an object, such as the commit lock, took over 1 s since 2026-03-01 10:00" in printed


def test_a_pileup_quotes_the_waits_that_were_counted_meanwhile_across_a_reset(tmp_path):
    run, counted = unpack("pileup-by-sql", tmp_path), {}
    edit_readings(run, "wait-events", lambda reading: counted.update({row["at"]: None for row in reading["samples"]}))
    counted |= zip(sorted(counted), [(100, 1), (104, 1), (2, 2)], strict=False)

    def add_counts(reading):
        for sample in reading["samples"]:
            if counted[sample["at"]]:
                count, since = counted[sample["at"]]
                sample["long_waits"] = {"count": count, "seconds": 1.5 * count, "since": since, "min_seconds": 1}

    edit_readings(run, "wait-events", add_counts)
    [text] = [finding["text"] for finding in results_of(run)[0]["findings"] if finding["id"] == "commit-lock"]
    assert "6 waits for a lock on an object took over 1 s meanwhile, 1.5 s on average" in text

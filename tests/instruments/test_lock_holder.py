"""The profile under the commit lock, on a real server whose holder sleeps for a known time."""

import json

import pytest
from support.programs import pgdrill

from pgdrill.profiles.readers.perf_data import _SampleFilter

SCRIPT = """setting commit_delay=3000 commit_siblings=0
psql -qc 'CREATE TABLE t (n int)'
measure pgbench -n -c 3 -f "$HERE/load.sql"
"""
SLEEP_AND_THEN_COMMIT = "BEGIN; INSERT INTO t VALUES (1); SELECT pg_sleep(0.002), pg_notify('c', ''); END;"


@pytest.mark.tracing
def test_a_sleep_in_the_commit_is_under_the_lock_and_one_before_it_is_not(bench):
    bench.collect(bench.scenario(SCRIPT, load=SLEEP_AND_THEN_COMMIT), passes="waits")
    printed = pgdrill("top", bench.out, "--under-lock", "--limit", 0, "--format", "json").stdout
    rows = {row["function"]: row for row in json.loads(printed)["tables"][0]["rows"]}
    assert not {"pg_sleep", "asleep in epoll_wait", "PortalRun"} & rows.keys()
    assert rows.keys() & {"asleep in select", "asleep in clock_nanosleep"} and "lock hand-off" in rows


@pytest.mark.parametrize("lines_per_block", [1, 2, 5, 100])
def test_samples_are_chosen_by_pid_and_time_wherever_the_text_is_cut(lines_per_block):
    def sample(pid, nanoseconds):
        return f"post gres {pid}/{pid} [001] 7.{nanoseconds:09}: 200 cpu-clock:\n\t1a f{nanoseconds} (/x)\n\n"

    lost = "postgres 6/6 [001] 7.000000004: PERF_RECORD_LOST lost 3\n"
    lines = (sample(5, 1) + sample(5, 2) + sample(6, 3) + lost + sample(5, 5)).encode().splitlines(keepends=True)
    only = _SampleFilter(lambda pid, time: pid == 5 and time > 7_000_000_001)
    blocks = (b"".join(lines[start : start + lines_per_block]) for start in range(0, len(lines), lines_per_block))
    assert b"".join(map(only, blocks)).decode() == sample(5, 2) + lost + sample(5, 5) and only.skipped == 2

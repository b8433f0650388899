"""What the passes show of a build that takes no commit lock."""

import json

import pytest
from support.attach import server, watch
from support.collect import workbench
from support.incidents import Stage

from pgdrill.capture.probe_output import read_maps
from pgdrill.instruments.journey.recorder import Events
from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.specs import parse_specs


def test_waiting_behind_a_slower_commit_is_committing_and_not_reading():
    def printed(name, entries):
        return json.dumps({"type": "map", "data": {name: entries}})

    def commit(pid, written, marked):
        return [pid, 1000, 0, 0, 1000 * written, 1000 * (marked + 1), 1000 * marked]

    lines = [
        printed("@commits", {"7": commit(100, 10, 500), "8": commit(101, 20, 30)}),
        printed("@wakes", {"5,40000": 32000, "5,510000": 502000}),
        printed("@reads", {"5,7": 515000, "5,8": 520000}),
        printed("@sends", {"5,530000": 1}),
    ]
    assert Events(read_maps("\n".join(lines)), 0).trip(5, 8).times[2:] == [20, 501, 502, 510, 520, 530]


@pytest.mark.slow
@pytest.mark.tracing
@pytest.mark.compiles
def test_the_cost_of_going_through_wal_is_shown(tmp_path):
    provide_builds(parse_specs(["stock", "notify-through-wal"]), None)
    with workbench(tmp_path) as bench:
        words = ["1x1", "--build=stock", "--build=notify-through-wal"]
        bench.collect(*words, builds=(), passes="timing,signals,locks,journey", time=2)
        stock, wal = json.loads((bench.out / "summary.json").read_text())["results"]
        text = (bench.out / "summary.txt").read_text()
    # A commit record is 34 bytes and takes up 40. The patch adds 12 to it, and a record of 62 for the notification.
    assert [result["bill"]["wal_bytes"] for result in (stock, wal)] == pytest.approx([40, 48 + 64], rel=0.1)
    inserts = [
        lock["acquires_per_notify"]
        for result in (stock, wal)
        for lock in result["locks"]
        if lock["name"] == "WALInsert"
    ]
    assert inserts == pytest.approx([1, 2], rel=0.1)
    assert wal["journey"]["followed"] > 10 * wal["journey"]["unmatched"]
    assert "\nWAL bytes " in text
    assert "\nWALInsert " in text.partition("LWLocks by build")[2].partition("LWLocks, per")[0]


@pytest.mark.slow
@pytest.mark.tracing
@pytest.mark.compiles
def test_an_attach_counts_its_commits(tmp_path):
    (build,) = provide_builds(parse_specs(["notify-through-wal"]), None)
    with server(build.bindir.parent) as target, Stage(target) as stage:
        stage.load("sender", "SELECT pg_notify('jobs', 'a'), pg_notify('jobs', 'b')", 1, "-R", "500")
        result = watch(target.dsn, tmp_path / "run", "timing,signals", seconds=5)
    assert result["notifications_per_transaction"] == pytest.approx(2, rel=0.05)
    assert "notify-storm" not in [finding["id"] for finding in result["findings"]]

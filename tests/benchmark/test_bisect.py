"""A bisection of a stand-in for PostgreSQL, whose server is the host's own with more or less logging."""

import json

import pytest
from support.made_up_runs import add_blocks, made_up_run, steady
from support.programs import pgdrill, system_prefix

from pgdrill.benchmark.bisection import History
from pgdrill.runs.schema import Delivery

MAKEFILE = """BIN = $(DESTDIR)/usr/local/pgsql/bin
install:
\tmkdir -p $(BIN) && ln -s {bin}/initdb {bin}/pgbench $(BIN)
\tsh -n server && install server $(BIN)/postgres
"""
SERVER = '#!/bin/sh\n[ "$1" = -D ] && set -- "$@" {}\nexec {}/postgres "$@"\n'
CRASHING = '#!/bin/sh\n[ "$1" = -D ] && kill -SEGV $$\nexec {}/postgres "$@"\n'
SLOW = (
    "-c log_statement=all -c log_statement_stats=on -c log_duration=on -c debug_print_parse=on -c debug_print_plan=on"
)


def commit_all(shop, subjects, change=lambda subject: None):
    shop.git("init", "-q")
    for subject in subjects:
        change(subject)
        (shop.source / "HISTORY").write_text(subject)
        shop.git("add", ".")
        shop.git("commit", "-qm", subject)
    return shop.git("rev-list", "--reverse", "HEAD").split()


def test_the_first_bad_commit_is_found_wherever_it_is(shop):
    commits = commit_all(shop, map(str, range(17)))

    def search(culprit, broken=()):
        tried = []

        def is_bad(commit):
            tried.append(number := commits.index(commit))
            return None if number in broken else number >= culprit

        suspects = History(shop.source).first_bad(commits[0], commits[-1], is_bad)
        return [commits.index(commit) for commit in suspects], tried

    for culprit in range(1, 17):
        suspects, tried = search(culprit)
        assert suspects == [culprit] and len(tried) == 4
    assert search(12, broken=[8])[0] == [12]
    assert search(9, broken=[8])[0] == [8, 9]


@pytest.mark.slow
@pytest.mark.server
def test_a_bisection_skips_what_does_not_compile_or_crashes_and_leaves_the_checkout_alone(shop, monkeypatch):
    """Other tests make its transactions stall, and the long turns that would follow are too noisy beside them."""
    monkeypatch.setattr("pgdrill.benchmark.loads.steady.pause_distortion", lambda load, steal: None)
    bindir = system_prefix() / "bin"
    (shop.source / "src/backend/Makefile").write_text(MAKEFILE.format(bin=bindir))

    def change(subject):
        faults = {"broken": "if", "crashes": CRASHING.format(bindir)}
        text = faults.get(subject) or SERVER.format(SLOW if subject in ("slow", "last") else "", bindir)
        (shop.source / "src/backend/server").write_text(text)

    commits = commit_all(shop, ["first", "second", "third", "crashes", "broken", "mended", "slow", "last"], change)
    (shop.source / "HISTORY").write_text("an edit in progress")
    before = {path: path.read_bytes() for path in shop.source.rglob("*") if path.is_file()}
    words = ["bisect", "1x1", "--source", shop.source, "--time", 6, "--allow-busy", "--format", "json"]
    result = json.loads(pgdrill(*words, "--good", commits[0], env=shop.env, cwd=shop.root).stdout)
    assert result["first_bad"] == commits[6]
    assert {step["subject"] for step in result["steps"] if step["answer"] == "skipped"} == {"broken", "crashes"}
    assert {path: path.read_bytes() for path in shop.source.rglob("*") if path.is_file()} == before
    assert "not an ancestor" in pgdrill(*words, "--good", "HEAD", "--bad", "HEAD~1", status=2, cwd=shop.root).stderr


def bisect_made_up(shop, monkeypatch, commits, loads_of, status=0):
    """`loads_of` gives the loads of a commit by its number. The good one has about 1,000 tps."""

    def measure(plan, folder, **options):
        build = plan.builds[1]
        loads = {"good": steady(1000, 1001, 999), build.name: loads_of(commits.index(build.git_ref))}
        with made_up_run(folder, builds=list(loads)) as writer:
            add_blocks(writer, "1x1", {}, loads)

    monkeypatch.setattr("pgdrill.benchmark.bisection.provide_builds", lambda specs, source, options: specs)
    monkeypatch.setattr("pgdrill.benchmark.bisection.run_comparison", measure)
    monkeypatch.setattr("pgdrill.doctor.packages.ensure_packages", lambda **options: None)
    return pgdrill("bisect", "1x1", "--source", shop.source, "--good", commits[0], cwd=shop.root, status=status)


def test_a_commit_that_loses_notifications_is_bad_although_it_is_faster(shop, monkeypatch):
    def slower_and_from_the_fifth_lossy(number):
        loads = steady(*[1400 if number >= 4 else 900] * 3)
        loads[0].delivery = Delivery(
            expected=10, received=5, received_at_end=5, drain_seconds=0, lost=5 if number >= 4 else 0
        )
        return loads

    commits = commit_all(shop, map(str, range(8)))
    output = bisect_made_up(shop, monkeypatch, commits, slower_and_from_the_fifth_lossy).stdout
    assert f"The first bad commit is:\n  {commits[4]}" in output and "loses or duplicates" in output


@pytest.mark.parametrize(
    ("tps", "message"), [((1000, 1001, 999), "there is no regression"), ((200, 1200, 400), "it is unclear whether")]
)
def test_noise_is_not_taken_for_the_absence_of_a_regression(shop, monkeypatch, tps, message):
    commits = commit_all(shop, "abc")
    assert message in bisect_made_up(shop, monkeypatch, commits, lambda number: steady(*tps), status=1).stderr

"""What a patch's author runs: settings against each other, fixed rates, gates, and a mail about it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from support.collect import ids
from support.programs import FIXTURES, pgdrill, system_prefix

pytestmark = pytest.mark.server

LOAD = 'listeners 1\nmeasure pgbench -n -f "$HERE/load.sql"'
BURN = """DO $$DECLARE until timestamptz := clock_timestamp() + current_setting('burn.time')::interval;
    BEGIN WHILE clock_timestamp() < until LOOP END LOOP; NOTIFY channel_1; END$$;"""


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.slow
def test_a_gate_fails_a_setting_that_is_far_worse(bench):
    """verdicts/test_gate.py has the rule. benchmarks/known_costs.py holds the ratios against the true ones."""
    settings = ["--set", "burn.time=0.1ms", "--set", "b:burn.time=5ms"]
    done = bench.collect(bench.scenario(LOAD, load=BURN), *settings, "--gate", 10, builds="ab", time=60, status=1)
    [comparison] = summary_of(bench.out)["comparisons"]
    assert "slower than a" in done.stderr
    assert comparison["verdict"] == "slower" and comparison["metrics"]["latency"]["verdict"] == "worse"


def test_a_fixed_rate_is_judged_by_latency_and_cpu_time(bench):
    """A transaction spins by the clock, so on no host can it take less time than its build's setting."""
    script = LOAD + ' -R "$(param rate 50,100)"'
    settings = ["--set", "burn.time=1ms", "--set", "b:burn.time=3ms"]
    done = bench.collect(bench.scenario(script, load=BURN), *settings, builds="ab", time=2)
    assert "burn.time = 3ms" in " ".join(done.stdout.split())
    summary = summary_of(bench.out)
    assert [(comparison["throttled"], comparison["verdict"]) for comparison in summary["comparisons"]] == [
        (True, "unclear")
    ] * 2
    assert all(comparison["metrics"].keys() >= {"cpu", "latency"} for comparison in summary["comparisons"])
    for result, least_ms in zip(summary["results"], [1, 3, 1, 3], strict=True):
        assert result["latency_ms"] > least_ms
        assert result["delivery"]["latency"]["p50_us"] > 1000 * least_ms
    assert "latency by rate" in (bench.out / "charts" / "mine.sweep.svg").read_text()
    assert "tps over" not in pgdrill("compare", bench.out).stdout


def test_an_edited_file_is_noticed(bench):
    scenario = bench.scenario(f'psql -qf "$HERE/setup.sql"\n{LOAD}', setup="SELECT 1;", load="NOTIFY channel_1;")
    bench.collect(scenario)
    (bench.folder / "setup.sql").write_text("SELECT 2;")
    assert "setup.sql has changed" in bench.collect(scenario, "--resume", status=1).stderr
    first = bench.out.rename(bench.folder / "first")
    bench.collect(scenario)
    [comparison] = json.loads(pgdrill("compare", first, bench.out, "--format", "json").stdout)["comparisons"]
    [warning] = [notice for notice in comparison["warnings"] if notice["id"] == "different-scenarios"]
    assert warning["text"].endswith("What differs: setup.sql.")
    assert "SELECT 1;" in [path.read_text() for path in first.glob("inputs/*")]


def published(bench):
    """The mail, and each file of the attachment by its name."""
    [archive] = bench.out.glob("share/*.tar.gz")
    with tarfile.open(archive) as tar:
        files = {Path(entry.name).name: tar.extractfile(entry).read().decode() for entry in tar if entry.isfile()}
    return (bench.out / "share/mail.txt").read_text(), files


def test_only_the_scenario_and_the_sql_that_ran_are_kept_and_shared(bench):
    (bench.folder / "private.sh").write_text("colour=hunter-one")
    script = f"""source "$HERE/private.sh"
        size=small
        psql -q <"$HERE/schema_$size.sql"
        if false; then psql -f "$HERE/unused.sql"; fi
        {LOAD}"""
    sql = {"schema_small": "SELECT 1;", "schema_large": "SELECT 'hunter-two';", "unused": "SELECT 'hunter-three';"}
    bench.collect(bench.scenario(script, load="NOTIFY channel_1;", **sql))
    assert not [path for path in bench.out.rglob("*") if path.is_file() and b"hunter" in path.read_bytes()]
    assert "private.sh is not attached" in pgdrill("share", bench.out).stderr
    mail, files = published(bench)
    assert set(files) == {"repeat.sh", "summary.txt", "mine.sh", "schema_small.sql", "load.sql"}
    assert all(f"{name}\n" in mail.partition("The attachment holds")[2] for name in files)

    shutil.rmtree(bench.out / "share")
    pgdrill("share", bench.out, "--attach", bench.folder / "private.sh", "--omit", "load.sql")
    assert set(published(bench)[1]) == {"repeat.sh", "summary.txt", "mine.sh", "schema_small.sql", "private.sh"}


def test_only_plain_settings_are_shown(bench):
    settings = ["archive_command=curl -u bob:hunter1 x", "a:app.colour=hunter2", "app.code=482913", "cluster_name=mine"]
    plain = ["work_mem=9MB", "a:wal_level=logical", "app.notify=off"]
    bench.collect("1x1", *(f"--set={setting}" for setting in [*settings, *plain]))
    assert "hunter1" not in (bench.out / "manifest.json").read_text() + (bench.out / "commands.log").read_text()
    pgdrill("share", bench.out, "--show=cluster_name")
    mail, files = published(bench)
    assert not re.search("hunter|482913", mail + "".join(files.values()))
    assert all(f"--set={setting}" in mail for setting in [*plain, "cluster_name=mine", "a:app.colour=REDACTED"])


def test_a_file_that_looks_as_if_it_holds_a_credential_is_neither_kept_nor_shared(bench):
    bench.collect(bench.scenario(f"# Password: hunter1\n{LOAD}", load="NOTIFY channel_1;\n-- curl -u bob:hunter2"))
    stderr = pgdrill("share", bench.out, status=1).stderr
    assert "mine.sh: line 1 " in stderr and "load.sql: line 2 " in stderr and not (bench.out / "share").exists()
    assert not [path for path in bench.out.rglob("*") if path.is_file() and b"hunter" in path.read_bytes()]


def test_an_attachment_repeats_its_run_in_an_empty_folder(bench, tmp_path_factory):
    home = bench.folder / "my work"
    files = {
        "loads/mine.sh": f'psql -qf "{home}/absolute.sql"\npsql -qf near.sql\nlisteners 2\n'
        'measure pgbench -n -f "$HERE/../sql/$(param kind two).sql"',
        "absolute.sql": "CREATE TABLE a ();",
        "near.sql": "CREATE TABLE b ();",
        "sql/two.sql": "TABLE a; TABLE b; NOTIFY channel_1; NOTIFY channel_1;",
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    pgdrill(*bench.arguments("loads/mine.sh", "--set", "b:work_mem=9MB", builds="ab"), env=bench.env, cwd=home)
    empty = tmp_path_factory.mktemp("empty")
    mail = pgdrill("share", bench.out, "--out", empty).stdout
    assert max(map(len, mail.splitlines())) <= 78
    assert all(words in mail for words in ("b against a", "work_mem = 9MB", "delivery p99", "pgdrill collect"))

    home.rename(bench.folder / "gone")
    steps = [line.strip().removeprefix("sudo ") for line in mail.splitlines() if line.startswith(("  tar ", "  sudo "))]
    env = {**bench.env, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(" && ".join(steps), shell=True, cwd=empty, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    [again] = empty.glob("results/*")
    assert [result["notifications_per_transaction"] for result in summary_of(again)["results"]] == [2, 2]
    compared = json.loads(pgdrill("compare", bench.out, again, "--format", "json").stdout)["comparisons"]
    assert "different-settings" not in [name for comparison in compared for name in ids(comparison["warnings"])]


def test_a_run_of_the_first_release_can_be_shared(tmp_path):
    done = pgdrill("share", FIXTURES / "runs" / "format-1-collect", "--out", tmp_path)
    assert "kept no copies" in done.stderr and "Results" in done.stdout
    (tmp_path / "mail.txt").write_text("My own words")
    pgdrill("share", FIXTURES / "runs" / "format-1-collect", "--out", tmp_path, status=1)
    assert (tmp_path / "mail.txt").read_text() == "My own words"


def test_a_setting_for_no_such_build_is_refused():
    assert (
        "They are: a" in pgdrill("collect", "--build", f"a={system_prefix()}", "--set", "b:fsync=off", status=2).stderr
    )

"""Steady turns: which loads get them, where processes run, and that nothing stays paused."""

import contextlib
import re
import signal
import subprocess

import psutil
import pytest
from support.attach import WITHOUT_ROOT
from support.collect import order_of_turns
from support.programs import PGDRILL, eventually, pgdrill

from pgdrill.instruments.registry import open_run
from pgdrill.system.cores import allowed_cores

pytestmark = pytest.mark.server

NOTIFY = '-n -f "$SQL/notify_channel_1.sql"'
RECORD_CPUS = """listeners 2
pgbench() {
    command pgbench -n -f "$SQL/notify_channel_1.sql" "$@"
    for pid in $(psql -Atc "SELECT pid FROM pg_stat_activity WHERE application_name = 'pgdrill-listener'") $$; do
        awk '/^Cpus_allowed_list/ { printf "%s ", $2 }' "/proc/$pid/status"
    done >"$HERE/cpus"
}
measure pgbench
"""


@pytest.mark.parametrize(
    ("command", "sql", "method", "reason"),
    [
        (f"pgbench {NOTIFY} -c 3", "", "steady", "^$"),
        (f"pgbench {NOTIFY} -R 500", "", "restarted", "-R"),
        (f"pgbench {NOTIFY} -C", "", "restarted", "-C"),
        ("pingpong", "", "restarted", "pgbench"),
        ('pgbench -n -f "$HERE/load.sql"', "NOTIFY channel_1;\n\\shell true", "restarted", "shell"),
    ],
    ids=["plain", "rate", "connect", "other-command", "shell"],
)
def test_the_method_suits_the_load_and_is_recorded(bench, command, sql, method, reason):
    [result] = bench.results(bench.scenario(f"listeners 1\nmeasure {command}\n", load=sql))
    assert result["conditions"]["method"] == method
    assert re.search(reason, result["conditions"]["reason"])
    assert result["tps"]["mean"] > 0
    assert f"mine: {method}" in (bench.out / "summary.txt").read_text()


@pytest.mark.parametrize("command", ["pgbench", "wrapper pgbench"])
def test_a_load_whose_sessions_time_out_moves_to_restarted_slices(bench, command):
    """Only the steady run, which is known by its -T, has a statement_timeout."""
    script = f"""pgbench() {{
            if [[ $* == *"-T 2000000"* ]]; then PGOPTIONS+=" -c statement_timeout=100"; fi
            command pgbench "$@"
        }}
        wrapper() {{ "$@"; }}
        measure {command} -n -f "$HERE/load.sql"
    """
    load = "SELECT pg_sleep(0.005), pg_sleep_for(10 * current_setting('statement_timeout')::interval);"
    [result] = bench.results(bench.scenario(script, load=load))
    assert result["conditions"]["method"] == "restarted"
    assert result["conditions"]["reason"] == "the server timed its sessions out during a pause"


def test_pauses_are_in_neither_the_time_nor_the_count_of_a_turn(bench):
    """Each transaction spins for 5 ms by the clock. Only one that a pause has cut in two can take less of a turn."""
    burn = """DO $$DECLARE until timestamptz := clock_timestamp() + '5 ms';
        BEGIN WHILE clock_timestamp() < until LOOP END LOOP; END$$;"""
    scenario = bench.scenario('measure pgbench -n -f "$HERE/load.sql"\n', load=burn)
    result, _ = bench.results(scenario, builds="ab", time=1)
    assert [window["name"] for window in result["windows"]] == ["timing", "timing"]
    for name, block in open_run(bench.out).measurements.items():
        span = max(side.end for side in block.sides) - min(side.start for side in block.sides)
        loads = [load for side in block.sides for load in side.slices]
        assert sum(load.seconds for load in loads) <= span, "the builds never run at the same time"
        turns = order_of_turns(bench.out, name)
        assert 0 < sum(load.transactions for load in loads) <= 200 * sum(load.seconds for load in loads) + len(turns)


def test_backends_are_old_before_they_are_timed(bench):
    """Among 100 new backends, each commit would take a page fault. Old ones take about ten each, whatever they do."""
    bench.collect("100x1", time=1)
    run = open_run(bench.out)
    loads = [load for block in run.blocks(run.cells()[0]).values() for load in block.slices]
    assert len(loads) == 2
    assert all(load.page_faults < 20 * load.clients + 0.25 * load.transactions for load in loads)


@pytest.mark.parametrize(("pin", "recorded"), [("auto", "fixed"), ("apart", "apart"), ("none", "none")])
def test_processes_run_where_the_report_says(bench, pin, recorded):
    if len(allowed_cores()) < 2:
        pytest.skip("needs two cores")
    [result] = bench.results(bench.scenario(RECORD_CPUS), "--pin", pin)
    first, second, script = (bench.folder / "cpus").read_text().split()
    assert result["conditions"]["pin"] == recorded
    assert (first != second, first != script) == {"auto": (True, True), "apart": (False, True)}.get(pin, (False, False))
    assert result["conditions"]["placement"] in " ".join(pgdrill("summary", bench.out).stdout.split())
    assert result["conditions"]["placement"] in (bench.out / "report.html").read_text()


@pytest.mark.parametrize("root", [True, False])
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_what_was_paused_ends_with_pgdrill(bench, root, stop):
    """While two builds take turns, one of them is always paused."""

    def taking_turns():
        with contextlib.suppress(psutil.Error):
            return sum("2000000" in process.cmdline() for process in bench.processes()) == 2

    folders = [bench.scratch / "run", bench.scratch / "cache"]
    argv = [*PGDRILL, *bench.arguments("1x1", builds="ab", time=600), "--out", folders[0]]
    env = {**bench.env, "PGDRILL_CACHE": str(folders[1]), "PYTHONDONTWRITEBYTECODE": "1"}
    with subprocess.Popen(argv if root else [*WITHOUT_ROOT, *argv], env=env, stderr=subprocess.DEVNULL) as run:
        try:
            eventually(taking_turns)
            run.send_signal(stop)
            assert run.wait() == -stop
        finally:
            run.kill()
    eventually(lambda: not bench.processes())
    subprocess.run(["rm", "-r", *folders], check=True)

"""Rehearsals on real servers, and what a finished one shows."""

import json
from dataclasses import replace
from unittest import mock

import pytest
from support.attach import attach, server
from support.programs import pgdrill, system_prefix
from support.recordings import unpack

from pgdrill.errors import PgdrillError
from pgdrill.instruments.registry import open_run
from pgdrill.live.rehearsal.neighbours import refuse_beside_server
from pgdrill.live.rehearsal.observation import observe


def of_release(name, folder, major):
    """Return a recording, as if its server had been of this release."""
    manifest = unpack(name, folder) / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"major": 15', f'"major": {major}'))
    return manifest.parent


def rehearse(bench, name, *options, status=0):
    """Other tests have servers running, on a busy host."""
    run = of_release(name, bench.folder, system_prefix().name)
    words = ["rehearse", run, "--time", 0.8, "--beside-server", "--allow-busy", "--out", bench.out, *options]
    return pgdrill(*words, status=status, env=bench.env)


def summary_of(run):
    return json.loads(pgdrill("summary", run, "--format", "json").stdout)


@pytest.mark.tracing
def test_a_rehearsal_is_an_ordinary_run_with_a_build_for_each_fix(bench):
    with mock.patch("pgdrill.live.rehearsal.check._agree", return_value=True):  # The figures depend on the host.
        done = rehearse(bench, "slow-disk", "--try", "no-notify")
    assert "What each fix would gain" in done.stdout and not (bench.out / "trial").exists()
    summary = summary_of(bench.out)
    [comparison] = summary["comparisons"]
    assert (comparison["base"], comparison["other"]) == ("as-is", "no-notify")
    as_is, fixed = summary["rehearsal"]["predictions"]
    assert as_is["ceiling"]["mean"] < 1.5 * 143  # the flushes a second that the server's disk allowed
    assert fixed["gain"]["mean"] == comparison["ratio"]
    assert [result["notifications_per_transaction"] for result in summary["results"]] == [1, 0]
    assert all(check["twin"] is not None for check in summary["rehearsal"]["checks"])
    assert (bench.out / "inputs" / "twin.sh").read_text() == pgdrill(
        "rehearse", bench.folder / "slow-disk", "--print"
    ).stdout


@pytest.mark.tracing
def test_a_twin_that_differs_says_where_and_predicts_nothing(bench):
    done = rehearse(bench, "cpu-quota", status=1)
    text = " ".join(done.stdout.split())
    assert "CPUs free for this load: 1.00 in the twin, and 0.050 on the server" in text
    assert "The server had cpu-throttled" in text and "would gain" not in text
    summary = summary_of(bench.out)
    assert summary["comparisons"] == summary["rehearsal"]["predictions"] == []
    assert [result["build"] for result in summary["results"]] == ["as-is"]


@pytest.mark.server
@pytest.mark.parametrize("row_bytes", [300, None], ids=["trigger", "statement"])
def test_the_scenario_runs_by_itself_and_each_fix_delivers_what_it_should(bench, recorded, row_bytes):
    twin = observe(open_run(recorded("varied"))).twin
    twin = replace(twin, is_saturated=True, row_bytes=row_bytes, lookups=3, flush_ms=None)
    fixes = ["--set=batch:twin.batch=on", "--set=one:twin.one_listener=on"]
    summary = json.loads(
        bench.collect(bench.scenario(twin.script()), *fixes, "--format", "json", builds=("a", "batch", "one")).stdout
    )
    assert [comparison["withheld"] for comparison in summary["comparisons"]] == [None, None]
    listeners = []
    for block in open_run(bench.out).measurements.values():
        for side in sorted(block.sides, key=lambda side: side.cell.build):
            [load] = side.slices
            assert load.delivery.received == 3 * 2 * load.delivery.transactions
            listeners.append(load.listeners)
    assert listeners == [33, 33, 8] * 2


@pytest.mark.tracing
def test_it_refuses_to_run_beside_the_server_that_was_attached_to(tmp_path):
    with server() as target:
        attach(target.dsn, tmp_path / "attach", "--passes", "timing", seconds=1)
        manifest = open_run(tmp_path / "attach").manifest
        with pytest.raises(PgdrillError, match=f"as pid {target.postmaster}. .* --beside-server"):
            refuse_beside_server(manifest)

        run = unpack("pileup", tmp_path)
        stored = json.loads((run / "manifest.json").read_text())
        (run / "manifest.json").write_text(json.dumps(stored | {"cluster_id": manifest.cluster_id}))
        assert "--beside-server" in pgdrill("rehearse", run, "--out", tmp_path / "out", status=1).stderr

        with mock.patch("pgdrill.live.rehearsal.neighbours.running_postmasters", return_value=[target.postmaster]):
            manifest.cluster_id = "another"
            refuse_beside_server(manifest)
            manifest.cluster_id = None  # as in a run of an earlier release
            with pytest.raises(PgdrillError, match="a server that may be the one"):
                refuse_beside_server(manifest)
            manifest.host.id = "another"
            refuse_beside_server(manifest)


@pytest.mark.server
def test_a_baseline_of_another_release_is_refused(tmp_path):
    run = of_release("pileup", tmp_path, 13)
    options = ["--build", system_prefix(), "--try", "batch", "--beside-server", "--out", tmp_path / "out"]
    assert "and the server ran 13" in pgdrill("rehearse", run, *options, status=2).stderr


def test_one_table_has_the_gains_and_what_each_fix_gives_up(recorded):
    rehearsal = summary_of(recorded("rehearsal"))["rehearsal"]
    as_is, *fixes = rehearsal["predictions"]
    assert rehearsal["agrees"] and [fix["fix"] for fix in fixes] == ["no-notify", "batch", "async-commit"]
    for prediction in rehearsal["predictions"]:
        for name in ("ceiling", "latency_ms", "cpu_us"):
            assert prediction[name]["low"] <= prediction[name]["mean"] <= prediction[name]["high"]
        # Little's law: 16 writers are always in a transaction.
        assert prediction["ceiling"]["mean"] * prediction["latency_ms"]["mean"] / 1000 == pytest.approx(16, rel=0.05)
    for fix in fixes:
        assert fix["gain"]["mean"] == pytest.approx(fix["ceiling"]["mean"] / as_is["ceiling"]["mean"])

    text = pgdrill("summary", recorded("rehearsal"), "--table", "rehearsal").stdout
    assert max(map(len, text.splitlines())) <= 78
    assert "A crash loses the last commits" in " ".join(text.split()) and "one-listener was not tried" in text


def test_the_report_of_a_rehearsal_begins_with_it(tmp_path):
    pgdrill("report", run := unpack("rehearsal", tmp_path))
    page = (run / "report.html").read_text()
    assert page.index("What each fix would gain") < page.index("Verdicts and findings")


def test_a_host_that_stayed_busy_gives_no_figures(tmp_path):
    run = unpack("rehearsal", tmp_path)
    for path in run.glob("measurements/*.json"):
        block = json.loads(path.read_text())
        for side in block["sides"]:
            side["usage"] |= dict.fromkeys(("busy", "other_programs"), 0.9 * side["usage"]["capacity"])
        path.write_text(json.dumps(block))
    predictions = summary_of(run)["rehearsal"]["predictions"]
    assert [prediction["ceiling"]["mean"] for prediction in predictions] == [None] * 4

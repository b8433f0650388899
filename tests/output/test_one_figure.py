"""One quantity has one figure, in recorded benchmarks."""

import re

import pytest
from support.programs import pgdrill

from pgdrill.instruments.registry import open_run
from pgdrill.output.result_tables import capture_quality
from pgdrill.output.summary import summary_sections
from pgdrill.summaries import summarize


def rows_of(summary, title):
    """Return the rows of a table as people see them, each by its columns' keys."""
    tables = [table for section in summary_sections(summary) for table in section.tables]
    [table] = [table for table in tables if table.title.startswith(title)]
    return [dict(zip((column.key for column in table.columns), row, strict=True)) for row in table.cells()]


def finding_text(summary, finding_id):
    return next(finding.text for finding in summary.results[0].findings if finding.id == finding_id)


@pytest.fixture(scope="module")
def queued(recorded):
    """In this run, pg_locks had 96 waiters and the wait events 97.2."""
    return summarize(open_run(recorded("100x1")))


def test_the_commit_locks_finding_has_the_figures_of_its_tables(queued):
    [waiters] = [row["sessions"] for row in rows_of(queued, "Sessions by wait") if row["event"] == "commit lock"]
    wait, hold = (rows_of(queued, title)[0]["mean_us"] for title in ("Wait for the commit", "Hold of the commit"))
    text = finding_text(queued, "commit-lock")
    assert waiters == "96" and f"{waiters} sessions were waiting" in text
    assert f"waited {wait} us to hold it for {hold} us" in text


def test_the_findings_on_listeners_have_the_figures_of_the_bill(recorded):
    summary = summarize(open_run(recorded("100x100-own")))
    bill = {row["item"].strip(): row["build:stock"] for row in rows_of(summary, "The bill")}
    assert f"signals {bill['to wake listeners']} listeners" in finding_text(summary, "fan-out")
    assert f"{bill['wasted']} times per NOTIFY" in finding_text(summary, "wasted-wakeups")


def test_the_bill_and_the_mail_count_kill_once(queued, recorded, tmp_path):
    [kill] = [row for row in rows_of(queued, "The bill") if row["item"].strip() in ("kill", "kill()")]
    assert kill["build:stock"] == rows_of(queued, "Throughput, and")[0]["kill"]
    assert not re.search("syscall kill", pgdrill("share", recorded("100x1"), "--out", tmp_path).stdout)


def test_one_notify_in_each_transaction_gives_one_rate(queued):
    [table] = next(section.tables for section in summary_sections(queued) if section.key == "throughput")
    stock = dict(zip((column.key for column in table.columns), table.cells()[0], strict=True))
    assert stock["notifications_per_second"] == stock["tps"] == "15,472"


def test_each_change_in_tps_names_its_tracer(recorded):
    summary = summarize(open_run(recorded("planted-work")))
    quality = rows_of(summary, "Quality of")[0]
    assert quality["commit_lock_tps_change"] != quality["waits_tps_change"]
    assert rows_of(summary, "Wait for the commit")[0]["tps_change"] == quality["commit_lock_tps_change"]
    assert rows_of(summary, "Wait for a CPU")[0]["tps_change"] == quality["waits_tps_change"]


def test_the_note_on_passes_speaks_of_noise_only_beside_its_column(recorded):
    results = summarize(open_run(recorded("planted-work"))).results
    assert "by the noise" in " ".join(capture_quality(results).notes)
    for result in results:
        for cost in result.passes.values():
            cost.noise = None
    table = capture_quality(results)
    assert "noise" not in [column.key for column in table.columns]
    assert "noise" not in " ".join(table.notes) and "too short" in " ".join(table.notes)


def test_a_rehearsal_predicts_the_latency_that_its_other_tables_have(recorded):
    summary = summarize(open_run(recorded("rehearsal")))
    assert summary.rehearsal.predictions
    for prediction in summary.rehearsal.predictions:
        measured = [result.latency_ms for result in summary.results if result.build == prediction.fix]
        assert pytest.approx(prediction.latency_ms.mean, rel=1e-9) in measured


@pytest.mark.parametrize(("recording", "is_traced"), [("journey-100x1", True), ("100x1", False)])
def test_a_delivery_latency_from_traced_windows_says_so(recorded, recording, is_traced):
    printed = pgdrill("summary", recorded(recording), "--table", "latency").stdout
    assert ("traced windows" in printed) == is_traced

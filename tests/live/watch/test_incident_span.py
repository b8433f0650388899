"""An incident is judged from its onset on.

The folders in fixtures/incidents are real, each with a quiet half minute or more before the trouble. They were written
by a release that judged the whole folder, and called a listener slow or busy in the first seconds of its stall. They
stand for the folders that users have kept, so they are never recorded again.
"""

import functools
import json
import shutil

import msgspec
import pytest
from playwright.sync_api import expect
from support.programs import FIXTURES, pgdrill

from pgdrill.instruments.registry import open_run
from pgdrill.instruments.sessions.readings import Sessions, StuckSessions
from pgdrill.instruments.waits.readings import WaitEvents
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.incident.cut import windows_since
from pgdrill.live.judgement import judge
from pgdrill.live.summary import summarize_live
from pgdrill.output.live.timeline import timeline_chart


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    """A function that returns an incident's folder, under the name that the watch gave it."""

    def unpack(name):
        parent = tmp_path_factory.mktemp(name)
        shutil.unpack_archive(FIXTURES / "incidents" / f"{name}.tar.xz", parent)
        [folder] = parent.iterdir()
        return folder

    return functools.cache(unpack)


def history_of(run):
    return [window for window in run.measurements.values() if window.pass_name == "history"]


def renamed(run):
    run.path = run.path.with_name("keep-this")
    return run


@pytest.mark.parametrize("rename", [lambda run: run, renamed], ids=["named", "renamed"])
@pytest.mark.parametrize(
    ("name", "findings", "commits_per_second"),
    [
        ("deaf-listener", ["stalled-listener", "queue-filling"], 300),
        ("forgotten-transaction", ["stalled-listener", "queue-filling"], 400),
        ("filling-queue", ["stalled-listener", "queue-filling"], 400),
        ("slow-listener", ["slow-listener", "queue-filling"], 400),
        ("pileup", ["commit-lock", "nobody-listens", "fsync-under-lock"], 6300),
        ("lost-listener", ["listener-gone"], 60),
    ],
)
def test_the_quiet_minute_is_in_no_figure(incident, rename, name, findings, commits_per_second):
    summary = summarize_live(rename(open_run(incident(name))))
    assert summary.result.harmful_findings == findings
    assert summary.figures.commits_per_second == pytest.approx(commits_per_second, rel=0.1)
    assert (summary.view.queue.trend == "rising") == ("queue-filling" in findings)
    assert summary.incident.context_start + 20 < summary.incident.start < summary.incident.triggered_at


def test_a_trigger_that_was_something_else_is_named_with_it(incident):
    document = json.loads(pgdrill("summary", incident("deaf-listener"), "--format", "json").stdout)
    live = document["live"]
    assert (live["incident"]["trigger"], live["incident"]["turned_out_to_be"]) == ("slow-listener", "stalled-listener")
    assert "for slow-listener, which turned out to be stalled-listener" in document["answer"]["incident"]
    assert live["timeline"]["lock_waiters"][0][0] == live["incident"]["context_start"] < live["start"] - 50


def test_the_time_until_the_queue_is_full_reads_as_a_duration(incident):
    text = " ".join(pgdrill("summary", incident("forgotten-transaction")).stdout.split())
    assert "is 0.270% full, and rising. At that rate it is full in about 1 h 27 min." in text
    assert "0% 0.270% 0.270% rising 1 h 27 min" in text


def test_a_pileup_that_ended_before_the_trace_is_not_explained_by_the_trace(incident):
    summary = summarize_live(open_run(incident("burst")))
    [finding] = [finding for finding in summary.result.findings if finding.id == "commit-lock"]
    assert "29 sessions were waiting" in finding.text and "under tracing" not in finding.text
    assert ({who.application for who in finding.sessions}, finding.channels) == ({"cron-mailer"}, ["orders_new"])
    [mailer] = [application for application in summary.view.applications if application.application == "cron-mailer"]
    assert mailer.notifies_per_second is None
    assert "timed outside its pile-ups" in " ".join(pgdrill("summary", incident("burst")).stdout.split())
    assert summary.result.headroom.used is None and "over before NOTIFY was counted" in summary.answer.headroom


def test_a_rehearsal_imitates_the_pileup_or_nothing(incident):
    assert "with 40 writers" in pgdrill("rehearse", incident("pileup"), "--print").stdout
    assert "was over before" in pgdrill("rehearse", incident("burst"), "--print", status=1).stderr


@pytest.mark.parametrize("name", ["deaf-listener", "forgotten-transaction"])
def test_the_first_seconds_of_a_stall_are_neither_slow_nor_busy(incident, name):
    run = open_run(incident(name))
    assert judge(LiveEvidence(run, run.cells()[0], history_of(run)[-4:])).harmful_findings == []


def end_the_stall(window):
    """Change a window so that every listener has read the queue."""
    for reading in window.readings_of(StuckSessions):
        reading.sessions = []
    for record in (record for reading in window.readings_of(Sessions) for record in reading.sessions):
        record.behind_bytes, record.advances, record.transactions_ended = 0, 1, 1


@pytest.mark.parametrize(
    ("name", "state"), [("deaf-listener", "blocked on its client"), ("forgotten-transaction", "idle in a transaction")]
)
def test_a_stall_that_has_ended_is_neither_slow_nor_busy(incident, name, state):
    run = open_run(incident(name))
    end_the_stall(list(run.measurements.values())[-1])
    findings = {finding.id: finding for finding in summarize_live(run).result.findings}
    assert findings.keys().isdisjoint({"slow-listener", "busy-listener"})
    assert f"It was {state} for at least" in findings["stalled-listener"].text
    assert findings["stalled-listener"].sql == []


def test_a_trigger_stays_in_the_report_when_its_trouble_is_over(incident):
    run = open_run(incident("filling-queue"))
    end_the_stall(run.measurements["history.after"])
    for sample in run.measurements["history.after"].readings_of(WaitEvents)[0].samples:
        sample.queue_usage = 0
    summary = summarize_live(run)
    [finding] = [finding for finding in summary.result.findings if finding.id == "queue-filling"]
    assert finding.severity == "warning" and finding.text.startswith("The watch saw this at 19:19:58")
    assert summary.view.queue.last == 0


def test_an_incident_that_was_cut_short_at_its_trigger_is_still_judged(incident):
    run = open_run(incident("pileup"))
    run.measurements = {name: item for name, item in run.measurements.items() if name.startswith("history")}
    summary = summarize_live(run)
    assert summary.result.harmful_findings[0] == "commit-lock" and summary.view.looks == 4
    assert "before-incident" in timeline_chart(summary.timeline, summary.incident).svg


def test_a_window_is_cut_between_its_samples(incident):
    run = open_run(incident("forgotten-transaction"))
    window = history_of(run)[-1]
    before, last = msgspec.json.encode(window), LiveEvidence(run, run.cells()[0], [window]).samples[-1]
    [cut] = windows_since(history_of(run), last.at)
    view = LiveEvidence(run, run.cells()[0], [cut]).view
    waiting = {application.application: application.waiting for application in view.applications}
    assert (view.looks, waiting["schema-watcher"]) == (1, {"idle in transaction": 1})
    assert msgspec.json.encode(window) == before


def test_the_page_marks_the_minute_before_as_context(visit, incident):
    folder = incident("pileup")
    pgdrill("report", folder)
    page = visit((folder / "report.html").as_uri())
    answer = page.locator("#answer")
    expect(answer).to_contain_text("The findings and tables cover 19:21:20 to 19:21:33 UTC")
    expect(answer).to_contain_text("37 sessions were waiting for it on average")
    expect(page.locator("tr", has_text="commit-lock waiters, mean").locator("td").last).to_have_text("37")
    expect(answer.get_by_text("Before the incident: context only")).to_be_visible()
    shade, drawing = (answer.locator(part).first.bounding_box() for part in (".before-incident", ".drawing svg"))
    assert 0.7 < shade["width"] / drawing["width"] < 0.8, "62 of its 75 s are before the onset"

"""Made-up stacks, and helpers for the tests of report.html. One sample is one microsecond per NOTIFY."""

from playwright.sync_api import expect

from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.registry import open_run
from pgdrill.output.files import study_charts
from pgdrill.output.report.page import report_page
from pgdrill.summaries import summarize

COMMIT = "notifier;main;ServerLoop;PostgresMain;CommitTransaction"
SHARED = {
    f"{COMMIT};AtCommit_Notify;kill;do_syscall_64_[k]": 2000,
    "notifier;main;ServerLoop;PostgresMain;walk;walk;leaf": 500,
    "listener;main;ServerLoop;PostgresMain;secure_read;kill": 1000,
}
STOCK = SHARED | {f"{COMMIT};LockSharedObject": 1500}
NOLOCK = SHARED | {f"{COMMIT};NewWork": 400, "notifier;main;ServerLoop;PostgresMain;walk;walk;leaf": 505}


def publish(folder):
    run = open_run(folder)
    summary = summarize(run)
    charts = study_charts(summary) if isinstance(summary, BenchmarkSummary) else []
    (folder / "report.html").write_text(report_page(run, summary, charts), encoding="utf-8")
    return (folder / "report.html").as_uri()


def copied(page, button):
    button.click()
    expect(page.get_by_role("status")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def clipped_texts(page, selector):
    """Return the texts of the elements that reach past the window's edge, or overflow their own box."""
    script = """nodes => nodes.filter(node => node.checkVisibility()).filter(node =>
        node.getBoundingClientRect().right > innerWidth + 1
        || node.scrollWidth > node.clientWidth + 1 && node.clientWidth
    ).map(node => node.textContent)"""
    assert page.locator(selector).count()
    return page.locator(selector).evaluate_all(script)

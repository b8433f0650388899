"""One quantity has one figure and one name in the summary of a live server."""

import re

import pytest

from pgdrill.instruments.registry import open_run
from pgdrill.instruments.waits.commit_lock import name_commit_lock, other_waits
from pgdrill.instruments.waits.readings import WaitCount, WaitEvents, WaitSample
from pgdrill.live.activity.queue import find_queue
from pgdrill.live.summary import summarize_live
from pgdrill.output.summary import summary_sections

PAGE = 2**-20


def cells(summary, title):
    tables = [table for section in summary_sections(summary) for table in section.tables]
    [table] = [table for table in tables if table.title.startswith(title)]
    return table.cells()


def figures(summary, title):
    return {name.strip(): value for name, value in cells(summary, title)}


@pytest.mark.parametrize("name", ["pileup", "burst", "hundred-notifiers", "neighbour", "slow-disk", "pileup-by-sql"])
def test_the_waiters_for_the_commit_lock(recorded, name):
    summary = summarize_live(open_run(recorded(name)))
    load = figures(summary, "The load")
    text = " ".join(finding.text for finding in summary.result.findings)
    quoted = set(re.findall(r"([\d.]+) sessions (?:were waiting for it|queued for the commit lock)", text))
    assert quoted == {load.get("commit-lock waiters, mean during pile-ups", load["commit-lock waiters, mean"])}
    assert f"a peak of {load['commit-lock waiters, peak']} " in text
    events = [row[-2:] for row in cells(summary, "Sessions by wait event, on average")]
    assert ["commit lock", load["commit-lock waiters, mean"]] in events
    assert "Lock/object" not in str(events) + str(cells(summary, "Applications"))


def test_a_cause_on_the_host_has_the_figures_of_the_hosts_tables(recorded):
    summary = summarize_live(open_run(recorded("neighbour")))
    used = figures(summary, "Who used the CPUs")
    assert f"Other programs took {used['other programs, and the kernel']} " in summary.result.findings[0].text
    assert f"the server got {used['the server']}" in summary.result.findings[0].text

    summary = summarize_live(open_run(recorded("connection-storm")))
    rate = figures(summary, "The host")["new connections a second"]
    assert f"opened {rate} connections" in summary.result.findings[0].text


@pytest.mark.parametrize(
    ("on_objects", "lock_waiters", "named"),
    [
        (71, 60, {"commit lock": 60}),
        (3, 4, {"commit lock": 4}),
        (20, 0, {"Lock/object": 20}),
        (20, 1, {"commit lock": 1, "Lock/object": 19}),
    ],
)
def test_only_a_clear_excess_of_waits_is_for_another_object(on_objects, lock_waiters, named):
    assert name_commit_lock({"Lock/object": on_objects}, lock_waiters) == named


def sample_of(on_objects, lock_waiters, **counted):
    events = [WaitCount(role="notifier", event="Lock/object", sessions=on_objects)]
    return WaitSample(at=0, events=events, lock_waiters=lock_waiters, **counted)


@pytest.mark.parametrize(("left", "others"), [(3, 0), (3, 2), (0, 0)])
def test_a_queue_that_shrank_between_two_queries_is_not_for_another_object(left, others):
    sample = sample_of(26, left, other_object_waiters=others)
    assert sum(wait.sessions for wait in other_waits(sample)) == others


@pytest.mark.parametrize(
    ("counts", "others"),
    [([(12, 14), (9, 0), (10, 8)], [0, 0, 0]), ([(9, 1), (8, 0)], [8, 8]), ([(1, 0), (0, 0)], [1, 0])],
)
def test_an_older_folder_has_waits_for_other_objects_only_if_the_commit_lock_cannot_explain_them(counts, others):
    reading = WaitEvents(samples=[sample_of(*pair) for pair in counts])
    assert [sum(wait.sessions for wait in other_waits(sample)) for sample in reading.samples] == others


@pytest.mark.parametrize(("name", "event"), [("deaf-listener", "Client/ClientWrite"), ("bursty-listener", None)])
def test_mostly_means_over_half_of_the_time(recorded, name, event):
    view = summarize_live(open_run(recorded(name))).view
    [blocked] = [application for application in view.applications if "Client/ClientWrite" in application.waiting]
    assert blocked.mostly_in == event


@pytest.mark.parametrize(
    ("pages", "is_held", "trend", "pages_a_second"),
    [
        ([0] * 50 + [100, 200, 300, 400, 500, 600], False, "rising", 100),
        ([0] * 50 + [100, 200], True, "rising", 100),
        ([0] * 50 + [100, 200], False, "unclear", 0),
        ([0] * 50 + [1, 2], False, "not rising", 0),
        ([0, 500, 900, 400, 0, 0], False, "not rising", 0),
    ],
)
def test_a_queue_is_judged_from_where_it_began_to_rise(pages, is_held, trend, pages_a_second):
    queue = find_queue([(at, count * PAGE) for at, count in enumerate(pages)], is_held=is_held)
    assert (queue.trend, (queue.growth or 0) / PAGE) == (trend, pages_a_second)

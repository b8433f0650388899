"""The schedule, and the reading of SQL samples, on made-up runs."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgdrill.analysis.live import live_view
from pgdrill.collect.attach.schedule import Schedule
from pgdrill.collect.host import describe_host
from pgdrill.render.live import live_tables
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Cell, Manifest, StuckSession, StuckSessions, WaitCount, WaitEvents, WaitSample

PAGE = 2**-20


def run_of(*readings, kind="attach"):
    manifest = Manifest(kind=kind, pgdrill="0", started="", command=[], host=describe_host())
    cell = Cell(scenario="attach", build="server")
    captures = [Capture(cell=cell, pass_name="timing", load=None, readings=[reading]) for reading in readings]
    return Run(Path(), manifest, {str(number): capture for number, capture in enumerate(captures)}, [])


def queue_of(pages):
    samples = [WaitSample(at=at, events=[], lock_waiters=0, queue_usage=n * PAGE) for at, n in enumerate(pages)]
    return live_view(run_of(WaitEvents(samples=samples))).queue


@pytest.mark.parametrize(
    ("pages", "rising", "held_back"),
    [
        ([0] * 9, False, False),
        ([0, 1, 0, 0, 2, 0, 1, 0, 3], False, False),
        ([0] * 8 + [1], False, False),
        ([7] * 9, False, True),
        ([0, 0, 0, 90, 90, 90, 90, 50, 1], False, False),
        ([0, 9, 5, 20, 14, 30, 25, 40, 35], True, False),
        (range(9), True, True),
        ([0, 100], False, False),
    ],
)
def test_the_queues_trend(pages, rising, held_back):
    queue = queue_of(pages)
    assert (queue.growth is not None, queue.held_back) == (rising, held_back)


def test_time_until_full():
    assert queue_of(range(0, 1024 * 9, 1024)).seconds_to_full == pytest.approx(1024 - 8)


def test_only_a_lasting_stall_is_reported():
    def window(*sessions):
        state = {"state": "idle in transaction", "event": "Client/ClientRead", "listening": True}
        return StuckSessions(sessions=[StuckSession(pid=pid, seconds=seconds, **state) for pid, seconds in sessions])

    run = run_of(window((1, 1), (2, 60)), window((1, 2), (3, 1), (4, 9)))
    assert [session.pid for session in live_view(run).stuck] == [4, 1]


def test_tables_average_each_period_and_a_collect_run_has_none():
    def sample(at, waiting):
        events = [WaitCount(role="notifier", event="Lock/object", sessions=waiting)]
        return WaitSample(at=at, events=events, lock_waiters=waiting, lock_holder=7, lock_holder_event="IO/WALSync")

    reading = WaitEvents(samples=[sample(100, 2), sample(100.5, 4), sample(110, 9)])
    over_time, holders = live_tables(run_of(reading))
    assert over_time.rows == [[0, 3, 0, 3], [10, 9, 0, 9]]
    assert holders.rows == [[7, 1, 5, "IO/WALSync"]]
    assert live_tables(run_of(reading, kind="collect")) == []


@given(st.floats(1, 3600), st.floats(0, 1e6))
def test_a_schedule_is_bounded_and_fills_its_time(seconds, rate):
    schedule = Schedule(seconds)
    untraced = schedule.untraced(seconds / schedule.rounds)
    assert sum(untraced) * schedule.rounds == pytest.approx(seconds)
    assert len(untraced) * schedule.rounds <= 110
    assert seconds / schedule.look_interval <= 2001
    assert 0 < schedule.traced(3, rate) <= max(0.3, seconds / schedule.rounds / 6)

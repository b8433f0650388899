"""The schedule, and the reading of SQL samples, on made-up runs."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgdrill.instruments.host.machine import describe_host
from pgdrill.instruments.sessions.readings import StuckSession, StuckSessions
from pgdrill.instruments.waits.readings import WaitCount, WaitEvents, WaitSample
from pgdrill.instruments.waits.sampler import ActivitySampler
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.live.attach.schedule import Schedule, choose_passes
from pgdrill.live.evidence import LiveEvidence
from pgdrill.output.live.sections import live_tables
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Cell, Load, Manifest

PAGE = 2**-20


def run_of(*readings):
    manifest = Manifest(kind="attach", pgdrill="0", started="", command=[], host=describe_host())
    cell = Cell(scenario="attach", build="server")
    captures = [Capture(cell=cell, pass_name="timing", load=None, readings=[reading]) for reading in readings]
    return Run(Path(), manifest, {str(number): capture for number, capture in enumerate(captures)}, [])


def evidence(run):
    return LiveEvidence.of(run, run.measurements["0"].cell)


def view_of(run):
    return evidence(run).view


def queue_of(pages):
    samples = [WaitSample(at=at, events=[], lock_waiters=0, queue_usage=n * PAGE) for at, n in enumerate(pages)]
    return view_of(run_of(WaitEvents(samples=samples))).queue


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
    assert [session.pid for session in view_of(run).stuck] == [4, 1]


def test_tables_average_each_period():
    def sample(at, waiting):
        events = [WaitCount(role="notifier", event="Lock/object", sessions=waiting)]
        return WaitSample(at=at, events=events, lock_waiters=waiting, lock_holder=7, lock_holder_event="IO/WALSync")

    reading = WaitEvents(samples=[sample(100, 2), sample(100.5, 4), sample(110, 9)])
    over_time, holders = live_tables(view_of(run_of(reading)))
    assert over_time.rows == [["00:01:40", 0, 3, 4, 0, None], ["00:01:50", 10, 9, 9, 0, None]]
    assert holders.rows == [[7, 1, 5, "IO/WALSync", ""]]


def wait_events(waiters, interval=0.5):
    def sample(number, count):
        events = [WaitCount(role="notifier", event="Lock/object", sessions=count)] if count else []
        return WaitSample(at=1e9 + number * interval, events=events, lock_waiters=count)

    return WaitEvents(samples=[sample(number, count) for number, count in enumerate(waiters)])


def test_a_burst_of_two_seconds_in_an_hour_has_a_row_of_its_own():
    view = view_of(run_of(wait_events([0] * 3000 + [25, 29, 27, 23] + [0] * 4196)))
    [pileup] = view.pileups
    assert (pileup.start - 1e9, pileup.peak) == (1500, 29)
    assert [(period.start, period.lock_waiters) for period in view.periods if period.peak_waiters] == [(1500, 26)]


def test_one_slow_flush_is_no_pileup():
    assert not view_of(run_of(wait_events([0, 1, 0, 3, 3, 3, 0, 2] + [0] * 50))).pileups


def test_every_sample_of_a_live_server_counts_towards_the_mean():
    run = run_of(wait_events([19] + [0] * 19))
    run.measurements["0"].load = Load(seconds=10, transactions=None, notifications=None, clients=19)
    assert WAITS.derive(evidence(run)).lock_waiters == 0.95


@given(st.floats(1, 3600), st.floats(0, 1e6))
def test_a_schedule_is_bounded_and_fills_its_time(seconds, rate):
    schedule = Schedule(seconds)
    untraced = schedule.untraced_seconds(seconds / schedule.rounds)
    assert sum(untraced) * schedule.rounds == pytest.approx(seconds)
    assert len(untraced) * schedule.rounds <= 110
    assert seconds / schedule.intervals.sessions <= 7201
    assert schedule.intervals.sessions <= 0.5, "a burst of 2 s gets several samples"
    assert 0 < schedule.traced_seconds(3, rate) <= max(0.3, seconds / schedule.rounds / 6)


@given(st.floats(1, 3600), st.sampled_from([None, "timing", "signals"]))
def test_notify_is_counted_over_enough_samples_to_estimate_it_from_commits(seconds, passes):
    schedule, server = Schedule(seconds), SimpleNamespace(reactions_window=lambda: None, notifies_per_second=50_000)
    lengths = [length for _, length in schedule.traced_windows(choose_passes(passes), [], server)]
    assert max(lengths) >= 3 * schedule.intervals.sessions


def test_a_queue_that_clears_between_two_queries_is_still_the_commit_locks():
    class Scripted:
        def __init__(self, *answers):
            self._answers = iter(answers)

        def execute(self, *_):
            return self

        def fetchall(self):
            return next(self._answers)

    waiting = [(1, "Lock/object"), (2, "Lock/object")]
    sampler = ActivitySampler(Scripted(waiting[:1], [(True, 1, False, None)], waiting, []))
    assert [sampler.sample().lock_waiters for _ in range(2)] == [[1], [1]]

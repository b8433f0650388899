"""From measurements to the bill and the warnings, on runs whose right answers are known."""

import pytest
from support.made_up_runs import add_blocks, made_up_run, steady

from pgdrill.instruments.bill.readings import Counts
from pgdrill.instruments.cpu.profiles import cell_profile
from pgdrill.instruments.cpu.readings import CpuProfile
from pgdrill.instruments.cpu.summary import PROFILE
from pgdrill.instruments.registry import open_run
from pgdrill.instruments.signals.readings import SignalCount, Signals
from pgdrill.instruments.syscalls.readings import Syscalls
from pgdrill.output.summary import summary_text
from pgdrill.profiles.views.view import make_view
from pgdrill.runs.schema import Block, Capture, Cell, Delivery, Load, Overhead, Slices
from pgdrill.summaries import evidence_of, summarize
from pgdrill.tables import Format

CELL = Cell(scenario="s", build="stock")


def load(transactions=1000, each=1, **more):
    return Load(seconds=1, transactions=transactions, notifications=each * transactions, **more)


def block(*slices, number=0, **more):
    return Block(number=number, sides=[Slices(cell=CELL, slices=list(slices), **more)])


def result_of(folder, *measurements):
    with made_up_run(folder / "run", builds=["stock"]) as writer:
        writer.save("stacks", "notifier;main;PostgresMain 500000000\n")
        for number, measurement in enumerate(measurements):
            writer.add(str(number), measurement)
    return summarize(open_run(folder / "run")).results[0]


def test_each_reading_is_divided_by_the_notifications_of_its_own_window(tmp_path):
    kills = [
        SignalCount(role="notifier", signal="SIGUSR1", cause="notify", count=600),
        SignalCount(role="listener", signal="SIGURG", cause="self", count=300),
    ]
    signals = Signals(kills=kills, delivered=[], coalesced=[])
    syscalls = Syscalls(calls={"notifier": {"kill": 60}, "listener": {"kill": 30, "read": 30}}, connection_calls=999)
    result = result_of(
        tmp_path,
        block(load(each=3)),
        Capture(cell=CELL, pass_name="signals", load=load(100, each=3), readings=[signals]),
        Capture(cell=CELL, pass_name="syscalls", load=load(10, each=3), readings=[syscalls]),
    )
    costs = result.per_notify
    assert (costs.kill, costs.sigusr1_sent, costs.sigurg_sent, costs.syscalls) == (3, 2, 1, 4)
    assert (result.kill_by_cause.notify, result.kill_by_cause.self, result.kill_by_cause.lock_handoff) == (2, 1, 0)
    assert result.bill.roles["listener"].syscalls == {"kill": 1, "read": 1}
    assert costs.context_switches is None


@pytest.mark.parametrize(
    ("commit_lock", "other_locks", "expected"),
    [(90, 0, ["commit-lock"]), (90, 30, ["commit-lock"]), (40, 0, []), (51, 1427, []), (100, 100, [])],
)
def test_handoffs_blame_the_commit_lock_only_if_most_are_its_own(tmp_path, commit_lock, other_locks, expected):
    kills = [SignalCount(role="notifier", signal="SIGURG", cause="lock_handoff", count=commit_lock + other_locks)]
    signals = Signals(kills=kills, delivered=[], coalesced=[], commit_lock_handoffs=commit_lock)
    result = result_of(tmp_path, Capture(cell=CELL, pass_name="signals", load=load(100), readings=[signals]))
    assert [finding.id for finding in result.findings] == expected


def test_connecting_is_taken_off_the_cpu_time(tmp_path):
    connecting = load(100, cpu_seconds=0.25 + 100 * 80e-6)
    result = result_of(tmp_path, block(load(9000, cpu_seconds=0.25 + 9000 * 80e-6), connect_only=connecting))
    assert result.per_notify.cpu_us == pytest.approx(80)


def test_what_was_not_measured_shows_its_reason_and_no_zero(tmp_path):
    gap = Capture(cell=CELL, pass_name="signals", load=None, not_measured={"signals": "it needs root"})
    result_of(tmp_path, block(load()), gap)
    run = open_run(tmp_path / "run")
    text = summary_text(run, summarize(run), Format.TEXT)
    assert next(line for line in text.splitlines() if line.startswith("s ")).split()[2:] == ["1,000", *["n/a"] * 5]
    assert "[signals] it needs root" in text


def profiled(cpu_seconds):
    profile = CpuProfile(path="stacks", samples=500, lost_samples=0, sampled_seconds=0.5, cpu_seconds=cpu_seconds)
    return Capture(cell=CELL, pass_name="profile", load=load(), readings=[profile])


def test_a_profile_has_the_bills_total_and_a_gap_is_warned_of(tmp_path):
    result = result_of(tmp_path, block(load(cpu_seconds=0.25)), profiled(0.5))
    view = make_view(cell_profile(evidence_of(open_run(tmp_path / "run"), CELL), "cpu"))
    assert view.cost(view.total) == pytest.approx(result.per_notify.cpu_us) == 250
    assert result.part(PROFILE).over_untraced == 2
    assert [notice.id for notice in result.warnings] == ["passes-disagree"]


def test_traced_cpu_time_is_never_the_bills(tmp_path):
    capture = profiled(0.5)
    capture.load.cpu_seconds = 0.5
    assert result_of(tmp_path / "alone", capture).per_notify.cpu_us is None
    capture.overhead = Overhead(traced=load(900), untraced=load(cpu_seconds=0.48))
    result = result_of(tmp_path / "in-turns", capture)
    assert (result.per_notify.cpu_us, result.passes["profile"].slowdown) == pytest.approx((480, 0.1))


@pytest.mark.parametrize(("called", "warnings"), [(9500, []), (5410, ["passes-disagree"])])
def test_two_counts_of_kill_are_held_against_each_other(tmp_path, called, warnings):
    signals = signalled(SignalCount(role="notifier", signal="SIGUSR1", count=9980))
    calls = Capture(
        cell=CELL, pass_name="syscalls", load=load(), readings=[Syscalls(calls={"notifier": {"kill": called}})]
    )
    assert [notice.id for notice in result_of(tmp_path, signals, calls).warnings] == warnings


def test_a_new_instruments_counts_get_a_row_of_the_bill(tmp_path):
    counts = Counts(name="page faults", by_role={"listener": 2500})
    result = result_of(tmp_path, Capture(cell=CELL, pass_name="syscalls", load=load(), readings=[counts]))
    assert result.bill.roles["listener"].counts == {"page faults": 2.5}
    run = open_run(tmp_path / "run")
    assert "page faults listener 2.50" in " ".join(summary_text(run, summarize(run), Format.TEXT).split())


def delivered(at_end):
    return block(load(delivery=Delivery(expected=1000, received=1000, received_at_end=at_end, drain_seconds=0.01)))


def signalled(*kills):
    delivery = Delivery(expected=1000, received=1000, received_at_end=1000, drain_seconds=0)
    signals = Signals(kills=list(kills), delivered=[], coalesced=[])
    return Capture(cell=CELL, pass_name="signals", load=load(delivery=delivery), readings=[signals])


def faulting(count):
    return block(load(page_faults=60_000 + count), connect_only=load(100, page_faults=60_000))


def traced(transactions):
    return Capture(cell=CELL, pass_name="signals", load=load(transactions))


@pytest.mark.parametrize(
    ("warning", "good", "bad"),
    [
        ("low-coverage", profiled(0.51), profiled(2)),
        ("low-coverage", profiled(0.61), profiled(0.65)),  # 82% of 500 samples may be chance
        ("listener-backlog", delivered(995), delivered(420)),
        ("saturated-client", block(load(client_busy=0.4)), block(load(client_busy=0.98))),
        ("failed-transactions", block(load()), block(load(failed_transactions=3))),
        ("impossible-reading", signalled(SignalCount(role="notifier", signal="SIGUSR1", count=1000)), signalled()),
        ("young-backends", faulting(20), faulting(9000)),
        ("tracing-slowdown", traced(700), traced(400)),
    ],
)
def test_a_warning_is_raised_by_its_fault_alone(tmp_path, warning, good, bad):
    timing = [block(load(rate), number=rate) for rate in (990, 1000, 1010)]
    assert result_of(tmp_path / "good", *timing, good).warnings == []
    assert [notice.id for notice in result_of(tmp_path / "bad", *timing, bad).warnings] == [warning]


def test_a_block_that_stalled_throughout_is_not_left_out(tmp_path):
    with made_up_run(tmp_path / "run") as writer:
        add_blocks(writer, "mine", {}, {"stock": steady(100, 100, 100, 100), "nolock": steady(100, 100, 0, 100)})
    summary = summarize(open_run(tmp_path / "run"))
    assert summary.results[1].block_tps == [100, 100, 1, 100]
    assert summary.comparisons[0].verdict == "unclear"

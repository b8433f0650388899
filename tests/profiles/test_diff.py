import numpy
import pytest
from support.profiles import sampled

from pgdrill.errors import PgdrillError
from pgdrill.output.profiles.diff_tables import diff_tables
from pgdrill.output.profiles.flame_svg import diff_svg
from pgdrill.postgres.stacks.trunk import is_idle
from pgdrill.profiles.diff.compare import diff_drill_down, diff_profiles
from pgdrill.profiles.profile import NANOSECONDS, Part, Profile
from pgdrill.profiles.views.view import Selection

# 300 functions with a long tail, which take about 5,000 samples together.
COSTS = {f"pg;main;part{i % 7};f{i}": 800 / (i + 1) for i in range(300)}
TOTAL = sum(COSTS.values())


def capture(seed, costs=COSTS, drift=1.0, transactions=1000):
    random = numpy.random.default_rng(seed)
    counts = {stack: int(random.poisson(cost * drift * transactions / 1000)) for stack, cost in costs.items()}
    return sampled(counts, transactions)


def marked(diff):
    nodes = [diff.tree]
    for node in nodes:
        nodes += node.children
    return {f.name for f in diff.functions if f.verdict} | {node.name for node in nodes if node.total.significant}


@pytest.mark.parametrize(("drift", "transactions"), [(1, 1000), (1.4, 700), (0.7, 3000)])
def test_noise_and_drift_are_not_marked(drift, transactions):
    diffs = [diff_profiles(capture(seed), capture(seed + 99, COSTS, drift, transactions)) for seed in range(20)]
    assert sum(bool(marked(diff)) for diff in diffs) <= 1
    assert all(diff.drift == pytest.approx(drift, rel=0.12) for diff in diffs)


@pytest.mark.parametrize("drift", [0.7, 1, 1.4])
@pytest.mark.parametrize(
    ("stack", "name"),
    [("pg;main;part1;burn", "burn"), ("pg;main;part1;burn;clock", "burn"), ("pg;main;part2;f9", "f9")],
)
def test_ten_percent_in_one_function_heads_the_ranking(stack, name, drift):
    patched = {**COSTS, stack: COSTS.get(stack, 0) + TOTAL / 10}
    if stack.endswith("clock"):
        patched["pg;main;part1;burn"] = TOTAL / 200
    for seed in range(5):
        first = diff_profiles(capture(seed), capture(seed + 99, patched, drift)).functions[0]
        assert first.name == name
        assert first.verdict in ("new", "more")


def in_blocks(seed, costs=COSTS, factors=lambda block: {}):
    """Six blocks of one run, whose speed drifts. `factors` scales some stacks in a block."""
    parts = [
        capture(
            seed * 6 + block, {stack: cost / 6 * drift * factors(block).get(stack, 1) for stack, cost in costs.items()}
        )
        for block, drift in enumerate([1, 1.3, 0.8, 1.1, 0.7, 1.2])
    ]
    whole = sampled({}, 1000)
    for part in parts:
        whole.samples += part.samples
        for stack, weight in part.stacks.items():
            whole.stacks[stack] = whole.stacks.get(stack, 0) + weight
    whole.run, whole.blocks = "one", {block: Part(part.stacks, 6) for block, part in enumerate(parts)}
    return whole


def test_in_turns_noise_is_not_marked_and_a_halving_of_everything_is():
    assert sum(bool(marked(diff_profiles(in_blocks(seed), in_blocks(seed + 99)))) for seed in range(20)) <= 1
    halved = diff_profiles(in_blocks(0), in_blocks(1, {stack: cost / 2 for stack, cost in COSTS.items()}))
    assert {"main", "part0", "f0", "f1", "f2"} <= marked(halved)


def test_functions_that_vary_from_block_to_block_are_not_marked_when_their_blocks_agree_by_luck():
    deep = {stack: 3 * cost for stack, cost in COSTS.items()}

    def erratic(seed):
        random = numpy.random.default_rng(seed)
        return in_blocks(seed, deep, lambda _: {stack: random.lognormal(0, 0.15) for stack in deep})

    assert sum(bool(marked(diff_profiles(erratic(seed), erratic(seed + 99)))) for seed in range(12)) == 0


def test_in_a_default_profile_a_function_of_one_percent_heads_the_ranking():
    deep = {stack: cost * 11_000 / TOTAL for stack, cost in COSTS.items()}
    for seed in range(10):
        planted = in_blocks(seed + 99, {**deep, "pg;main;part0;f0;burn": 110})
        first = diff_profiles(in_blocks(seed, deep), planted).functions[0]
        assert (first.name, first.verdict) == ("burn", "new")


def test_one_odd_block_is_no_change():
    odd = in_blocks(1, factors=lambda block: {"pg;main;part0;f0": 5} if block == 2 else {})
    assert "f0" not in marked(diff_profiles(in_blocks(0), odd))


@pytest.mark.parametrize("factor", [0.05, 4])
@pytest.mark.parametrize("leaf", ["", ";strcmp"])
def test_callers_never_outrank_the_function_that_explains_their_change(factor, leaf):
    chain = "pg;_start;ReadCommand;ProcessClientReadInterrupt;ProcessNotifyInterrupt"
    costs = {f"{chain};IsListeningOn{leaf}": 3000, chain: 100, "pg;_start;work": 200}
    patched = {stack: cost * (factor if "IsListeningOn" in stack else 1) for stack, cost in costs.items()}
    for make in (capture, in_blocks):
        names = [function.name for function in diff_profiles(make(0, costs), make(1, patched)).functions]
        assert (names[1:3] if leaf else names[:2]) == ["IsListeningOn", "ProcessNotifyInterrupt"]


IDLE = {
    "other;PostmasterMain;WalWriterMain;epoll_wait": 1000,
    "other;PostgresMain;exec_replication_command;WalSndLoop;epoll_wait": 1000,
    "listener;PostgresMain;secure_read;epoll_wait": 1000,
}
BLOCKED = "notifier;PostgresMain;ProcSleep;epoll_wait"


def off_cpu_diff(before, after):
    """Compare two profiles of 1,000 transactions each. A weight is a microsecond per transaction."""
    sides = [
        Profile({tuple(stack.split(";")): cost * 1e6 for stack, cost in costs.items()}, NANOSECONDS, transactions=1000)
        for costs in (before, after)
    ]
    for side in sides:
        side.off_cpu = side.labelled = True
    return diff_profiles(*sides, is_idle=is_idle)


def test_off_the_cpu_only_blocked_time_is_compared():
    diff = off_cpu_diff(IDLE | {BLOCKED: 9000}, dict.fromkeys(IDLE, 5000))
    assert marked(diff) == {"all", "notifier", "PostgresMain", "ProcSleep", "epoll_wait"}
    assert (diff.whole.before, diff.whole.after, diff.tree.width) == pytest.approx((9000, 0, 9000))
    assert {function.name: function.verdict for function in diff.functions} == dict.fromkeys(
        ["PostgresMain", "ProcSleep", "epoll_wait"], "gone"
    )
    assert "left out as idle: 25% of" in " ".join(diff.notes)


def test_a_lock_that_is_gone_has_not_moved_to_another_short_sleep():
    diff = off_cpu_diff({BLOCKED: 9000}, {"listener;PostgresMain;secure_write;epoll_wait": 30})
    assert {function.name: function.verdict for function in diff.functions}["ProcSleep"] == "gone"


def test_two_idle_profiles_have_nothing_to_compare():
    diff = off_cpu_diff(IDLE, IDLE)
    assert "only idle time" in diff_tables(diff)[0].notes[0]
    with pytest.raises(PgdrillError, match="only idle time"):
        diff_svg(diff)


def test_a_stray_sleep_is_not_marked_where_nothing_else_blocks():
    assert not marked(off_cpu_diff(IDLE | {BLOCKED: 0.02}, IDLE | {BLOCKED: 0.03}))
    assert marked(off_cpu_diff(IDLE | {BLOCKED: 20}, IDLE | {BLOCKED: 30}))


def test_costs_are_per_transaction_not_shares():
    before = sampled({"pg;main;lock;sleep": 3000, "pg;main;work": 1000}, transactions=1000)
    after = sampled({"pg;main;work": 4000}, transactions=4000)
    diff = diff_profiles(before, after, Selection(root="main"))
    changes = {function.name: function for function in diff.functions}
    assert diff.unit == "us per transaction"
    assert changes["work"].total == pytest.approx((1000, 1000, 0))
    assert changes["lock"].total == pytest.approx((3000, 0, -3000))
    assert [(line.node.name, line.node.total.verdict) for line in diff_drill_down(diff)] == [
        ("main", "less"),
        ("lock", "gone"),
        ("work", ""),
    ]
    assert [node.width for node in diff.tree.children[0].children] == pytest.approx([3000, 1000])


def test_without_a_divisor_shares_are_compared_and_called_so():
    diff = diff_profiles(sampled({"old;main;a": 500, "old;main;b": 500}), sampled({"new;main;a": 3000}))
    assert (diff.unit, diff.whole.before, diff.whole.after) == ("% of total", pytest.approx(100), pytest.approx(100))
    assert "shares of each total" in diff.notes[0]
    assert [node.name for node in diff.tree.children] == ["main"]


def test_a_few_samples_are_no_evidence():
    assert not marked(diff_profiles(sampled({"pg;a": 900, "pg;b": 3}, 10), sampled({"pg;a": 900, "pg;c": 2}, 10)))

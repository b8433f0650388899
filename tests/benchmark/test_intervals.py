import math
import random

import pytest
from scipy import stats
from support.made_up_runs import block_of, run_in_memory

from pgdrill.benchmark.intervals import Ratio, estimate, paired_ratio, unpaired_ratio
from pgdrill.benchmark.verdicts.comparisons import compare_builds

BASE, OTHER = [100, 140, 90, 120, 80], [112, 150, 101, 130, 90]


def test_intervals_agree_with_scipys_tests():
    logs = [[math.log(value) for value in side] for side in (OTHER, BASE)]
    for ratio, reference, tolerance in [
        (paired_ratio(list(zip(BASE, OTHER, strict=True))), stats.ttest_rel(*logs), 0.02),  # it weighs blocks by tps
        (unpaired_ratio(BASE, OTHER), stats.ttest_ind(*logs, equal_var=False), 1e-6),
    ]:
        ends = [math.exp(end) for end in reference.confidence_interval()]
        assert [ratio.low, ratio.high] == pytest.approx(ends, rel=tolerance)
    assert paired_ratio(list(zip(BASE, OTHER, strict=True))).value == pytest.approx(sum(OTHER) / sum(BASE))
    mean = estimate(BASE)
    assert (mean.low, mean.high) == pytest.approx(tuple(stats.ttest_1samp(BASE, 0).confidence_interval()))


def run_of(scenarios):
    """`scenarios` has, for each, the tps of both builds in every block."""
    run = run_in_memory()
    for scenario, blocks in enumerate(scenarios):
        for number, (stock, nolock) in enumerate(blocks):
            rates = {"stock": stock, "nolock": nolock}
            run.measurements[f"{scenario}.{number}"] = block_of(number, str(scenario), rates)
    return run


@pytest.mark.parametrize("scenarios", [1, 10])
def test_a_runs_intervals_allow_for_all_of_its_comparisons(scenarios):
    first, *_ = compare_builds(run_of([[(1000, other) for other in (1010, 1050, 990, 1030)]] * scenarios))
    logs = [math.log(ratio) for ratio in (1.01, 1.05, 0.99, 1.03)]
    ends = stats.ttest_1samp(logs, 0).confidence_interval(1 - 0.05 / scenarios)
    assert [first.low, first.high] == pytest.approx([math.exp(end) for end in ends], rel=0.001)


@pytest.mark.slow
def test_ten_comparisons_of_equals_under_drift_raise_a_false_alarm_in_one_run_of_twenty():
    noise = random.Random(1)

    def blocks():
        drifts = [1e6 * noise.lognormvariate(0, 0.3) for _ in range(6)]
        return [[round(drift * noise.lognormvariate(0, 0.03)) for _ in range(2)] for drift in drifts]

    def raises_an_alarm():
        comparisons = compare_builds(run_of([blocks() for _ in range(10)]))
        return any(comparison.verdict in ("faster", "slower") for comparison in comparisons)

    assert 8 <= sum(raises_an_alarm() for _ in range(400)) <= 32


@pytest.mark.parametrize(
    ("ratio", "verdict"),
    [
        (Ratio(1.2, 1.1, 1.3), "faster"),
        (Ratio(0.8, 0.7, 0.9), "slower"),
        (Ratio(1, 0.98, 1.02), "same"),
        (Ratio(1, 0.8, 1.25), "unclear"),
        (paired_ratio([(100, 900)]), "unclear"),
    ],
)
def test_verdicts(ratio, verdict):
    assert ratio.verdict == verdict

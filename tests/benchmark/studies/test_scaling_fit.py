import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgdrill.benchmark.studies.latency import LatencyStudy, Point, Series, describe_round_trips
from pgdrill.benchmark.studies.scaling import fit_study
from pgdrill.runs.schema import Histogram

STEPS = range(2, 1003, 100)


def fit(median_ms, counts=STEPS, noise=0.0, seed=1, start=100):
    rng = random.Random(seed)
    medians = [median_ms(count) * rng.gauss(1, noise) for count in counts]
    points = [Point(count, 0, 0, median, 99, 99, 50, 1) for count, median in zip(counts, medians, strict=True)]
    return fit_study(LatencyStudy([Series("stock", "15", points=points)]), start).fits[0]


def warning_ids(result):
    return [warning.id for warning in result.warnings]


def test_the_fit_is_least_squares_on_medians_from_the_threshold_up():
    result = fit(lambda n: 0.08 + 0.004 * n, range(3, 1004), noise=0.02)
    x, y = zip(*[(p.connections, p.median_ms) for p in result.series.points if p.connections >= 100], strict=True)
    slope, intercept = np.polyfit(x, y, 1)
    assert (result.line.slope_us, result.line.intercept_ms) == pytest.approx((slope * 1000, intercept))
    assert result.r2 == pytest.approx(np.corrcoef(x, y)[0, 1] ** 2)
    assert (result.points, result.warnings) == (904, [])


def test_noise_about_a_flat_line_fits_badly():
    assert warning_ids(fit(lambda n: 0.1, range(3, 1004), noise=0.2)) == ["poor-fit"]


def test_a_bend_is_reported_although_r_squared_is_high():
    result = fit(lambda n: 0.03 * n + 0.03 * max(0, n - 602), noise=0.01)
    assert result.r2 > 0.95
    assert warning_ids(result) == ["bent-fit"]


def test_a_gentler_slope_below_the_threshold_is_reported():
    result = fit(lambda n: 0.07 + 0.03 * n + 0.038 * max(0, n - 102))
    assert result.r2 == pytest.approx(1)
    assert "30.000 us up to 102, and 68.000 us beyond" in result.warnings[0].text


def test_noise_is_seldom_taken_for_a_bend():
    assert sum(bool(fit(lambda n: 0.1 + 0.05 * n, noise=0.05, seed=seed).warnings) for seed in range(200)) <= 6


def test_three_points_with_ordinary_scatter_are_no_bend():
    medians = {102: 2.75, 152: 3.76, 202: 5.87}
    assert warning_ids(fit(medians.get, list(medians))) == []


def test_too_few_points():
    assert (fit(float, [2, 102]).line, warning_ids(fit(float, [2, 102]))) == (None, ["no-fit"])
    assert warning_ids(fit(float, [102, 202])) == ["few-points"]
    assert fit(float, [2, 102], start=0).line.slope_us == pytest.approx(1000)


def test_equal_medians_have_no_r_squared():
    result = fit(lambda n: 0.1)
    assert (result.line.slope_us, result.r2) == (pytest.approx(0), None)


@pytest.mark.parametrize(
    ("traits", "expected"),
    [
        ([("x86_64", "gcc 12"), ("aarch64", "gcc 12")], ["architecture"]),
        ([("x86_64", "gcc 12"), ("x86_64", "clang 15")], ["compiler"]),
        ([("x86_64", "gcc 12"), ("x86_64", "gcc 12"), (None, None)], []),
    ],
)
def test_unlike_builds(traits, expected):
    study = LatencyStudy([Series(f"b{i}", "15", *trait) for i, trait in enumerate(traits)])
    assert [warning.text.split()[4].rstrip(",") for warning in fit_study(study).unlike] == expected


@given(st.lists(st.lists(st.integers(1, 40) | st.integers(1, 999), min_size=1), min_size=1, max_size=3))
def test_quartiles_of_histograms_match_those_of_the_values(slices):
    histograms = [Histogram([(us - 0.5, us + 0.5, n) for us, n in Counter(part).items()]) for part in slices]
    point, unfiltered = describe_round_trips(10, histograms)
    us = np.concatenate(slices)
    q1, q3 = np.percentile(us, [25, 75])
    kept = us[(us >= q1 - 1.5 * (q3 - q1)) & (us <= q3 + 1.5 * (q3 - q1))] / 1000
    expected = [12, *np.percentile(kept, [0, 25, 50, 75, 100]), kept.mean(), kept.std()]
    assert list(vars(point).values()) == pytest.approx(expected, abs=1e-9)
    assert (unfiltered.outliers, unfiltered.round_trips) == (len(us) - len(kept), len(us))
    assert (unfiltered.max_ms, unfiltered.per_second) == pytest.approx((us.max() / 1000, 1e6 / us.mean()))

"""A figure from a profile has only the digits that its samples support."""

import json

import pytest
from support.profiles import sampled

from pgdrill.output.profiles.diff_tables import diff_tables
from pgdrill.output.profiles.tables import top_table
from pgdrill.profiles.diff.compare import diff_profiles
from pgdrill.profiles.profile import NANOSECONDS, Divisor
from pgdrill.profiles.views.view import make_view, ranked_costs, scale_of
from pgdrill.tables import Format, inexact, number, write_tables


@pytest.mark.parametrize(
    ("value", "margin", "text"),
    [(835.27, 17, "840"), (27.134, 0.54, "27.1"), (0.2713, 0.054, "0.27"), (1536.2, 0.01, "1,536"), (-0.01, 0.3, "0")],
)
def test_a_figure_is_rounded_to_the_first_digit_of_its_margin(value, margin, text):
    assert number(inexact(value, margin)) == text


def top_of(scale, form=Format.TEXT):
    view = make_view(sampled({"pg;large": 871 * scale, "pg;small": 13 * scale}))
    view.scale = scale_of(NANOSECONDS, Divisor(7 * scale, "NOTIFY"))
    return top_table(view, ranked_costs(view), form)


def test_more_samples_give_more_digits():
    assert top_of(1).cells()[1][:2] == ["1.5", "2,000"]
    assert top_of(1000).cells()[1][:2] == ["1.47", "1,860"]


def test_programs_get_every_digit():
    small = json.loads(write_tables([top_of(1, Format.JSON)], Format.JSON))["tables"][0]["rows"][1]
    assert small["self"] == pytest.approx(13_000 / 7)
    assert str(small["self"]) in write_tables([top_of(1, Format.CSV)], Format.CSV)


def test_a_change_is_rounded_like_its_sides_but_a_cost_that_remains_is_not_shown_as_nothing():
    sides = (sampled({"pg;work": 3127, "pg;lock": count}, transactions=1000) for count in (4318, 2))
    ranking, _ = diff_tables(diff_profiles(*sides))
    assert ranking.cells()[0][2:] == ["4,300", "2", "-4,300", "less", "lock"]

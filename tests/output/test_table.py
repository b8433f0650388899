import csv
import dataclasses
import io
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from support.profiles import sampled

from pgdrill.output.profiles.tables import usual_drill_down
from pgdrill.profiles.views.view import make_view
from pgdrill.tables import WIDTH, Column, Table, as_csv, as_markdown, as_text, number, paragraph, wrapped


def table(name):
    return Table("", [Column("name", "name"), Column("n", "n")], [[name, -1.5]])


@given(st.text())
def test_any_name_stays_in_its_cell(name):
    assert len(as_text(table(name)).splitlines()) == len(as_markdown(table(name)).splitlines()) == 3
    assert "<" not in as_markdown(table(name))
    _, (cell, value) = csv.reader(io.StringIO(as_csv(table(name))))
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert value == "-1.5"


def test_a_table_that_fits_is_not_changed_by_wrapping():
    fitting = Table("", [Column("name", "the\nname"), Column("mark", ""), Column("n", "n")], [["  a b", "", None]])
    assert wrapped(fitting) == fitting


@pytest.mark.parametrize(
    "name", ["注文通知", "🔔🔔🔔🔔", "cafe\u0301 ole\u0301"], ids=["CJK", "emoji", "combining marks"]
)
def test_cells_are_padded_by_their_width_on_a_terminal(name):
    eight_columns_wide = Table("", [Column("name", "name"), Column("n", name)], [[name, 1], ["x", 2]])
    assert as_text(eight_columns_wide).splitlines() == [
        f"name      {name}",
        "--------  --------",
        f"{name}         1",
        "x                2",
    ]


def test_a_drill_down_aligns_its_costs_under_a_wide_unit():
    view = make_view(sampled({"pg;a": 5}))
    view = dataclasses.replace(view, scale=view.scale._replace(unit="ミリ秒"))
    unit, first_call = usual_drill_down(view).splitlines()[2:4]
    assert unit == "ミリ秒"
    assert first_call.startswith("     5  ")


def test_wide_characters_are_wrapped_by_their_width():
    text = " ".join(["注文通知"] * 12)  # 59 characters, 107 columns
    assert [cell_len(line) for line in paragraph(text).splitlines()] == [71, 35]
    lines = as_text(wrapped(table(text))).splitlines()
    assert max(map(cell_len, lines)) == WIDTH
    assert "".join(lines).count("注文通知") == 12


def test_combining_marks_take_no_room_in_a_paragraph():
    text = " ".join(["cafe\u0301"] * 15)  # 89 characters, 74 columns
    assert paragraph(text) == text


@given(st.text("ab -.", min_size=70, max_size=300))
def test_ascii_is_wrapped_as_textwrap_wraps_it(text):
    expected = textwrap.fill(text, WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    assert paragraph(text, rest="  ") == expected


def test_hostile_names_are_spelled_out():
    assert "\\x1b[2J" in as_text(table("\x1b[2J"))
    assert "'=cmd()" in as_csv(table("=cmd()"))
    assert r"| a&lt;b&gt;&amp;c\|\[x\](y) AtCommit_Notify |" in as_markdown(table("a<b>&c|[x](y) AtCommit_Notify"))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (31900.4, "31,900"),
        (99.96, "100"),
        (98.34, "98.3"),
        (9.999, "10.0"),
        (0.0123, "0.012"),
        (1e-5, "<0.001"),
        (0.0, "0"),
    ],
)
def test_numbers(value, text):
    assert number(value) == text


@pytest.mark.parametrize(
    ("value", "spec", "text"),
    [
        (-0.004, "+.0%", "0%"),
        (0.004, "+.0%", "0%"),
        (-0.004, "+.1%", "-0.4%"),
        (-0.001, "+,.2f", "0.00"),
        (-0.2, ".0f", "0"),
        (0.1, "+.0%", "+10%"),
        (-1000, "+,.0f", "-1,000"),
    ],
)
def test_a_number_that_is_rounded_to_zero_has_no_sign(value, spec, text):
    assert Column("change", "change", spec).text(value) == text

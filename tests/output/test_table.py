import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgdrill.tables import Column, Table, as_csv, as_markdown, as_text, number, wrapped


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

"""A table as the page lays it out: what each cell is, and how much room the columns need side by side."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise

from pgdrill.tables import Column, Table, text_width

# Widths are in digits of the table's font.
_PADDING = 1.2  # of a column; report.css has half of it on each side
_GAP_AFTER_NUMBER = 1  # before a column of text
_WIDE_LETTER, _NARROW_LETTER, _LETTER = 1.4, 0.6, 1.0
_LONGEST_WORD = 24  # The page breaks a longer one.
_LONGEST_LINE = 40
_NAME_KEYS = ("scenario", "build", "other", "metric")
_VOCABULARY_KEYS = ("item", "metric", "quantity", "limit", "event", "role", "verdict", "stage")


@dataclass(frozen=True)
class GridColumn:
    key: str
    heading: str
    is_number: bool
    is_name: bool  # whether its cells say what their row is about, and need no label
    has_terms: bool  # whether its cells are pgdrill's own words, and not users' names
    has_long_words: bool

    @property
    def is_named_by_user(self) -> bool:
        """Whether the heading is a build's name, which may happen to be a term."""
        return self.key.startswith("build:")

    @property
    def label(self) -> str:
        """The heading on one line."""
        return self.heading.replace("/\n", "/").replace("\n", " ")

    @property
    def classes(self) -> str:
        applies = {"number": self.is_number, "row-name": self.is_name, "long-words": self.has_long_words}
        return " ".join(name for name in applies if applies[name])


@dataclass(frozen=True)
class Grid:
    columns: list[GridColumn]
    rows: list[list[str]]
    min_width: int  # with its texts wrapped; with less room, each row becomes a paragraph of labelled cells
    full_width: int


def grid(table: Table) -> Grid:
    rows, right_aligned, columns = table.cells(), table.right_aligned(), []
    gaps = sum(left and not right for left, right in pairwise(right_aligned))
    min_width = full_width = len(table.columns) * _PADDING + gaps * _GAP_AFTER_NUMBER
    for index, (column, is_number) in enumerate(zip(table.columns, right_aligned, strict=True)):
        cells, heading = {row[index] for row in rows}, _heading(column)
        cell_words = cells if is_number else {word for cell in cells for word in re.findall(r"\s*\S+", cell)}
        longest_word = max(map(_width, cell_words), default=0)
        min_width += max(min(longest_word, _LONGEST_WORD), *map(_width, heading.split() or [""]))
        full_width += min(_LONGEST_LINE, max(map(_width, [*cells, *heading.split("\n")])))
        is_name = column.key in _NAME_KEYS or (index == 0 and not is_number)
        has_terms = column.key in _VOCABULARY_KEYS or (index == 0 and not column.title)
        columns.append(GridColumn(column.key, heading, is_number, is_name, has_terms, longest_word > _LONGEST_WORD))
    return Grid(columns, rows, math.ceil(min_width), math.ceil(full_width))


def _heading(column: Column) -> str:
    """Join a word that was hyphenated to fit a mail."""
    return column.title.replace("-\n", "")


def _width(text: str) -> float:
    """Estimate a text's width generously, since the reader's font is not known."""
    return sum(map(_letter_width, text))


def _letter_width(letter: str) -> float:
    if not letter.isascii():
        return text_width(letter)
    if letter in "%+<>@mw" or letter.isupper():
        return _WIDE_LETTER
    return _NARROW_LETTER if letter in " ,.:'()/-fijlrt" else _LETTER

"""One table model, written as text for an email, Markdown, CSV or JSON."""

import csv
import io
import json
import math
import operator
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import zip_longest
from typing import Any

from pgdrill.system.invocation import with_own_commands
from pgdrill.system.text import printable

Value = str | int | float | None
MISSING = "n/a"
WIDTH = 78
_COLUMN_GAP = "  "


class Format(StrEnum):
    TEXT = "text"
    MD = "md"
    CSV = "csv"
    JSON = "json"


class Inexact(float):
    """A figure that comes from samples. People are shown the digits that are not noise, and programs get them all."""

    margin: float  # how far it may be off by chance, 19 times in 20

    def text(self, signed: bool = False) -> str:
        """Round to the first digit of the margin, and to no more digits than `number` shows."""
        decimals = min(-math.floor(math.log10(self.margin)), max(0, 2 - math.floor(math.log10(abs(self) or 1))))
        rounded = round(float(self), decimals)
        return f"{rounded:{'+' if signed else ''},.{max(0, decimals)}f}" if rounded else "0"


def inexact(value: float, margin: float) -> float:
    """Attach a margin to a figure. One without a margin, or a count, stays as it is."""
    if not margin or isinstance(value, int):
        return value
    figure = Inexact(value)
    figure.margin = margin
    return figure


@dataclass(frozen=True)
class Column:
    key: str  # The name in CSV and JSON, which carry unrounded numbers.
    title: str  # The heading for people. It may have several lines.
    spec: str = ""  # A format specification for numbers; by default, three significant digits or more.
    read: Callable[[Any], Value] | None = None  # Gives `table_of` an item's cell; by default, its attribute `key`.
    write: Callable[[float], str] | None = None  # Writes a number for people in place of `spec`, as with its unit.

    def text(self, value: Value) -> str:
        if value is None:
            return MISSING
        if isinstance(value, str):
            return printable(value)
        if self.write:
            return self.write(value)
        if isinstance(value, Inexact):
            return value.text(signed=self.spec.startswith("+"))
        return formatted(value, self.spec) if self.spec else number(value)


@dataclass
class Table:
    title: str
    columns: list[Column]
    rows: list[list[Value]]  # None is a number that was not measured, and "" a cell that does not apply.
    notes: list[str] = field(default_factory=list)

    def cells(self) -> list[list[str]]:
        """Return the rows with each value formatted for people."""
        return [[column.text(value) for value, column in zip(row, self.columns, strict=True)] for row in self.rows]

    def right_aligned(self) -> list[bool]:
        return [any(not isinstance(row[i], str) for row in self.rows) for i in range(len(self.columns))]

    def without(self, *empty: Value) -> "Table":
        """Return the table without the columns whose values are all among `empty`."""
        kept = [i for i in range(len(self.columns)) if not self.rows or any(row[i] not in empty for row in self.rows)]
        return Table(
            self.title, [self.columns[i] for i in kept], [[row[i] for i in kept] for row in self.rows], self.notes
        )


def table_of(title: str, items: Iterable[object], columns: Sequence[Column], *notes: str) -> Table:
    """Make a table with a row for each item."""
    readers = [column.read or operator.attrgetter(column.key) for column in columns]
    return Table(title, list(columns), [[read(item) for read in readers] for item in items], list(notes))


def formatted(value: float, spec: str) -> str:
    """Format a number as `format` does, but give no sign to one that is rounded to zero."""
    text = format(value, spec)
    return text.lstrip("+-") if re.fullmatch(r"[+-][0.]+%?", text) else text


def number(value: float) -> str:
    """Format a number with three significant digits or more. A small number is never shown as 0."""
    if isinstance(value, Inexact):
        return value.text()
    if isinstance(value, int) or value == 0 or abs(value) >= 99.95:
        return f"{value:,.0f}"
    if abs(value) < 0.001:
        return "<0.001" if value > 0 else ">-0.001"
    return f"{value:.{min(3, 2 - math.floor(math.log10(abs(value) * 1.0005)))}f}"


def text_width(text: str) -> int:
    """Return the terminal columns that text takes: two for a CJK character or an emoji, none for a combining mark."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # Every command imports this module, and few of them need Rich.

    return cell_len(text)


class _Word(str):
    def __len__(self) -> int:
        return text_width(str(self))


class _Wrapper(textwrap.TextWrapper):
    """Measures words in terminal columns. Rich's own wrapping has no hanging indent, and never breaks at a hyphen."""

    def _split(self, text: str) -> list[str]:
        return [_Word(word) for word in super()._split(text)]


def paragraph(text: str, first: str = "", rest: str = "") -> str:
    """Wrap text to WIDTH columns, with `first` before its first line and `rest` before the others."""
    wrapper = _Wrapper(WIDTH, first, rest, break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(printable(with_own_commands(text)))


def pad(text: str, width: int, right_aligned: bool) -> str:
    spaces = " " * (width - text_width(text))
    return spaces + text if right_aligned else text + spaces


def write_tables(tables: Sequence[Table], form: Format) -> str:
    if form is Format.JSON:
        return json.dumps({"tables": [_table_as_dict(table) for table in tables]}, indent=1) + "\n"
    write = {Format.TEXT: as_text, Format.MD: as_markdown, Format.CSV: as_csv}[form]
    return "\n".join(write(table) for table in tables)


def as_text(table: Table) -> str:
    # rich.table is not used: it takes about 30 times as long to lay out a table of 2,000 rows.
    headings = [[printable(line) for line in column.title.split("\n")] for column in table.columns]
    height = max(map(len, headings))
    head = list(zip(*([""] * (height - len(heading)) + heading for heading in headings), strict=True))
    body = table.cells()
    widths = [max(map(text_width, column)) for column in zip(*head, *body, strict=True)]
    right_aligned = table.right_aligned()
    rule = ["-" * width for width in widths]
    lines = [_COLUMN_GAP.join(map(pad, row, widths, right_aligned)).rstrip() for row in [*head, rule, *body]]
    title = [paragraph(table.title), ""] if table.title else []
    notes = ["", *map(paragraph, table.notes)] if table.notes else []
    return "\n".join([*title, *lines, *notes]) + "\n"


def wrapped(table: Table) -> Table:
    """Return the table with its longest texts and headings continued on further lines, so that it fits in WIDTH.

    A number or a word is never broken, so a table can stay too wide.
    """
    widths = _widths_that_fit(table)
    rows: list[list[Value]] = []
    for values, texts in zip(table.rows, table.cells(), strict=True):
        lines = [
            _wrap(text, width) if isinstance(value, str) else [value]
            for value, text, width in zip(values, texts, widths, strict=True)
        ]
        rows += map(list, zip_longest(*lines, fillvalue=""))
    columns = [
        replace(column, title="\n".join(part for line in column.title.split("\n") for part in _wrap(line, width)))
        for column, width in zip(table.columns, widths, strict=True)
    ]
    return replace(table, columns=columns, rows=rows)


def _widths_that_fit(table: Table) -> list[int]:
    """Narrow the widest columns until the table fits. No column gets narrower than its longest word."""
    cells = table.cells()
    widths, longest_words = [], []
    for index, column in enumerate(table.columns):
        texts = [*column.title.split("\n"), *(row[index] for row in cells)]
        widths.append(max(map(text_width, texts)))
        # At a width of 1, each word is on a line of its own, with the indent that it would get.
        longest_words.append(max(text_width(line) for text in texts for line in _wrap(text, 1)))
    excess = sum(widths) + len(_COLUMN_GAP) * (len(widths) - 1) - WIDTH
    for _ in range(excess):
        if shrinkable := [index for index, width in enumerate(widths) if width > longest_words[index]]:
            widths[max(shrinkable, key=lambda index: widths[index])] -= 1
    return widths


def _wrap(text: str, width: int) -> list[str]:
    if not text.strip():
        return [""]
    return _Wrapper(width, subsequent_indent="  ", break_long_words=False).wrap(text)


def as_markdown(table: Table) -> str:
    rows = [
        [markdown_text(column.title.replace("\n", " ")) for column in table.columns],
        ["---:" if right else "---" for right in table.right_aligned()],
        *([markdown_text(cell) for cell in row] for row in table.cells()),
    ]
    title = [f"### {markdown_text(table.title)}", ""] if table.title else []
    notes = [line for note in table.notes for line in ("", markdown_text(note))]
    return "\n".join([*title, *("| " + " | ".join(row) + " |" for row in rows), *notes]) + "\n"


def markdown_text(text: str) -> str:
    """Escape what Markdown would act on, and keep indentation."""
    escaped = re.sub(r"[\\`*\[\]|~$]|^#|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(with_own_commands(text)))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"^ +", lambda spaces: "&nbsp;" * len(spaces[0]), escaped)


def as_csv(table: Table) -> str:
    out = io.StringIO()
    rows: list[list[Value]] = [[column.key for column in table.columns], *table.rows]
    csv.writer(out, lineterminator="\n").writerows(map(_defuse_formula, row) for row in rows)
    return out.getvalue()


def _defuse_formula(value: Value) -> Value:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _table_as_dict(table: Table) -> dict[str, object]:
    keys = [column.key for column in table.columns]
    rows = [dict(zip(keys, row, strict=True)) for row in table.rows]
    return {"title": table.title, "rows": rows, "notes": table.notes}

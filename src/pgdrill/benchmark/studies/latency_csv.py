"""Read pg-bench-listen-notify's CSV, as the tool writes it or as a spreadsheet saves it again."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields

from pgdrill.benchmark.studies.latency import LatencyStudy, Point, Series
from pgdrill.errors import PgdrillError
from pgdrill.system.compressed import BadArchive, decompressed_chunks

COLUMNS = (*(field.name for field in fields(Point)), "version")
MAX_BYTES = 32 << 20
_MAX_LINES = 250_000
_MAX_HEADER_LINE = 50  # A title and notes may come before the header.
_VERSION = re.compile(
    r"(?P<name>PostgreSQL \S+).*? on (?P<arch>[^-, ]+)[^,]*, compiled by (?P<compiler>.+?)(, \d+-bit)?"
)
# This matches a point or comma that cannot be a thousands separator.
_DECIMAL_MARK = re.compile(r"^0?([.,])\d|([.,])(?:\d{1,2}|\d{4,}|\d+[eE].*)$")
_Row = tuple[int, list[str]]  # a line number, and the cells in the order of COLUMNS


class _Unreadable(Exception):
    pass


def read_latency_csv(content: bytes, name: str) -> LatencyStudy:
    """Parse `content`, which may be compressed. `name` is used in error messages."""
    try:
        data = b"".join(decompressed_chunks(io.BytesIO(content), MAX_BYTES))
    except BadArchive as error:
        raise PgdrillError(f"{name} {error}") from None
    if b"\0" in data:
        raise PgdrillError(f"{name} is not UTF-8 text: if it is a spreadsheet or UTF-16, save it as CSV in UTF-8")
    if max(len(content), len(data)) > MAX_BYTES or max(data.count(b"\n"), data.count(b"\r")) > _MAX_LINES:
        raise PgdrillError(f"{name} is past the limit of {MAX_BYTES >> 20} MiB or {_MAX_LINES:,} lines")
    try:
        lines = list(io.StringIO(data.decode("utf-8-sig", "surrogateescape"), newline=None))
        if not (rows := list(_read_rows(lines))):
            raise _Unreadable("it has a header, but no measurements")
        mark = _decimal_mark(rows)
        points: dict[str, list[Point]] = {}
        for line, cells in rows:
            points.setdefault(cells[-1], []).append(_parse_point(line, cells, mark))
    except _Unreadable as error:
        raise PgdrillError(f"cannot read {name}: {error}") from None

    all_series = [_parse_series(version, version_points) for version, version_points in points.items()]
    name_counts = Counter(series.build for series in all_series)
    for series in all_series:
        if name_counts[series.build] > 1:
            series.build = series.version
    return LatencyStudy(all_series)


def _parse_series(version: str, points: list[Point]) -> Series:
    if match := _VERSION.fullmatch(version):
        return Series(match["name"], version, match["arch"], match["compiler"], points)
    return Series(version, version, points=points)


def _read_rows(lines: list[str]) -> Iterator[_Row]:
    start, delimiter, header = _find_header(lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    record_start = start
    try:
        for cells in reader:
            line = start + reader.line_num
            continuations = [part for cell in cells for part in cell.split("\n")[1:]]
            swallowed_a_row = any(part.count(delimiter) >= len(COLUMNS) - 1 for part in continuations)
            unclosed = line == len(lines) and "".join(lines[record_start:]).count('"') % 2 == 1
            record_start = line
            if swallowed_a_row or unclosed:
                raise _Unreadable(f"line {line} ends inside quotes: is the file cut short?")
            cells = [" ".join(cell.split()) for cell in cells]
            if not any(cells) or cells[0].startswith("#"):
                continue
            names = _column_names(cells)
            if set(COLUMNS) <= set(names):  # Concatenated files repeat their header.
                header = names
                continue
            if any(cells[len(header) :]):
                raise _Unreadable(f"line {line} has more cells than the header: text with a {delimiter!r} needs quotes")
            row = dict(zip(header, cells, strict=False))
            if empty := [column for column in COLUMNS if not row.get(column)]:
                raise _Unreadable(f"line {line} has no {empty[0]}: complete the line or delete it")
            yield line, [row[column] for column in COLUMNS]
    except csv.Error as error:
        raise _Unreadable(f"line {start + reader.line_num}: {error}") from None


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Return the index, the delimiter and the column names of the first line that names every column."""
    missing = list(COLUMNS)
    for index, line in enumerate(lines[:_MAX_HEADER_LINE]):
        # A quoted name may span lines.
        record = "".join(lines[index : index + len(COLUMNS) + 1]) if line.count('"') % 2 else line
        record = re.sub(r'"[^"]*"', lambda quoted: quoted[0].replace("\n", " "), record).split("\n")[0]
        for delimiter in ",;\t|":
            names = _column_names(record.split(delimiter))
            missing = min(missing, [column for column in COLUMNS if column not in names], key=len)
            if not missing:
                if duplicates := [column for column in COLUMNS if names.count(column) > 1]:
                    raise _Unreadable(f"line {index + 1} has two columns named {duplicates[0]}")
                return index, delimiter, names
    if len(missing) < len(COLUMNS):
        raise _Unreadable(f"its header lacks {', '.join(missing)}")
    raise _Unreadable(f"it is not a latency CSV, which starts with the header {','.join(COLUMNS)}")


def _column_names(cells: list[str]) -> list[str]:
    """Normalize header cells: "Median (ms)" becomes "median_ms"."""
    return ["_".join(re.findall(r"[a-z0-9]+", cell.lower())) for cell in cells]


def _decimal_mark(rows: list[_Row]) -> str:
    """Return the file's decimal mark. "1,250" alone is ambiguous, so the other values decide."""
    numbers = [(line, cell) for line, cells in rows for cell in cells[1:-1]]
    for _, cell in numbers:
        if match := _DECIMAL_MARK.search(cell):
            return match[1] or match[2]
    for line, cell in numbers:
        if "." in cell or "," in cell:
            advice = "save the latencies with two or four decimals"
            raise _Unreadable(f"line {line}: {cell} may have decimals or thousands, and no other value tells: {advice}")
    return "," if any("." in cells[0] for _, cells in rows) else "."


def _parse_point(line: int, cells: list[str], mark: str) -> Point:
    numeric_cells = zip(COLUMNS[:-1], cells, strict=False)
    connections, *latencies = (_parse_number(line, column, cell, mark) for column, cell in numeric_cells)
    if not connections.is_integer():
        raise _Unreadable(f"line {line}: connections is {cells[0]}, which is not a whole number")
    if latencies[:5] != sorted(latencies[:5]):
        raise _Unreadable(f"line {line}: min, quartiles and max are out of order ({', '.join(cells[1:6])})")
    return Point(int(connections), *latencies)


def _parse_number(line: int, column: str, cell: str, mark: str) -> float:
    grouping = "[ '\u2019" + ("," if mark == "." else ".") + "]"
    pattern = rf"\+?([1-9]\d{{0,2}}({grouping}\d{{3}})+|\d+|(?=[{mark}]\d))([{mark}]\d*)?([eE][-+]?\d+)?"
    value = float(re.sub(grouping, "", cell).replace(",", ".")) if re.fullmatch(pattern, cell) else math.inf
    if value > 1e12:
        raise _Unreadable(f"line {line}: {column} is {cell!r}, where a number such as 0{mark}25 belongs")
    return value

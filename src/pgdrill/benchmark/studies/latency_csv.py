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
from pgdrill.system.compressed import BadArchive, expanded

COLUMNS = (*(field.name for field in fields(Point)), "version")

MOST_BYTES = 32 << 20
_MOST_LINES = 250_000
_HEADER_WITHIN = 50  # lines; a title and notes may come first
_VERSION = re.compile(
    r"(?P<name>PostgreSQL \S+).*? on (?P<arch>[^-, ]+)[^,]*, compiled by (?P<compiler>.+?)(, \d+-bit)?"
)
# A mark that cannot be separating thousands.
_DECIMAL_MARK = re.compile(r"^0?([.,])\d|([.,])(?:\d{1,2}|\d{4,}|\d+[eE].*)$")

_Row = tuple[int, list[str]]  # a line number, and the cells in the order of COLUMNS


class _Unreadable(Exception):
    pass


def read_latency_csv(content: bytes, name: str) -> LatencyStudy:
    """`content` may be compressed. `name` is for messages."""
    try:
        data = b"".join(expanded(io.BytesIO(content), MOST_BYTES))
    except BadArchive as error:
        raise PgdrillError(f"{name} {error}") from None
    if b"\0" in data:
        raise PgdrillError(f"{name} is not UTF-8 text: if it is a spreadsheet or UTF-16, save it as CSV in UTF-8")
    if max(len(content), len(data)) > MOST_BYTES or max(data.count(b"\n"), data.count(b"\r")) > _MOST_LINES:
        raise PgdrillError(f"{name} is past the limit of {MOST_BYTES >> 20} MiB or {_MOST_LINES:,} lines")
    try:
        rows = list(_rows(list(io.StringIO(data.decode("utf-8-sig", "surrogateescape"), newline=None))))
        if not rows:
            raise _Unreadable("it has a header, but no measurements")
        mark = _decimal_mark(rows)
        points: dict[str, list[Point]] = {}
        for line, cells in rows:
            points.setdefault(cells[-1], []).append(_point(line, cells, mark))
    except _Unreadable as error:
        raise PgdrillError(f"cannot read {name}: {error}") from None

    series = [_series(version, its_points) for version, its_points in points.items()]
    uses = Counter(one.build for one in series)
    for one in series:
        if uses[one.build] > 1:
            one.build = one.version
    return LatencyStudy(series)


def _series(version: str, points: list[Point]) -> Series:
    if match := _VERSION.fullmatch(version):
        return Series(match["name"], version, match["arch"], match["compiler"], points)
    return Series(version, version, points=points)


def _rows(lines: list[str]) -> Iterator[_Row]:
    start, delimiter, header = _find_header(lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    first = start
    try:
        for cells in reader:
            line = start + reader.line_num
            swallowed = any(
                part.count(delimiter) >= len(COLUMNS) - 1 for cell in cells for part in cell.split("\n")[1:]
            )
            unclosed = line == len(lines) and "".join(lines[first:]).count('"') % 2
            first = line
            if swallowed or unclosed:
                raise _Unreadable(f"line {line} ends inside quotes: is the file cut short?")
            cells = [" ".join(cell.split()) for cell in cells]
            if not any(cells) or cells[0].startswith("#"):
                continue
            if set(COLUMNS) <= set(names := _names(cells)):  # files that were joined repeat their header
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
    """The first line that names every column, and the delimiter with which it does."""
    missing = list(COLUMNS)
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in ",;\t|":
            record = "".join(lines[index : index + len(COLUMNS) + 1]) if line.count('"') % 2 else line
            names = _names(
                re.sub(r'"[^"]*"', lambda quoted: quoted[0].replace("\n", " "), record).split("\n")[0].split(delimiter)
            )
            missing = min(missing, [column for column in COLUMNS if column not in names], key=len)
            if not missing:
                if twice := [column for column in COLUMNS if names.count(column) > 1]:
                    raise _Unreadable(f"line {index + 1} has two columns named {twice[0]}")
                return index, delimiter, names
    if len(missing) < len(COLUMNS):
        raise _Unreadable(f"its header lacks {', '.join(missing)}")
    raise _Unreadable(f"it is not a latency CSV, which starts with the header {','.join(COLUMNS)}")


def _names(cells: list[str]) -> list[str]:
    """`Median (ms)` is median_ms."""
    return ["_".join(re.findall(r"[a-z0-9]+", cell.lower())) for cell in cells]


def _decimal_mark(rows: list[_Row]) -> str:
    """1,250 alone could be either number, so the file's other values decide."""
    numbers = [(line, cell) for line, cells in rows for cell in cells[1:-1]]
    for _, cell in numbers:
        if match := _DECIMAL_MARK.search(cell):
            return match[1] or match[2]
    for line, cell in numbers:
        if "." in cell or "," in cell:
            raise _Unreadable(
                f"line {line}: {cell} may have decimals or thousands, and no other value tells: "
                "save the latencies with two or four decimals"
            )
    return "," if any("." in cells[0] for _, cells in rows) else "."


def _point(line: int, cells: list[str], mark: str) -> Point:
    connections, *latencies = (
        _number(line, column, cell, mark) for column, cell in zip(COLUMNS[:-1], cells, strict=False)
    )
    if not connections.is_integer():
        raise _Unreadable(f"line {line}: connections is {cells[0]}, which is not a whole number")
    if latencies[:5] != sorted(latencies[:5]):
        raise _Unreadable(f"line {line}: min, quartiles and max are out of order ({', '.join(cells[1:6])})")
    return Point(int(connections), *latencies)


def _number(line: int, column: str, cell: str, mark: str) -> float:
    grouping = "[ '\u2019" + ("," if mark == "." else ".") + "]"
    pattern = rf"\+?([1-9]\d{{0,2}}({grouping}\d{{3}})+|\d+|(?=[{mark}]\d))([{mark}]\d*)?([eE][-+]?\d+)?"
    value = float(re.sub(grouping, "", cell).replace(",", ".")) if re.fullmatch(pattern, cell) else math.inf
    if value > 1e12:
        raise _Unreadable(f"line {line}: {column} is {cell!r}, where a number such as 0{mark}25 belongs")
    return value

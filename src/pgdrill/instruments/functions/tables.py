"""The tables of the functions that `--probe` named."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from pgdrill.instruments.functions.readings import FUNCTIONS_PASS
from pgdrill.instruments.functions.summary import FUNCTIONS, ProbedFunction
from pgdrill.instruments.result import Result
from pgdrill.instruments.tables import CELL_COLUMNS, Section, cell_names, common_unit, role_name, slowdown_notes
from pgdrill.tables import Column, Table, Value, number, table_of

_BAR_WIDTH = 30


def function_sections(results: Sequence[Result]) -> Iterator[Section]:
    tables = []
    for name in dict.fromkeys(function.name for result in results for function in result.part(FUNCTIONS)):
        probed = [(result, calls) for result in results for calls in result.part(FUNCTIONS) if calls.name == name]
        tables += [_calls(name, probed, results), *(_histogram(result, function) for result, function in probed)]
    yield Section("functions", tables, is_result=True, is_brief=True)


def _calls(name: str, probed: list[tuple[Result, ProbedFunction]], results: Sequence[Result]) -> Table:
    figures = [Column("calls_per_notify", f"calls per\n{common_unit(results)}")]
    if results[0].shows_rates:
        figures.append(Column("calls_per_second", "calls\nper s"))
    figures += [Column(f"{key}_us", f"{key}\nus") for key in ("mean", "p50", "p99")]
    rows: list[list[Value]] = []
    for result, function in probed:
        total = [] if len(function.roles) == 1 else [("all", function)]
        for role, calls in [*total, *function.roles.items()]:
            cells = [getattr(calls, column.key) for column in figures]
            rows.append([*cell_names(result), role_name(role, result), *cells, function.probe_us])
    columns = [*CELL_COLUMNS, Column("role", "role"), *figures, Column("probe_us", "probe\nus", ".1f")]
    note = "Times run from call to return, sleep included. Each holds about the probe's own time, which is beside it."
    slowdown = slowdown_notes([result for result, _ in probed], FUNCTIONS_PASS)
    return Table(f"Calls of {name}", columns, rows, [note, *slowdown])


def _histogram(result: Result, function: ProbedFunction) -> Table:
    calls = Counter[int]()  # by the power of two of their microseconds; -1 holds all under 1 us
    for low, _, count in function.buckets:
        calls[max(-1, math.floor(math.log2(low or 0.5)))] += count
    columns = [
        Column("us", "us", read=lambda power: f"{number(2**power if power >= 0 else 0)} to {number(2 ** (power + 1))}"),
        Column("calls", "calls", read=lambda power: calls[power]),
        Column("bar", "", read=lambda power: "#" * round(_BAR_WIDTH * calls[power] / max(calls.values()))),
    ]
    powers = range(min(calls, default=0), max(calls, default=-1) + 1)
    return table_of(f"Times of {function.name}: {' on '.join(cell_names(result))}", powers, columns)

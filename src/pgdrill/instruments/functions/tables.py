"""The tables of the functions that `--probe` named."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from pgdrill.instruments.functions.readings import FUNCTIONS_PASS
from pgdrill.instruments.functions.summary import FUNCTIONS, Calls
from pgdrill.instruments.result import Result
from pgdrill.instruments.tables import CELL_COLUMNS, Section, cell_names, common_unit, role_name, slowdown_notes
from pgdrill.tables import Column, Table, Value, number

_BAR = 30


def function_sections(results: Sequence[Result]) -> Iterator[Section]:
    names = dict.fromkeys(function.name for result in results for function in result.part(FUNCTIONS))
    tables = [table for name in names for table in _function(name, results)]
    yield Section("functions", tables, is_result=True, is_brief=True)


def _function(name: str, results: Sequence[Result]) -> Iterator[Table]:
    found = [(result, one) for result in results for one in result.part(FUNCTIONS) if one.name == name]
    columns = [
        *CELL_COLUMNS,
        Column("role", "role"),
        Column("calls_per_notify", f"calls per\n{common_unit(results)}"),
        *([Column("calls_per_second", "calls\nper s")] if results[0].shows_rates else []),
        *(Column(f"{key}_us", f"{key}\nus") for key in ("mean", "p50", "p99")),
        Column("probe_us", "probe\nus", ".1f"),
    ]
    rows: list[list[Value]] = []
    for result, one in found:
        parts: dict[str, Calls] = {
            **({} if len(one.roles) == 1 else {"all": one}),
            **{str(role): its for role, its in one.roles.items()},
        }
        rows += [
            [
                *cell_names(result),
                role_name(role, result),
                *(getattr(its, column.key) for column in columns[3:-1]),
                one.probe_us,
            ]
            for role, its in parts.items()
        ]
    note = "Times run from call to return, sleep included. Each holds about the probe's own time, which is beside it."
    yield Table(
        f"Calls of {name}", columns, rows, [note, *slowdown_notes([result for result, _ in found], FUNCTIONS_PASS)]
    )
    for result, one in found:
        doublings: Counter[int] = Counter()
        for low, _, count in one.buckets:
            doublings[max(-1, math.floor(math.log2(low or 0.5)))] += count
        most = max(doublings.values(), default=0)
        rows = [
            [
                f"{number(2**power if power >= 0 else 0)} to {number(2 ** (power + 1))}",
                doublings[power],
                "#" * round(_BAR * doublings[power] / most),
            ]
            for power in range(min(doublings, default=0), max(doublings, default=-1) + 1)
        ]
        yield Table(
            f"Times of {name}: {' on '.join(cell_names(result))}",
            [Column("us", "us"), Column("calls", "calls"), Column("bar", "")],
            rows,
        )

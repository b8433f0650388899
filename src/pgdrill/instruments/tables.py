"""What the tables of results share."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pgdrill.instruments.evidence import Unit
from pgdrill.instruments.result import Result
from pgdrill.instruments.spread import Spread
from pgdrill.tables import Column, Table, Value, formatted, inexact

CELL_COLUMNS = [Column("scenario", "scenario", read=lambda result: result.workload), Column("build", "build")]


@dataclass(frozen=True)
class Section:
    key: str  # selects the section in `summary --table`
    tables: list[Table]
    is_result: bool = False  # whether the report shows it among the results, and not among the details
    is_brief: bool = False  # whether it leads a live server's summary, or is on the screen that ends a benchmark


def cell_names(result: Result) -> tuple[str, str]:
    return result.workload, result.build


def by_workload(results: Iterable[Result]) -> list[tuple[str, list[Result]]]:
    """Group neighbouring results that differ only in their builds."""
    return [(label, list(group)) for label, group in itertools.groupby(results, lambda result: result.workload)]


def common_unit(results: Sequence[Result]) -> Unit:
    return "transaction" if results and all(result.unit == "transaction" for result in results) else "NOTIFY"


def role_name(role: str, result: Result) -> str:
    return "client" if role == "notifier" and result.unit == "transaction" else role


def shown_sessions(mean: float) -> float:
    """Return a mean of sampled sessions, to be shown whole from ten on, and with one decimal below that."""
    return inexact(mean, 1 if mean >= 10 else 0.1)


def tps_change(result: Result, pass_name: str) -> Value:
    return -result.passes[pass_name].slowdown if pass_name in result.passes else ""


def slowdown_notes(results: Sequence[Result], pass_name: str, figures: str = "These times") -> list[str]:
    traced = [result for result in results if pass_name in result.passes]
    changes = ", ".join(
        f"{formatted(-result.passes[pass_name].slowdown, '+.0%')} on {result.build}" for result in traced
    )
    return [f"{figures} are of a traced server, whose tps changed by {changes}."] if traced else []


def spread_columns(counted: str) -> list[Column]:
    return [Column("count", counted), *(Column(f"{key}_us", f"{key}\nus") for key in ("mean", "p50", "p99", "max"))]


def spread_cells(spread: Spread) -> list[Value]:
    if not spread.count:
        return [0, "", "", "", ""]
    return [spread.count, "" if spread.mean_us is None else spread.mean_us, spread.p50_us, spread.p99_us, spread.max_us]

"""What limits each scenario, as tables and as sentences."""

import math
from collections.abc import Sequence

from pgdrill.benchmark.limits import BUSY
from pgdrill.benchmark.results import BenchmarkResult, Gain, Limit
from pgdrill.instruments.cpu.readings import HAND_OFF
from pgdrill.instruments.tables import CELL_COLUMNS, cell_names, common_unit
from pgdrill.tables import Column, Table, Value, inexact, table_of

RESOURCE_PHRASES = {
    "commit-lock": "the commit lock",
    "cpu": "the CPUs",
    "clients": "a client",
    "rate": "the fixed rate",
    "waits": "waiting",
}
_UNTRACED_NOTE = (
    "Tracing lengthens a hand-off. The held share here, and the gains, are estimates for the untraced server. The "
    "other tables of the commit lock have its times under tracing."
)
_ROWS_PER_RESULT = 5
_GAINS_PER_SENTENCE = 3


def limit_tables(results: Sequence[BenchmarkResult]) -> list[Table]:
    known = [result for result in results if result.limit.resource]
    columns = [
        *CELL_COLUMNS,
        Column("limit", "limit", read=lambda result: RESOURCE_PHRASES[result.limit.resource].removeprefix("the ")),
        Column("lock_busy", "commit lock\nbusy, traced", ".0%", lambda result: result.limit.lock_busy),
        Column("lock_held", "of that, held\nuntraced", ".0%", lambda result: result.limit.lock_held or ""),
        Column("cpu_busy", "CPUs\nbusy", ".0%", lambda result: result.limit.cpu_busy),
    ]
    note = (
        "The lock is busy while it is held or handed on, which was timed under tracing. Where it mostly waits for a "
        "CPU, the CPUs are the limit. They count as busy with the clients too, where those share them."
    )
    notes = [note, _UNTRACED_NOTE] if any(result.limit.lock_held for result in known) else [note]
    return [table_of("What limits the throughput", known, columns, *notes).without(""), _gains_table(known)]


def _gains_table(results: Sequence[BenchmarkResult]) -> Table:
    columns = [
        Column("us", "us,\nuntraced"),
        Column("percent", "% of\nlimit"),
        Column("max_gain", "most\ngain", "+,.0%"),
    ]
    rows: list[list[Value]] = []
    for result in results:
        for gain in result.limit.gains[:_ROWS_PER_RESULT]:
            cost, percent = (inexact(value, value * gain.margin / gain.share) for value in (gain.us, 100 * gain.share))
            rows.append([*cell_names(result), cost, percent, _bound(gain), _name(gain)])
    note = (
        f"Costs are for one {common_unit(results)}, with callees. A gain is the most tps that comes of making "
        "the function free, while it still has its effects, such as waking listeners. Where the commit lock is the "
        "limit, only what fills it is listed. Other work gains about its share of the CPU time, or less."
    )
    columns = [*CELL_COLUMNS, *columns, Column("function", "function")]
    return Table("The most that removing a function could gain", columns, rows, [note])


def _bound(gain: Gain) -> Value:
    """Round upwards, so that the figure stays a bound."""
    if gain.max_gain is None:
        return "any"
    steps = 100 if gain.max_gain < 1 else 1
    return math.ceil(steps * gain.max_gain) / steps


def _name(gain: Gain) -> str:
    if not gain.mostly_in:
        return gain.function
    return f"{gain.function} ({gain.mostly_in.removesuffix(f' in {gain.function}')})"


def limit_sentence(limit: Limit) -> str:
    """Say what the limit is, and what fills it. The words follow a scenario's name."""
    if limit.resource == "commit-lock":
        text = f"the commit lock, {limit.lock_busy:.0%} busy"
        if limit.lock_held is not None:
            text += f" ({limit.lock_held:.0%} held, {1 - limit.lock_held:.0%} hand-off)"
    elif limit.resource == "cpu":
        text = f"the CPUs, {limit.cpu_busy:.0%} busy"
        if (limit.lock_busy or 0) >= BUSY:
            text += f" (and the commit lock {limit.lock_busy:.0%})"
    elif limit.resource == "waits":
        text = f"waiting, as for a disk or a wake-up; the CPUs are {limit.cpu_busy:.0%} busy"
    else:
        text = "the fixed rate" if limit.resource == "rate" else "a client, which takes a whole core"
    gains = []
    for gain in [gain for gain in limit.gains if gain.function != HAND_OFF][:_GAINS_PER_SENTENCE]:
        gains.append(f"{_name(gain)} {'nearly all' if gain.max_gain is None else format(_bound(gain), '+,.0%')}")
    return f"{text}: {', '.join(gains)}" if gains else text

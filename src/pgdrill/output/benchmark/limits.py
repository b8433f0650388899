"""What limits each scenario, as tables and as sentences."""

from collections.abc import Sequence

from pgdrill.benchmark.results import BenchmarkResult, Gain, Limit
from pgdrill.instruments.tables import CELL_COLUMNS, cell_names, common_unit
from pgdrill.tables import Column, Table, Value, inexact, number, table_of

RESOURCE_NAMES = {
    "commit-lock": "commit lock",
    "cpu": "CPUs",
    "clients": "a client",
    "rate": "fixed rate",
    "waits": "waits",
}
_ROWS_PER_RESULT = 5
_GAINS_PER_SENTENCE = 3
_NO_BOUND = "any"


def limit_tables(results: Sequence[BenchmarkResult]) -> list[Table]:
    known = [result for result in results if result.limit.resource]
    columns = [
        *CELL_COLUMNS,
        Column("limit", "limit", read=lambda result: RESOURCE_NAMES[result.limit.resource]),
        Column("lock_busy", "commit lock\nbusy", ".0%", lambda result: result.limit.lock_busy),
        Column("cpu_busy", "CPUs\nbusy", ".0%", lambda result: result.limit.cpu_busy),
    ]
    note = (
        "The lock is busy while it is held or handed on, which was timed under tracing. Where it mostly waits for a "
        "CPU, the CPUs are the limit. They count as busy with the clients too, where those share them."
    )
    return [table_of("What limits the throughput", known, columns, note), _gains_table(known)]


def _gains_table(results: Sequence[BenchmarkResult]) -> Table:
    columns = [
        *CELL_COLUMNS,
        Column("us", "us"),
        Column("percent", "% of\nlimit"),
        Column("max_gain_percent", "tps\n+%"),
    ]
    rows: list[list[Value]] = []
    for result in results:
        for gain in result.limit.gains[:_ROWS_PER_RESULT]:
            cost, percent = (inexact(value, value * gain.margin / gain.share) for value in (gain.us, 100 * gain.share))
            rows.append([*cell_names(result), cost, percent, _gain_percent(gain), gain.function])
    note = (
        f"Costs are for one {common_unit(results)}, with callees. Where the commit lock is the limit, only what fills "
        "the lock is listed. The gain is an upper bound, since something else may become the limit first."
    )
    return Table(
        "The most that removing a function could gain", [*columns, Column("function", "function")], rows, [note]
    )


def _gain_percent(gain: Gain) -> Value:
    if gain.max_gain is None:
        return _NO_BOUND
    return inexact(100 * gain.max_gain, 100 * gain.margin / (1 - gain.share) ** 2)


def limit_sentence(limit: Limit) -> str:
    """Say what the limit is, and what fills it. The words follow a scenario's name."""
    if limit.resource == "commit-lock":
        text = f"the commit lock, {limit.lock_busy:.0%} busy"
    elif limit.resource == "cpu":
        text = f"the CPUs, {limit.cpu_busy:.0%} busy"
    elif limit.resource == "waits":
        text = f"waits, as for a disk or a wake-up; the CPUs are {limit.cpu_busy:.0%} busy"
    else:
        text = {"rate": "its fixed rate", "clients": "a client, which takes a whole core"}[str(limit.resource)]
    gains = []
    for gain in limit.gains[:_GAINS_PER_SENTENCE]:
        percent = _gain_percent(gain)
        gains.append(
            f"{gain.function} +{number(percent)}%" if isinstance(percent, float) else f"{gain.function} (nearly all)"
        )
    return f"{text}: {', '.join(gains)}" if gains else text

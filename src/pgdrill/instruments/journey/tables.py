"""The tables of a notification's journey."""

import itertools
from collections.abc import Iterator, Sequence

from pgdrill.instruments.journey.summary import JOURNEY, Journey
from pgdrill.instruments.result import Result
from pgdrill.instruments.tables import Section, by_workload, slowdown_notes
from pgdrill.tables import WIDTH, Column, Table, as_text

_PERCENTILES = {"mean_us": "mean", "p50_us": "p50", "p99_us": "p99"}
_EXAMPLES = {"typical_us": "typical", "slow_us": "slow", "slowest_us": "last 1%"}
_EXAMPLES_NOTE = "Typical is the one notification at the median, and slow the one at p99. "
_EXAMPLES_NOTE += "Last 1% is the slowest ones' mean."


def journey_sections(results: Sequence[Result]) -> Iterator[Section]:
    """Yield tables for each workload, with its builds side by side."""
    tables = []
    for label, members in by_workload(result for result in results if result.part(JOURNEY)):
        journeys = {result.build: journey for result in members if (journey := result.part(JOURNEY))}
        notes = [_followed_note(journeys), *slowdown_notes(members, "journey")]
        table = _stages(f"A notification's journey, in us: {label}", journeys, _PERCENTILES, notes)
        totals = [journey.total_us for journey in journeys.values()]
        if set(totals) == {None}:
            table.notes.append("The clients' own times are not known, so this is the part within the server.")
        else:
            table.rows.append(["the clients measured", *(cell for total in totals for cell in (total, "", ""))])
        examples = _stages(f"Typical and slow notifications, in us: {label}", journeys, _EXAMPLES, [_EXAMPLES_NOTE])
        tables += [*_split_to_fit(table, _PERCENTILES), *_split_to_fit(examples, _EXAMPLES)]
    yield Section("journey", tables, is_result=True, is_brief=True)


def _split_to_fit(table: Table, figures: dict[str, str]) -> Iterator[Table]:
    """Yield the table, or, if it is too wide for a mail, a table for each figure with the builds still side by side."""
    if max(map(len, as_text(table).splitlines())) <= WIDTH:
        yield table
        return
    for first, figure in enumerate(figures.values(), 1):
        cells = slice(first, None, len(figures))
        rows = [[row[0], *row[cells]] for row in table.rows if set(row[cells]) != {""}]
        notes = table.notes if first == len(figures) else []
        yield Table(f"{table.title}, {figure}", [table.columns[0], *table.columns[cells]], rows, notes)


def _stages(title: str, journeys: dict[str, Journey], figures: dict[str, str], notes: list[str]) -> Table:
    names = max(([stage.name for stage in journey.stages] for journey in journeys.values()), key=len)
    table = Table(title, [Column("stage", "stage")], [[name] for name in [*names, "all stages"]], notes)
    for (build, journey), (key, heading) in itertools.product(journeys.items(), figures.items()):
        table.columns.append(Column(f"{key}:{build}", f"{build}\n{heading}"))
        times = {stage.name: getattr(stage, key) for stage in journey.stages}
        total = "" if key in ("p50_us", "p99_us") else sum(times.values())
        for row, cell in zip(table.rows, [*map(times.get, names), total], strict=True):
            row.append(cell)
    return table


def _followed_note(journeys: dict[str, Journey]) -> str:
    counts = [f"{journey.followed:,} on {name} ({journey.unmatched:,} unmatched)" for name, journey in journeys.items()]
    return f"Deliveries followed: {', '.join(counts)}. Percentiles are rounded up, and do not add."

"""The tables of a notification's journey."""

from collections.abc import Iterator, Sequence

from pgdrill.instruments.journey.summary import JOURNEY, Journey
from pgdrill.instruments.result import Result
from pgdrill.instruments.tables import Section, by_workload, slowdown_notes
from pgdrill.tables import WIDTH, Column, Table, Value, as_text


def journey_sections(results: Sequence[Result]) -> Iterator[Section]:
    """Yield tables for each workload, with its builds side by side."""
    tables = []
    for label, members in by_workload(result for result in results if result.part(JOURNEY)):
        journeys = {result.build: journey for result in members if (journey := result.part(JOURNEY))}
        notes = [_followed(journeys), *slowdown_notes(members, "journey")]
        figures = {"mean_us": "mean", "p50_us": "p50", "p99_us": "p99"}
        table = _stages(f"A notification's journey, in us: {label}", journeys, figures, notes)
        if all(one.total_us is None for one in journeys.values()):
            table.notes.append("The clients' own times are not known, so this is the part within the server.")
        else:
            measured: list[Value] = [cell for one in journeys.values() for cell in (one.total_us, "", "")]
            table.rows.append(["the clients measured", *measured])
        tables += _fitted(table, list(figures.values()))
        figures = {"typical_us": "typical", "slow_us": "slow", "slowest_us": "last 1%"}
        note = (
            "Typical is the one notification at the median, and slow the one at p99. Last 1% is the slowest ones' mean."
        )
        table = _stages(f"Typical and slow notifications, in us: {label}", journeys, figures, [note])
        tables += _fitted(table, list(figures.values()))
    yield Section("journey", tables, is_result=True, is_brief=True)


def _fitted(table: Table, figures: list[str]) -> list[Table]:
    """If it is too wide for a mail, a table for each figure, still with the builds side by side."""
    if max(map(len, as_text(table).splitlines())) <= WIDTH:
        return [table]
    parts = []
    for first, figure in enumerate(figures, 1):
        its = slice(first, None, len(figures))
        rows = [[row[0], *row[its]] for row in table.rows if set(row[its]) != {""}]
        notes = table.notes if figure == figures[-1] else []
        parts.append(Table(f"{table.title}, {figure}", [table.columns[0], *table.columns[its]], rows, notes))
    return parts


def _stages(title: str, journeys: dict[str, Journey], figures: dict[str, str], notes: list[str]) -> Table:
    columns = [Column("stage", "stage")]
    columns += [Column(f"{key}:{build}", f"{build}\n{name}") for build in journeys for key, name in figures.items()]
    stages = [{stage.name: stage for stage in one.stages} for one in journeys.values()]
    rows: list[list[Value]] = [
        [name, *(getattr(its[name], key) if name in its else None for its in stages for key in figures)]
        for name in max(stages, key=len)
    ]
    sums = (
        "" if key in ("p50_us", "p99_us") else sum(getattr(stage, key) for stage in its.values())
        for its in stages
        for key in figures
    )
    return Table(title, columns, [*rows, ["all stages", *sums]], notes)


def _followed(journeys: dict[str, Journey]) -> str:
    counts = [f"{one.followed:,} on {build} ({one.unmatched:,} unmatched)" for build, one in journeys.items()]
    return f"Deliveries followed: {', '.join(counts)}. Percentiles are rounded up, and do not add."

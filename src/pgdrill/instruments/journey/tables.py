"""The tables of a notification's journey."""

import itertools
from collections.abc import Iterator, Sequence

from pgdrill.instruments.journey.summary import JOURNEY, MIN_FOLLOWED_FOR_SLOWEST, Journey
from pgdrill.instruments.result import Result
from pgdrill.instruments.tables import Section, by_workload, slowdown_notes
from pgdrill.tables import WIDTH, Column, Table, as_text

_PERCENTILES = {"mean_us": "mean", "p50_us": "p50", "p99_us": "p99"}
_SLOWEST = {"mean_us": "all", "slowest_us": "slowest 1%"}
_SLOWEST_NOTE = "These are means: of all deliveries, and of the 1% that took longest from end to end."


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
        notes = [_SLOWEST_NOTE, *(_slowest_note(build, journey) for build, journey in journeys.items())]
        slowest = _stages(f"Where the slowest 1% spend their time, in us: {label}", journeys, _SLOWEST, notes)
        tables += [*_split_to_fit(table, _PERCENTILES), *_split_to_fit(slowest, _SLOWEST)]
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


def _slowest_note(build: str, journey: Journey) -> str:
    if journey.followed < MIN_FOLLOWED_FOR_SLOWEST:
        return f"On {build}, only {journey.followed:,} deliveries were followed, so the slowest 1% may be untypical."
    stage, share = journey.slowest_stage()
    return f"On {build}, {share:.0%} of their extra time is in one stage: {stage.name}."


def _followed_note(journeys: dict[str, Journey]) -> str:
    counts = [f"{journey.followed:,} on {name} ({journey.unmatched:,} unmatched)" for name, journey in journeys.items()]
    return f"Deliveries followed: {', '.join(counts)}. Percentiles are rounded up, and do not add."

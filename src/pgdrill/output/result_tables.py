"""The tables and columns that a benchmark and a live server both have."""

from collections.abc import Sequence

from pgdrill.instruments.cpu.summary import PROFILE
from pgdrill.instruments.registry import INSTRUMENTS, TRACED_PASSES
from pgdrill.instruments.result import Result
from pgdrill.instruments.syscalls.summary import SYSCOUNT_RATIO
from pgdrill.instruments.tables import CELL_COLUMNS, Section, cell_names, tps_change
from pgdrill.tables import Column, Table, Value

COST_COLUMNS = [
    Column("cpu_us", "CPU\nus"),
    Column("kill", "kill"),
    Column("sigusr1_sent", "USR1\nsent"),
    Column("sigusr1_delivered", "USR1\ndeliv."),
    Column("sigurg_sent", "URG\nsent"),
]
RATE_COLUMNS = [
    Column("notifications_per_second", "NOTIFY\nper s"),
    Column("notifications_per_transaction", "NOTIFY\nper tx"),
]
_TRACERS = (*TRACED_PASSES, "commit-lock")  # keys of `Result.passes`
_TRACER_TITLES = {"syscalls": "sys-\ncalls", "commit-lock": "commit\nlock"}


def cost_cells(result: Result) -> list[Value]:
    return [getattr(result.unit_costs, column.key) for column in COST_COLUMNS]


def marked_names(result: Result) -> tuple[str, str]:
    return result.workload, f"{result.build}!" if result.is_doubtful else result.build


def doubt_note(results: Sequence[Result]) -> str:
    is_marked = any(result.is_doubtful for result in results)
    return " A build marked ! has a warning about its numbers." if is_marked else ""


def instrument_sections(results: Sequence[Result]) -> tuple[list[Section], list[Section]]:
    """Return the sections that are results of a run, and those that are details."""
    sections = [section for instrument in reversed(INSTRUMENTS) for section in instrument.sections(results)]
    details = [section for section in sections if not section.is_result]
    return [section for section in sections if section.is_result], details


def capture_quality(results: Sequence[Result]) -> Table:
    columns = [
        *CELL_COLUMNS,
        Column("coverage", "cover-\nage", ".0%"),
        Column("lost_samples", "lost"),
        Column("syscount_ratio", "bcc", ".3f"),
        *(Column(f"{name.replace('-', '_')}_tps_change", _TRACER_TITLES.get(name, name), "+.0%") for name in _TRACERS),
        Column("noise", "noise", ".0%"),
    ]
    rows: list[list[Value]] = []
    for result in results:
        profile = result.part(PROFILE)
        if result.passes or profile.samples is not None:
            sampling = ("", "") if profile.samples is None else (profile.coverage, profile.lost_samples)
            changes = [tps_change(result, name) for name in _TRACERS]
            noise = max((cost.noise for cost in result.passes.values() if cost.noise is not None), default="")
            rows.append([*cell_names(result), *sampling, result.part(SYSCOUNT_RATIO) or "", *changes, noise])
    notes = []
    if any(result.part(PROFILE).samples is not None for result in results):
        notes.append("Coverage is the share of the server's CPU time in the profile; lost counts its lost samples.")
    if any(result.part(SYSCOUNT_RATIO) for result in results):
        notes.append("bcc is syscount's total over pgdrill's.")
    costs = [cost for result in results for cost in result.passes.values()]
    if any(cost.noise is not None for cost in costs):
        notes.append("Under each pass is its change in tps. Chance alone can move that by the noise.")
    elif costs:
        notes.append("Under each pass is its change in tps. The run is too short to tell how much of that is chance.")
    if any("commit-lock" in result.passes for result in results):
        notes.append("The commit lock is traced apart from the other waits, so it has a change of its own.")
    return Table("Quality of the captures", columns, rows, notes).without("")

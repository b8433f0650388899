"""The one screen that `collect` ends with. All that it leaves out is in the summary."""

from collections import defaultdict
from dataclasses import replace

from pgdrill.benchmark.rehearsal import RehearsalResult
from pgdrill.benchmark.results import BenchmarkResult, comparison_of
from pgdrill.benchmark.summary import NOT_ASKED_FOR, BenchmarkSummary
from pgdrill.instruments.result import MINOR_WARNINGS
from pgdrill.instruments.tables import CELL_COLUMNS, common_unit
from pgdrill.output.benchmark.limits import RESOURCE_PHRASES, limit_sentence
from pgdrill.output.benchmark.overview import received_text, unit_note
from pgdrill.output.benchmark.rehearsal import rehearsal_tables
from pgdrill.output.benchmark.sections import benchmark_sections
from pgdrill.output.benchmark.verdict_tables import cost_verdicts
from pgdrill.output.benchmark.worse import worse_prose
from pgdrill.output.environment import unusual_set_up
from pgdrill.output.notices import Prose, cells_by_notice, comparison_caveats, gaps_prose
from pgdrill.output.result_tables import doubt_note, marked_names
from pgdrill.runs.reader import Run
from pgdrill.tables import Column, Table, Value, as_text, wrapped

_MAX_LIMITS = 6
_MAX_WORSE = 10
_MAX_EXTRA_LINES = 30


def screen_parts(run: Run, summary: BenchmarkSummary) -> list[Table | Prose]:
    """Tables that only some runs have, such as those of a sweep or of `--probe`, are shown as far as they fit."""
    if summary.rehearsal:
        return _rehearsal_parts(run, summary, summary.rehearsal)
    at_fixed_rate = [comparison for comparison in summary.comparisons if not comparison.is_about_tps]
    results = wrapped(_results_table(run, summary))
    tables = [table for table in [cost_verdicts(at_fixed_rate)] if table.rows]
    lines_left, left_out = _MAX_EXTRA_LINES, dict[str, None]()
    for section in (section for section in benchmark_sections(summary) if section.is_brief):
        for table in (table for table in section.tables if table.rows):
            lines = as_text(table).count("\n")
            if section.key in left_out or lines > lines_left:
                left_out[section.key] = None
            else:
                tables.append(table)
                lines_left -= lines
    gaps, pointers = gaps_prose(summary), [_what_else_to_read(summary)]
    if left_out:
        pointers.append(f"`pgdrill summary {run.path} --table NAME` prints all of: {', '.join(left_out)}.")
    return [
        *([results] if results.rows else []),
        _worse(run, summary),
        *tables,
        _limits(summary),
        Prose("Warnings", comparison_caveats(summary)),
        replace(gaps, items=[item for item in gaps.items if NOT_ASKED_FOR not in item]),
        Prose(f"The rest is in {run.path}", pointers),
    ]


def _rehearsal_parts(run: Run, summary: BenchmarkSummary, rehearsal: RehearsalResult) -> list[Table | Prose]:
    pointer = "inputs/twin.sh is the scenario, which holds none of your names or data. summary.txt has every table."
    # Nothing here is a cost per NOTIFY.
    caveats = [text for text in comparison_caveats(summary) if not text.startswith("[estimated-notifications]")]
    return [
        *rehearsal_tables(rehearsal),
        _worse(run, summary),
        Prose("Warnings", caveats),
        Prose(f"The rest is in {run.path}", [pointer]),
    ]


def _worse(run: Run, summary: BenchmarkSummary) -> Prose:
    """A sweep can have more of these than a screen holds."""
    worse = worse_prose(summary.comparisons)
    if len(worse.items) > _MAX_WORSE + 1:
        rest = f"and {len(worse.items) - _MAX_WORSE} more, at the top of {run.path / 'summary.txt'}"
        return replace(worse, items=[*worse.items[:_MAX_WORSE], rest])
    return worse


def _results_table(run: Run, summary: BenchmarkSummary) -> Table:
    unit = common_unit(summary.results)
    columns = [*CELL_COLUMNS, Column("tps", "tps"), Column("ratio", "ratio", ".2f"), Column("interval", "95% interval")]
    columns += [
        Column("verdict", "verdict"),
        Column("cpu_us", "CPU us"),
        Column("kill", "kill"),
        Column("lost", "recv'd"),
    ]
    rows: list[list[Value]] = []
    for result in summary.results:
        costs, received = result.unit_costs, received_text(result)
        trouble = "" if received in ("all", None) else received
        verdict = _verdict_cells(result, summary)
        rows.append([*marked_names(result), result.tps.mean, *verdict, costs.cpu_us, costs.kill, trouble])
    title = f"{'Verdicts' if summary.comparisons else 'Throughput'}, and the cost of one {unit}"
    notes = " ".join(unusual_set_up(run.manifest, summary))
    notes = (notes + unit_note(summary.results) + doubt_note(summary.results)).strip()
    return Table(title, columns, rows, [notes] if notes else []).without("", None)


def _verdict_cells(result: BenchmarkResult, summary: BenchmarkSummary) -> list[Value]:
    comparison = comparison_of(result, summary.comparisons)
    if not (comparison and comparison.is_about_tps):
        return ["", "", ""]
    has_interval = comparison.low is not None and comparison.high is not None
    interval = f"{comparison.low:.2f} to {comparison.high:.2f}" if has_interval else None
    return [comparison.ratio, interval, comparison.verdict]


def _limits(summary: BenchmarkSummary) -> Prose:
    """Describe the baseline. Another build is named only where something else limits it."""
    base = summary.results[0].build if summary.results else ""
    known = [result for result in summary.results if result.limit.resource]
    baselines = {result.workload: result.limit for result in known if result.build == base}
    if not baselines:
        reasons = dict.fromkeys(result.limit.why_unknown for result in summary.results if result.limit.why_unknown)
        return Prose("What limits the load", [f"That is not known, because {reason}." for reason in reasons])
    items = [f"{workload}: {limit_sentence(limit)}" for workload, limit in baselines.items()]
    if len(items) > _MAX_LIMITS + 1:
        items[_MAX_LIMITS:] = [f"and {len(items) - _MAX_LIMITS} more, in summary.txt"]
    others: defaultdict[str, list[str]] = defaultdict(list)
    for result in known:
        if result.workload in baselines and result.limit.resource != baselines[result.workload].resource:
            resource = RESOURCE_PHRASES[str(result.limit.resource)]
            others[f"On {result.build} the limit is {resource}"].append(result.workload)
    items += [f"{limit} in {', '.join(workloads)}" for limit, workloads in others.items()]
    title = f"What limits {base}"
    if any(limit.gains for limit in baselines.values()):
        title += ", and the most tps that removing a function could add"
    return Prose(title, items)


def _what_else_to_read(summary: BenchmarkSummary) -> str:
    findings = dict.fromkeys(notice.id for notice in cells_by_notice(summary, lambda result: result.findings))
    warnings = (notice.id for notice in cells_by_notice(summary, lambda result: result.warnings))
    minor = dict.fromkeys(warning for warning in warnings if warning in MINOR_WARNINGS)
    text = "summary.txt has every table, and report.html the flame graphs too."
    for title, ids in (("Findings", findings), ("Minor warnings", minor)):
        if ids:
            text += f" {title}: {', '.join(ids)}."
    return text

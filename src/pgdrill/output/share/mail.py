"""The text of a mail to pgsql-hackers about a run."""

import itertools
import re
import textwrap
from collections.abc import Iterator

from pgdrill.benchmark.metrics import get_metric
from pgdrill.benchmark.results import Comparison, MetricRatio
from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.bill.tables import CHANGES_NOTE, bill_changes
from pgdrill.instruments.tables import cell_names
from pgdrill.output.benchmark.overview import overview
from pgdrill.output.benchmark.verdict_tables import CHANGE_COLUMNS, METRIC_NOTE, interval_text, workload_of
from pgdrill.output.benchmark.worse import worse_prose
from pgdrill.output.environment import environment_prose
from pgdrill.output.notices import Prose, comparison_caveats
from pgdrill.output.profiles.figures import shown_change
from pgdrill.output.share.attachment import SCRIPT, Attachment
from pgdrill.profiles.diff.compare import Diff
from pgdrill.runs.names import workload_label
from pgdrill.runs.schema import BuildInfo, Manifest
from pgdrill.tables import Column, Table, Value, as_text, paragraph, wrapped

_MAX_DIFFS, _MAX_FUNCTIONS_PER_DIFF = 3, 5
_PERCENTILE_NOTE = "Percentiles are rounded up, and their changes are of the unrounded figures."
_HOW_TO_REPEAT = "go to its checkout, or anywhere if it is installed. Then unpack the attachment and run its script:"


def mail_text(manifest: Manifest, summary: BenchmarkSummary, attached: Attachment, name: str) -> str:
    base, *others = (build.name for build in manifest.builds)
    subject = f"{', '.join(others)} against {base}" if others else f"measurements of {base}"
    loads = [f"{info.name}: {info.description or 'see the attachment'}" for info in manifest.scenarios]
    caveats = comparison_caveats(summary)
    worse = worse_prose(summary.comparisons, in_percent=True)
    checkout = " --source /path/to/postgres" if any(map(_needs_source, manifest.builds)) else ""
    parts = [
        paragraph(f"Subject: {subject}", rest=" ") + "\n",
        *([worse.as_text()] if worse.items else []),
        environment_prose(manifest, summary).as_text(),
        Prose("Workload", loads).as_text(),
        as_text(wrapped(_results_table(summary) if summary.comparisons else overview(summary))),
        *(as_text(wrapped(table)) for table in [*_bill_tables(summary), *_diff_tables(summary)]),
        *([Prose("Caveats", caveats).as_text()] if caveats else []),
        Prose("The attachment holds", [SCRIPT, *attached.files]).as_text(),
        paragraph(f"To repeat this with pgdrill {manifest.pgdrill}, {_HOW_TO_REPEAT}") + "\n",
        f"  tar xf {name}.tar.gz\n  sudo {name}/{SCRIPT}{checkout}\n",
        f"That runs:\n\n{textwrap.indent(attached.command_text(), '  ')}\n",
    ]
    return "\n".join(parts)


def _needs_source(build: BuildInfo) -> bool:
    """Tell whether the build was compiled from anything but a release's tarball."""
    tarball = re.match(r"postgresql-\d+\.\d+\.tar", build.source)
    return build.origin.startswith(("git:", "release:")) and not tarball


def _results_table(summary: BenchmarkSummary) -> Table:
    columns = [Column("metric", ""), Column("base", summary.comparisons[0].base), Column("other", "other")]
    results = {cell_names(result): result for result in summary.results}
    rows: list[list[Value]] = []
    for comparison in summary.comparisons:
        workload = workload_of(comparison)
        rows.append([f"{workload}: {comparison.other}", "", "", "", "", ""])
        ratios: dict[str, Comparison | MetricRatio] = {"tps": comparison} if comparison.is_about_tps else {}
        for name, change in (ratios | comparison.metrics).items():
            metric = get_metric(name)
            label = f"  {metric.title}, {metric.unit}" if metric.unit else f"  {metric.title}"
            if change.ratio is None:
                rows.append([label, None, None, None, None, change.verdict])
            else:
                values = [metric.value(results[workload, build]) for build in (comparison.base, comparison.other)]
                rows.append([label, *values, change.ratio - 1, interval_text(change), change.verdict])
    blocks = sorted({comparison.blocks for comparison in summary.comparisons})
    count = f"{blocks[0]} to {blocks[-1]}" if len(blocks) > 1 else str(blocks[0])
    method = f"The builds took turns in {count} blocks of fresh servers, with no tracer attached."
    note = f"{method} {METRIC_NOTE} Delivery is the time to a listener's receipt. {_PERCENTILE_NOTE}"
    return Table("Results", columns + CHANGE_COLUMNS, rows, [note])


def _bill_tables(summary: BenchmarkSummary) -> list[Table]:
    results = {cell_names(result): result for result in summary.results}
    tables = []
    for comparison in (comparison for comparison in summary.comparisons if not comparison.withheld):
        base, other = (results[workload_of(comparison), build] for build in (comparison.base, comparison.other))
        if (table := bill_changes(base, other)).rows:
            tables.append(table)
    if tables:
        tables[-1].notes.append(CHANGES_NOTE)
    return tables


def _diff_tables(summary: BenchmarkSummary) -> list[Table]:
    """List the functions that really changed, for the workloads that changed most."""
    on_cpu = [profile for profile in summary.profiles if profile.kind == "cpu"]
    diffs = [(profile.cell, profile.diffs.rooted) for profile in on_cpu if profile.diffs]
    with_ratio = [comparison for comparison in summary.comparisons if not comparison.withheld]
    judged = {(workload_of(comparison), comparison.other) for comparison in with_ratio}
    columns = [Column("before", "before"), Column("after", "after"), Column("change", "change", "+,.2f")]
    tables = []
    for cell, diff in sorted(diffs, key=lambda pair: -abs(pair[1].whole.delta) / (pair[1].whole.before or 1)):
        workload = workload_label(cell.scenario, cell.params)
        changed = list(itertools.islice(_change_rows(diff), _MAX_FUNCTIONS_PER_DIFF))
        if changed and ((workload, cell.build) in judged or not summary.comparisons):
            title = f"What changed most on {workload} with {cell.build}, in {diff.unit}"
            tables.append(Table(title, [*columns, Column("name", "function")], changed))
    return tables[:_MAX_DIFFS]


def _change_rows(diff: Diff) -> Iterator[list[Value]]:
    for function in diff.functions:
        if change := function.real_change:
            yield [
                *shown_change(diff, change),
                function.name if change is function.total else f"{function.name} (self)",
            ]

"""The text of a mail to pgsql-hackers about a run."""

import re
import textwrap

from msgspec.structs import replace

from pgdrill.benchmark.metrics import get_metric
from pgdrill.benchmark.results import Comparison, MetricRatio
from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.result import MINOR_WARNINGS
from pgdrill.output.benchmark.overview import overview
from pgdrill.output.benchmark.verdict_tables import METRIC_NOTE
from pgdrill.output.environment import environment_prose
from pgdrill.output.notices import Prose, comparison_notes, warnings_prose
from pgdrill.output.share.attachment import SCRIPT, Attachment
from pgdrill.runs.names import workload_label
from pgdrill.runs.schema import BuildInfo, Cell, Manifest
from pgdrill.tables import Column, Table, Value, as_text, number, paragraph, wrapped

_FUNCTIONS, _DIFFS = 5, 3


def mail_text(manifest: Manifest, summary: BenchmarkSummary, attached: Attachment, name: str) -> str:
    builds = [build.name for build in manifest.builds]
    subject = f"{', '.join(builds[1:])} against {builds[0]}" if builds[1:] else f"measurements of {builds[0]}"
    loads = [f"{info.name}: {info.description or 'see the attachment'}" for info in manifest.scenarios]
    doubts = [
        *warnings_prose(summary).items,
        *comparison_notes([_own_warnings(one, summary) for one in summary.comparisons]),
    ]
    doubts = [text for text in doubts if not text.startswith(tuple(f"[{aside}]" for aside in MINOR_WARNINGS))]
    checkout = " --source /path/to/postgres" * any(map(_needs_source, manifest.builds))
    parts = [
        paragraph(f"Subject: {subject}", rest=" ") + "\n",
        environment_prose(manifest, summary).as_text(),
        Prose("Workload", loads).as_text(),
        as_text(wrapped(_results(summary) if summary.comparisons else overview(summary))),
        *(as_text(wrapped(table)) for table in _diffs(summary)),
        *([Prose("Caveats", doubts).as_text()] if doubts else []),
        Prose("The attachment holds", [SCRIPT, *attached.files]).as_text(),
        paragraph(f"To repeat this with pgdrill {manifest.pgdrill}, unpack the attachment and run its script:") + "\n",
        f"  tar xf {name}.tar.gz\n  sudo {name}/{SCRIPT}{checkout}\n",
        f"That runs:\n\n{textwrap.indent(attached.command_text(), '  ')}\n",
    ]
    return "\n".join(parts)


def _needs_source(build: BuildInfo) -> bool:
    """Whether it was compiled from anything but a release's tarball."""
    tarball = re.match(r"postgresql-\d+\.\d+\.tar", build.source)
    return build.origin.startswith(("git:", "release:")) and not tarball


def _own_warnings(comparison: Comparison, summary: BenchmarkSummary) -> Comparison:
    """Less those that it has from its builds' results."""
    said = {notice.id for result in summary.results for notice in result.warnings}
    return replace(comparison, warnings=[notice for notice in comparison.warnings if notice.id not in said])


def _results(summary: BenchmarkSummary) -> Table:
    base = summary.comparisons[0].base
    columns = [
        Column("metric", ""),
        Column("base", base),
        Column("other", "other"),
        Column("change", "change", "+.1%"),
        Column("interval", "95% interval"),
        Column("verdict", "verdict"),
    ]
    results = {(result.scenario, *result.params.items(), result.build): result for result in summary.results}
    rows: list[list[Value]] = []
    for one in summary.comparisons:
        before, after = (results[one.scenario, *one.params.items(), build] for build in (one.base, one.other))
        ratios: dict[str, Comparison | MetricRatio] = {"tps": one} if one.is_about_tps else {}
        ratios |= one.metrics
        rows.append([f"{workload_label(one.scenario, one.params)}: {one.other}", *[""] * 5])
        for name, its in ratios.items():
            metric = get_metric(name)
            label = f"{metric.title}, {metric.unit}" if metric.unit else metric.title
            if its.ratio is None:
                rows.append([f"  {label}", None, None, None, None, its.verdict])
                continue
            interval = None if its.low is None or its.high is None else f"{its.low - 1:+.1%} to {its.high - 1:+.1%}"
            rows.append([f"  {label}", metric.value(before), metric.value(after), its.ratio - 1, interval, its.verdict])
    blocks = sorted({one.blocks for one in summary.comparisons})
    count = f"{blocks[0]} to {blocks[-1]}" if blocks[1:] else str(blocks[0])
    method = f"The builds took turns in {count} blocks of fresh servers, with no tracer attached."
    return Table("Results", columns, rows, [f"{method} {METRIC_NOTE} Delivery is the time to a listener's receipt."])


def _diffs(summary: BenchmarkSummary) -> list[Table]:
    """Of the workloads with the largest changes, the functions that changed beyond the noise."""
    found = [(one.cell, one.diffs.rooted) for one in summary.profiles if one.kind == "cpu" and one.diffs]
    judged = [
        Cell(scenario=comparison.scenario, build=comparison.other, params=comparison.params)
        for comparison in summary.comparisons
        if not comparison.withheld
    ]
    found = [(cell, diff) for cell, diff in found if cell in judged or not summary.comparisons]
    found.sort(key=lambda pair: -abs(pair[1].whole.delta) / (pair[1].whole.before or 1))
    tables = []
    for cell, diff in found:
        rows: list[list[Value]] = [
            [one.total.before, one.total.after, f"{'+-'[one.total.delta < 0]}{number(abs(one.total.delta))}", one.name]
            for one in diff.functions
            if one.verdict
        ]
        title = f"What changed most on {workload_label(cell.scenario, cell.params)} with {cell.build}, in {diff.unit}"
        columns = [Column(key, key) for key in ("before", "after", "change", "function")]
        tables += [Table(title, columns, rows[:_FUNCTIONS])] * bool(rows)
    return tables[:_DIFFS]

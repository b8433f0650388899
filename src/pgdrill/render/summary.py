"""A run's summary, for people and for programs."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from pgdrill.analysis.results import Summary
from pgdrill.render import result_tables
from pgdrill.render.bill_tables import bill_tables
from pgdrill.render.live import live_tables
from pgdrill.render.notices import Prose, findings_prose, gaps_prose, warnings_prose
from pgdrill.render.studies import study_tables
from pgdrill.render.table import Format, Table, as_csv, as_markdown, as_text
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Manifest


@dataclass(frozen=True)
class Section:
    key: str
    """Picks it on the command line."""
    title: str
    tables: list[Table]


def summary_sections(run: Run, summary: Summary) -> list[Section]:
    """Every table that has something to show."""
    results = summary.results
    sections = [
        Section("overview", "Overview", [result_tables.overview(summary)]),
        Section("verdicts", "Verdicts", [result_tables.verdicts(summary.comparisons)]),
        Section("studies", "Studies", study_tables(run, summary)),
        Section("live", "Over time", live_tables(run)),
        Section("bill", "The bill", bill_tables(results)),
        Section("throughput", "Throughput", [result_tables.throughput(results)]),
        Section("delivery", "Delivery", [result_tables.delivery(results), result_tables.ordering(results)]),
        Section("waits", "Waits", [result_tables.wait_events(results), *result_tables.durations(results)]),
        Section("quality", "Capture quality", [result_tables.capture_quality(results)]),
    ]
    filled = (Section(one.key, one.title, [table for table in one.tables if table.rows]) for one in sections)
    return [section for section in filled if section.tables]


def summary_text(run: Run, summary: Summary, form: Format, *, brief: bool = False) -> str:
    """`brief` stops after the results that a run is for, and what there is to say about them."""
    if form is Format.JSON:
        return as_json(summary)
    if form is Format.CSV:
        return as_csv(result_tables.flat(summary))
    sections = summary_sections(run, summary)
    first = ("overview", "verdicts", "studies", "live")
    parts: list[Table | Prose] = [
        *(table for section in sections if section.key in first for table in section.tables),
        warnings_prose(summary),
        findings_prose(summary),
        gaps_prose(summary),
        *(table for section in sections if section.key not in first and not brief for table in section.tables),
        _environment(run.manifest),
    ]
    return write_parts(parts, form)


def write_parts(parts: Sequence[Table | Prose], form: Format) -> str:
    """As text or Markdown. Prose with nothing to say is left out."""
    markdown = form is Format.MD
    blocks = []
    for part in parts:
        if isinstance(part, Table):
            blocks.append(as_markdown(part) if markdown else as_text(part))
        elif part.items:
            blocks.append(part.as_markdown() if markdown else part.as_text())
    return "\n".join(blocks)


def as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=1).decode() + "\n"


def _environment(manifest: Manifest) -> Prose:
    host = manifest.host
    items = [f"{host.cpus} x {host.cpu}, {host.os}, Linux {host.kernel} on {host.arch}; pgdrill {manifest.pgdrill}"]
    for build in manifest.builds:
        patches = "".join(f" + {patch.name}" for patch in build.patches)
        assertions = ", with assertions" if build.assertions else ""
        items.append(f"{build.name}: PostgreSQL {build.version}{patches}{assertions}, from {build.source}")
    if manifest.settings:
        items.append(", ".join(f"{name} = {value}" for name, value in manifest.settings.items()))
    return Prose("Measured on", items)

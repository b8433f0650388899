"""A run's summary, for people and for programs."""

from collections.abc import Sequence
from dataclasses import replace

from pgdrill.instruments.tables import Section
from pgdrill.live.summary import LiveSummary
from pgdrill.output.benchmark.sections import benchmark_sections
from pgdrill.output.environment import environment_prose
from pgdrill.output.exports import as_json, flat_table, summary_document
from pgdrill.output.live.diagnosis import Diagnosis, diagnosis
from pgdrill.output.live.sections import live_sections
from pgdrill.output.notices import Prose, findings_prose, gaps_prose, warnings_prose
from pgdrill.runs.names import cell_label
from pgdrill.runs.reader import Run
from pgdrill.summaries import Summary
from pgdrill.tables import Column, Format, Table, Value, as_csv, as_markdown, as_text, write_tables


def summary_sections(summary: Summary) -> list[Section]:
    """Return every table that has something to show."""
    sections = live_sections(summary) if isinstance(summary, LiveSummary) else benchmark_sections(summary)
    filled = (replace(section, tables=[table for table in section.tables if table.rows]) for section in sections)
    return [section for section in filled if section.tables]


def summary_text(run: Run, summary: Summary, form: Format, *, brief: bool = False) -> str:
    """With `brief`, stop after the results that a run is for, and what there is to say about them."""
    if form is Format.JSON:
        return as_json(summary_document(summary))
    if form is Format.CSV:
        return as_csv(flat_table(summary))
    sections = summary_sections(summary)
    tables = [table for section in sections if section.is_brief for table in section.tables]
    parts: list[Table | Prose | Diagnosis]
    if isinstance(summary, LiveSummary):
        parts = [diagnosis(summary), *tables, warnings_prose(summary), gaps_prose(summary)]
    else:
        parts = [*tables, warnings_prose(summary), findings_prose(summary), gaps_prose(summary)]
    if not brief:
        parts += [table for section in sections if not section.is_brief for table in section.tables]
    return write_parts([*parts, environment_prose(run.manifest, summary)], form)


def findings_text(summary: Summary, form: Format) -> str:
    if form in (Format.CSV, Format.JSON):
        return write_tables([_findings_table(summary)], form)
    findings = diagnosis(summary) if isinstance(summary, LiveSummary) else findings_prose(summary)
    return write_parts([findings], form) or "No finding.\n"


def write_parts(parts: Sequence[Table | Prose | Diagnosis], form: Format) -> str:
    """As text or Markdown. Prose with nothing to say is left out."""
    markdown = form is Format.MD
    blocks = []
    for part in parts:
        if isinstance(part, Table):
            blocks.append(as_markdown(part) if markdown else as_text(part))
        elif isinstance(part, Diagnosis) or part.items:
            blocks.append(part.as_markdown() if markdown else part.as_text())
    return "\n".join(blocks)


def _findings_table(summary: Summary) -> Table:
    keys = ["where", "severity", "id", "start", "end", "applications", "pids", "channels", "text"]
    rows: list[list[Value]] = [
        [
            cell_label(result.cell),
            one.severity,
            one.id,
            one.start or "",
            one.end or "",
            ", ".join(dict.fromkeys(who.application for who in one.sessions)),
            " ".join(str(who.pid) for who in one.sessions),
            ", ".join(one.channels),
            one.text,
        ]
        for result in summary.results
        for one in result.findings
    ]
    answer = summary.answer if isinstance(summary, LiveSummary) else None
    notes = [answer.text, *answer.checked, *answer.instead] if answer else []
    return Table("Findings", [Column(key, key) for key in keys], rows, notes)

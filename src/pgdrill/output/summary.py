"""A run's summary, for people and for programs."""

from collections.abc import Sequence
from dataclasses import replace

from pgdrill.instruments.tables import Section
from pgdrill.live.summary import LiveSummary
from pgdrill.output.benchmark.screen import screen_parts
from pgdrill.output.benchmark.sections import benchmark_sections
from pgdrill.output.benchmark.worse import worse_prose
from pgdrill.output.environment import environment_prose
from pgdrill.output.exports import summary_csv, summary_json
from pgdrill.output.live.diagnosis import Diagnosis, diagnosis
from pgdrill.output.live.sections import live_sections
from pgdrill.output.notices import Prose, findings_prose, gaps_prose, warnings_prose
from pgdrill.runs.names import cell_label
from pgdrill.runs.reader import Run
from pgdrill.summaries import Summary
from pgdrill.tables import Column, Format, Table, Value, write_tables

# These sections of a benchmark come before its findings.
_LEADING_SECTIONS = ("rehearsal", "overview", "verdicts", "costs", "limits", "transactions")


def summary_sections(summary: Summary) -> list[Section]:
    """Return every table that has something to show."""
    sections = live_sections(summary) if isinstance(summary, LiveSummary) else benchmark_sections(summary)
    filled = (replace(section, tables=[table for table in section.tables if table.rows]) for section in sections)
    return [section for section in filled if section.tables]


def summary_text(run: Run, summary: Summary, form: Format) -> str:
    if form in (Format.CSV, Format.JSON):
        return summary_json(summary) if form is Format.JSON else summary_csv(summary)
    is_live = isinstance(summary, LiveSummary)
    tables: list[Table] = []
    details: list[Table] = []
    for section in summary_sections(summary):
        leads = section.is_brief or (not is_live and section.key in _LEADING_SECTIONS)
        (tables if leads else details).extend(section.tables)
    parts: list[Table | Prose | Diagnosis]
    if isinstance(summary, LiveSummary):
        parts = [diagnosis(summary), *tables, warnings_prose(summary)]
    else:
        parts = [worse_prose(summary.comparisons), *tables, warnings_prose(summary), findings_prose(summary)]
    return _write_parts([*parts, gaps_prose(summary), *details, environment_prose(run.manifest, summary)], form)


def closing_text(run: Run, summary: Summary, form: Format) -> str:
    """Return what a run prints as it ends: one screen of a benchmark, or else the whole summary."""
    if isinstance(summary, LiveSummary) or form in (Format.CSV, Format.JSON):
        return summary_text(run, summary, form)
    return _write_parts(screen_parts(run, summary), form)


def findings_text(summary: Summary, form: Format) -> str:
    if form in (Format.CSV, Format.JSON):
        return write_tables([_findings_table(summary)], form)
    findings = diagnosis(summary) if isinstance(summary, LiveSummary) else findings_prose(summary)
    return _write_parts([findings], form) or "No finding.\n"


def _write_parts(parts: Sequence[Table | Prose | Diagnosis], form: Format) -> str:
    blocks = []
    for part in parts:
        if isinstance(part, Table):
            blocks.append(write_tables([part], form))
        elif isinstance(part, Diagnosis) or part.items:
            blocks.append(part.as_markdown() if form is Format.MD else part.as_text())
    return "\n".join(blocks)


def _findings_table(summary: Summary) -> Table:
    keys = ["where", "severity", "id", "start", "end", "applications", "pids", "channels", "text"]
    rows: list[list[Value]] = []
    for result in summary.results:
        for finding in result.findings:
            heading = cell_label(result.cell), finding.severity, finding.id, finding.start or "", finding.end or ""
            applications = ", ".join(dict.fromkeys(session.application for session in finding.sessions))
            pids = " ".join(str(session.pid) for session in finding.sessions)
            rows.append([*heading, applications, pids, ", ".join(finding.channels), finding.text])
    answer = summary.answer if isinstance(summary, LiveSummary) else None
    notes = [answer.text, *answer.checked, *answer.instead, answer.headroom, *answer.not_ruled_out] if answer else []
    if answer and answer.incident:
        notes.append(answer.incident)
    return Table("Findings", [Column(key, key) for key in keys], rows, notes)

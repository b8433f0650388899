"""Findings, warnings and gaps, as prose."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from pgdrill.benchmark.results import Comparison
from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.result import MINOR_WARNINGS, Finding, Result
from pgdrill.runs.names import cell_label
from pgdrill.runs.schema import Notice
from pgdrill.summaries import Summary
from pgdrill.tables import markdown_text, paragraph

_MAX_NAMED_CELLS = 4

NoticeReader = Callable[[Result], Iterable[Notice | Finding]]


@dataclass(frozen=True)
class Prose:
    title: str
    items: list[str]

    def as_text(self) -> str:
        return "\n".join([self.title, "", *(paragraph(item, "* ", "  ") for item in self.items)]) + "\n"

    def as_markdown(self) -> str:
        return "\n".join([f"### {self.title}", "", *(f"- {markdown_text(item)}" for item in self.items)]) + "\n"


def findings_prose(summary: Summary) -> Prose:
    return Prose("Findings", _items(summary, lambda result: result.findings))


def warnings_prose(summary: Summary) -> Prose:
    about_run = [f"[{notice.id}] {notice.text}" for notice in summary.warnings]
    return Prose("Warnings", about_run + _items(summary, lambda result: result.warnings))


def gaps_prose(summary: Summary) -> Prose:
    def gaps(result: Result) -> list[Notice]:
        by_reason: dict[str, list[str]] = {}
        for reading, reason in result.not_measured.items():
            by_reason.setdefault(" ".join(reason.split()), []).append(reading)
        return [Notice(", ".join(readings), reason) for reason, readings in by_reason.items()]

    return Prose("Not measured", _items(summary, gaps))


def comparison_notes(comparisons: list[Comparison]) -> list[str]:
    notices = dict.fromkeys(notice for comparison in comparisons for notice in comparison.warnings)
    return [*withheld_notes(comparisons), *(f"[{notice.id}] {notice.text}" for notice in notices)]


def comparison_caveats(summary: BenchmarkSummary) -> list[str]:
    """List the warnings that matter. A comparison's warning is left out if a result has one with the same id."""
    listed_ids = {notice.id for result in summary.results for notice in result.warnings}
    comparisons = [
        replace(comparison, warnings=[notice for notice in comparison.warnings if notice.id not in listed_ids])
        for comparison in summary.comparisons
    ]
    minor = tuple(f"[{warning_id}]" for warning_id in MINOR_WARNINGS)
    texts = warnings_prose(summary).items + comparison_notes(comparisons)
    return [text for text in texts if not text.startswith(minor)]


def withheld_notes(comparisons: list[Comparison]) -> list[str]:
    reasons = dict.fromkeys(comparison.withheld for comparison in comparisons if comparison.withheld)
    return [f"No ratio is given, because {reason}." for reason in reasons]


def cells_by_notice(summary: Summary, read: NoticeReader) -> dict[Notice, list[str]]:
    """Map each distinct id and text to the labels of the cells that it applies to."""
    cells: dict[Notice, list[str]] = {}
    for result in summary.results:
        for notice in read(result):
            cells.setdefault(Notice(notice.id, notice.text), []).append(cell_label(result.cell))
    return cells


def _items(summary: Summary, read: NoticeReader) -> list[str]:
    items = []
    for notice, cells in cells_by_notice(summary, read).items():
        more = f" and {len(cells) - _MAX_NAMED_CELLS} more" if len(cells) > _MAX_NAMED_CELLS else ""
        where = "" if len(cells) == len(summary.results) else f"{', '.join(cells[:_MAX_NAMED_CELLS])}{more}: "
        items.append(f"[{notice.id}] {where}{notice.text}")
    return items

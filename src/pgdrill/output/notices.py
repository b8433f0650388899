"""Findings, warnings and gaps, as prose."""

from collections.abc import Iterable
from dataclasses import dataclass

from pgdrill.benchmark.results import Comparison
from pgdrill.runs.names import cell_label
from pgdrill.runs.schema import Notice
from pgdrill.summaries import Summary
from pgdrill.tables import markdown_text, paragraph

_MOST_PLACES = 4


@dataclass(frozen=True)
class Prose:
    title: str
    items: list[str]

    def as_text(self) -> str:
        return "\n".join([self.title, "", *(paragraph(item, "* ", "  ") for item in self.items)]) + "\n"

    def as_markdown(self) -> str:
        return "\n".join([f"### {self.title}", "", *(f"- {markdown_text(item)}" for item in self.items)]) + "\n"


def findings_prose(summary: Summary) -> Prose:
    placed = ((cell_label(r.cell), Notice(one.id, one.text)) for r in summary.results for one in r.findings)
    return Prose("Findings", _grouped(summary, placed))


def warnings_prose(summary: Summary) -> Prose:
    placed = ((cell_label(result.cell), notice) for result in summary.results for notice in result.warnings)
    return Prose("Warnings", [*(f"[{n.id}] {n.text}" for n in summary.warnings), *_grouped(summary, placed)])


def gaps_prose(summary: Summary) -> Prose:
    placed = []
    for result in summary.results:
        by_reason: dict[str, list[str]] = {}
        for what, reason in result.not_measured.items():
            by_reason.setdefault(" ".join(reason.split()), []).append(what)
        placed += [(cell_label(result.cell), Notice(", ".join(whats), reason)) for reason, whats in by_reason.items()]
    return Prose("Not measured", _grouped(summary, placed))


def comparison_notes(comparisons: list[Comparison]) -> list[str]:
    notices = dict.fromkeys(notice for comparison in comparisons for notice in comparison.warnings)
    return [*withheld_notes(comparisons), *(f"[{notice.id}] {notice.text}" for notice in notices)]


def withheld_notes(comparisons: list[Comparison]) -> list[str]:
    reasons = dict.fromkeys(comparison.withheld for comparison in comparisons if comparison.withheld)
    return [f"No ratio is given, because {reason}." for reason in reasons]


def _grouped(summary: Summary, placed: Iterable[tuple[str, Notice]]) -> list[str]:
    """The same words are said once, with where they apply."""
    places: dict[Notice, list[str]] = {}
    for place, notice in placed:
        places.setdefault(notice, []).append(place)
    items = []
    for notice, where in places.items():
        more = f" and {len(where) - _MOST_PLACES} more" if len(where) > _MOST_PLACES else ""
        label = "" if len(where) == len(summary.results) else f"{', '.join(where[:_MOST_PLACES])}{more}: "
        items.append(f"[{notice.id}] {label}{notice.text}")
    return items

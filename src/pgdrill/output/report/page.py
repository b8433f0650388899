"""Put the page together."""

import base64
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from pgdrill.live.summary import LiveSummary
from pgdrill.output.benchmark.verdict_tables import cost_verdicts
from pgdrill.output.benchmark.worse import worse_prose
from pgdrill.output.chart import INK, MUTED, PAPER, RULE, Chart
from pgdrill.output.live.diagnosis import diagnosis
from pgdrill.output.notices import gaps_prose
from pgdrill.output.report import overview
from pgdrill.output.report.facts import command_to_repeat, environment, legend
from pgdrill.output.report.glossary import PageTerms, without_terms
from pgdrill.output.report.grid import grid
from pgdrill.output.report.stacks import STACK_SCRIPTS, stack_section
from pgdrill.output.summary import summary_sections
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Manifest
from pgdrill.summaries import Summary
from pgdrill.system.text import printable_lines
from pgdrill.tables import as_text

_HERE = Path(__file__).parent
_SCRIPTS = ("page.js", *STACK_SCRIPTS)
_STYLES = ("report.css", "stacks.css")
_SHOWN_APART = ("bill", "rehearsal", "verdicts", "costs")  # The template has a place for each of these sections.
_CSS_VARIABLES = {INK: "--ink", MUTED: "--muted", RULE: "--rule", PAPER: "--paper"}


def report_page(run: Run, summary: Summary, charts: Sequence[Chart]) -> str:
    sections = summary_sections(summary)
    details = [section for section in sections if not section.is_result and section.key not in _SHOWN_APART]
    script = "\n".join((_HERE / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    templates = Environment(
        loader=FileSystemLoader(_HERE),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_displayed,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(as_text=as_text, grid=grid, without_terms=without_terms)
    templates.globals["page_terms"] = PageTerms()
    return templates.get_template("report.html.j2").render(
        manifest=run.manifest,
        builds=[build.name for build in run.manifest.builds],
        command=command_to_repeat(run.manifest),
        run_warnings=summary.warnings,
        **_opening(run.manifest, summary),
        warnings=overview.topics(summary, lambda result: result.warnings),
        gaps=gaps_prose(summary),
        results=[table for section in sections if section.is_result for table in section.tables],
        rehearsal=[table for section in sections if section.key == "rehearsal" for table in section.tables],
        bills=[table for section in sections if section.key == "bill" for table in section.tables],
        details=[table for section in details for table in section.tables],
        drawings=[(chart.title, _inline_svg(chart.svg)) for chart in charts],
        stacks=stack_section(summary),
        environment=environment(run.manifest, summary),
        style=Markup("\n".join((_HERE / name).read_text(encoding="utf-8") for name in _STYLES)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _opening(manifest: Manifest, summary: Summary) -> dict[str, object]:
    """Return the values for the top of the page, where a benchmark and a live server differ."""
    if isinstance(summary, LiveSummary):
        opening = {"diagnosis": diagnosis(summary), "verdicts": None, "costs": cost_verdicts([])}
        return opening | {"worse": None, "legend": {}, "findings": [], "bar_charts": {}}
    return {
        "diagnosis": None,
        "worse": worse_prose(summary.comparisons),
        "legend": legend(manifest, summary),
        "verdicts": overview.verdicts(summary),
        "costs": cost_verdicts(summary.comparisons),
        "findings": overview.topics(summary, lambda result: result.findings),
        "bar_charts": overview.bar_charts(summary, [build.name for build in manifest.builds]),
    }


def _displayed(value: object) -> object:
    """Prepare each value that the template prints, before it is escaped."""
    if isinstance(value, float):
        return round(value, 2)  # a position in a plot
    return printable_lines(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _inline_svg(svg: str) -> Markup:
    """Adapt a chart's SVG to be part of the page, in the page's light or dark colours."""

    def adapt(tag: re.Match[str]) -> str:
        unnamed = re.sub(r'^<g id="[^"]*"', "<g", tag[0])  # The ids would repeat from chart to chart.
        return re.sub("|".join(_CSS_VARIABLES), lambda colour: f"var({_CSS_VARIABLES[colour[0]]})", unnamed)

    return Markup(re.sub("<[^>]*>", adapt, svg[svg.index("<svg") :]))

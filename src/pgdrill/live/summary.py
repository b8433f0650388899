"""From the run folder of an attach, or the last windows of a watch, to its results and findings."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from pgdrill.errors import PgdrillError, Unavailable
from pgdrill.instruments.cpu.cell_profiles import CellProfile, cell_profiles
from pgdrill.instruments.findings import add_findings
from pgdrill.instruments.result import SEVERITIES, Estimate, Finding, Severity
from pgdrill.instruments.summary import (
    add_figures,
    derived_gaps,
    derived_warnings,
    estimate_warnings,
    recorded_gaps,
    recorded_warnings,
    window_times,
)
from pgdrill.live import findings
from pgdrill.live.activity import traffic
from pgdrill.live.activity.holder import HolderTime
from pgdrill.live.activity.view import ServerActivity
from pgdrill.live.answer import Answer, answer
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.headroom import find_headroom
from pgdrill.live.notify_cpu import notify_cpu_us
from pgdrill.live.results import KeyFigures, LiveResult
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Notice


@dataclass(frozen=True)
class LiveSummary:
    result: LiveResult
    view: ServerActivity
    answer: Answer
    figures: KeyFigures
    holder: HolderTime | None  # as a probe timed it
    warnings: list[Notice]  # about the run as a whole
    profiles: list[CellProfile]

    @property
    def results(self) -> list[LiveResult]:
        return [self.result]


class Quantity(Struct):
    name: str
    before: float | None
    after: float | None


class FindingChange(Struct):
    id: str
    before: Severity | None
    after: Severity | None


class BeforeAfter(Struct):
    quantities: list[Quantity]
    findings: list[FindingChange]


def summarize_live(run: Run, known: Sequence[Finding] = ()) -> LiveSummary:
    """`known` are findings from a longer time. Each stands, unless the run has a harmful one of its kind."""
    if not run.cells():
        raise PgdrillError(f"{run.path} holds no finished measurement")
    live = LiveEvidence.of(run, run.cells()[0])
    result = _result(live, known)
    figures = KeyFigures(result, live.view)
    opening = answer(result, figures, live)
    return LiveSummary(result, live.view, opening, figures, live.holder, run.warnings, cell_profiles([live]))


def _result(live: LiveEvidence, known: Sequence[Finding]) -> LiveResult:
    result = LiveResult(
        scenario=live.cell.scenario,
        build=live.cell.build,
        params=live.cell.params,
        tps=Estimate(live.view.rates.commits_per_second),
        notifications_per_second=traffic.notify_rate(live.captures),
        notifications_per_transaction=live.view.rates.notifies_per_commit,
        windows=window_times(live),
        channels=traffic.channels(live.captures, live.sessions),
        listeners=traffic.listeners(live.captures, live.sessions),
    )
    cpu_us, cpu_shares, why_no_cpu = None, None, ""
    try:
        by_role = notify_cpu_us(live)
        cpu_us = sum(by_role.values())
        cpu_shares = {role: part / cpu_us for role, part in by_role.items()}
    except Unavailable as error:
        why_no_cpu = str(error)
    add_figures(result, live, cpu_us, cpu_shares)
    result.not_measured = recorded_gaps(live) | derived_gaps(result, live)
    if why_no_cpu and result.notifications_per_second:
        result.not_measured["CPU time per NOTIFY"] = why_no_cpu
    warnings = [*recorded_warnings(live), *estimate_warnings(live), *derived_warnings(result, live)]
    result.warnings = list(dict.fromkeys(warnings))
    try:
        result.headroom = find_headroom(result, live)
    except Unavailable as error:
        result.not_measured["headroom"] = str(error)
    add_findings(findings, result, live)
    added = {finding.id: finding for finding in known if finding.id not in result.harmful_findings}
    result.findings = list(({finding.id: finding for finding in result.findings} | added).values())
    result.findings.sort(key=lambda finding: -SEVERITIES.index(finding.severity))  # A cause is as severe as its effect.
    return result


def before_after(before: LiveSummary, after: LiveSummary) -> BeforeAfter:
    """Compare two attaches, such as those before and after a fix."""
    old, new = before.figures.labelled, after.figures.labelled
    was, now = ({finding.id: finding.severity for finding in side.result.findings} for side in (before, after))
    return BeforeAfter(
        [Quantity(name, old[name], new[name]) for name in old if (old[name], new[name]) != (None, None)],
        [FindingChange(name, was.get(name), now.get(name)) for name in was | now],
    )

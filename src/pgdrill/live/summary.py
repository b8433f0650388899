"""From the run folder of an attach, or the last windows of a watch, to its results and findings."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from pgdrill.errors import PgdrillError
from pgdrill.instruments.cpu.cell_profiles import CellProfile, cell_profiles
from pgdrill.instruments.result import Finding, Severity
from pgdrill.live.activity.holder import HolderTime
from pgdrill.live.activity.timeline import Timeline, find_timeline
from pgdrill.live.activity.view import ServerActivity
from pgdrill.live.answer import Answer, answer
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.incident.span import Incident, own_span
from pgdrill.live.judgement import judge, worst_first
from pgdrill.live.results import KeyFigures, LiveResult
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Notice


@dataclass(frozen=True)
class LiveSummary:
    result: LiveResult
    evidence: LiveEvidence  # of an incident, without the time before it
    timeline: Timeline  # with that time
    incident: Incident | None
    answer: Answer
    figures: KeyFigures
    warnings: list[Notice]  # about the run as a whole
    profiles: list[CellProfile]

    @property
    def results(self) -> list[LiveResult]:
        return [self.result]

    @property
    def view(self) -> ServerActivity:
        return self.evidence.view

    @property
    def holder(self) -> HolderTime | None:
        """The time of the commit lock's holder, if a probe timed it."""
        return self.evidence.holder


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


def summarize_live(run: Run) -> LiveSummary:
    """Summarize the folder of an attach, or that of an incident from its onset on."""
    if not run.cells():
        raise PgdrillError(f"{run.path} holds no finished measurement")
    whole = LiveEvidence.of(run, run.cells()[0])
    live, trigger = own_span(whole)
    result = judge(live)
    if not trigger:
        return _summary(result, live, live.view.timeline)
    successor = trigger.successor(result.findings)
    result.findings = trigger.kept_in(result.findings)
    incident = Incident(trigger.id, successor, whole.samples[0].at, live.samples[0].at, trigger.at)
    return _summary(result, live, find_timeline(whole.captures, whole.samples), incident)


def summarize_windows(live: LiveEvidence, known: Sequence[Finding] = ()) -> LiveSummary:
    """Summarize a watch's last windows. Each of `known` stands, unless they have a harmful finding of its kind."""
    result = judge(live)
    added = {finding.id: finding for finding in known if finding.id not in result.harmful_findings}
    result.findings = worst_first(({finding.id: finding for finding in result.findings} | added).values())
    return _summary(result, live, live.view.timeline)


def _summary(
    result: LiveResult, live: LiveEvidence, timeline: Timeline, incident: Incident | None = None
) -> LiveSummary:
    figures = KeyFigures(result, live.view, live.strain)
    opening = answer(result, figures, live, incident)
    return LiveSummary(result, live, timeline, incident, opening, figures, live.run.warnings, cell_profiles([live]))


def before_after(before: LiveSummary, after: LiveSummary) -> BeforeAfter:
    """Compare two attaches, such as those before and after a fix."""
    old, new = before.figures.labelled, after.figures.labelled
    was, now = ({finding.id: finding.severity for finding in side.result.findings} for side in (before, after))
    return BeforeAfter(
        [Quantity(name, old[name], new[name]) for name in old if (old[name], new[name]) != (None, None)],
        [FindingChange(name, was.get(name), now.get(name)) for name in was | now],
    )

"""Two attaches side by side, as before and after a fix."""

from msgspec import Struct

from pgdrill.instruments.result import Severity
from pgdrill.live.summary import LiveSummary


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


def before_after(before: LiveSummary, after: LiveSummary) -> BeforeAfter:
    old, new = before.figures.labelled, after.figures.labelled
    was, now = ({finding.id: finding.severity for finding in side.result.findings} for side in (before, after))
    return BeforeAfter(
        [Quantity(name, old[name], new[name]) for name in old if (old[name], new[name]) != (None, None)],
        [FindingChange(name, was.get(name), now.get(name)) for name in was | now],
    )

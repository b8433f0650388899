"""The steps of a summary that are the same for a benchmark and a live server."""

from collections.abc import Iterable, Iterator, Mapping

from pgdrill.instruments.bill.summary import bill
from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.registry import INSTRUMENTS
from pgdrill.instruments.result import Result, WindowTime
from pgdrill.runs.names import iso
from pgdrill.runs.schema import Notice, Role, Slices
from pgdrill.system.invocation import with_own_commands


def add_figures(
    result: Result, evidence: Evidence, cpu_us: float | None, cpu_shares: Mapping[Role, float] | None
) -> None:
    """Fill in the bill and what each instrument derives. A benchmark and a live server differ in finding CPU time."""
    result.bill = bill(evidence, cpu_us, cpu_shares)
    if result.bill.unit == "NOTIFY":
        result.per_notify, result.kill_by_cause = result.bill.total.costs, result.bill.total.kill_by_cause
    result.parts = {part.key: part.derive(evidence) for instrument in INSTRUMENTS for part in instrument.parts}


def window_times(evidence: Evidence, timing: Iterable[Slices] = ()) -> list[WindowTime]:
    spans = [("timing", block.start, block.end) for block in timing]
    spans += [(capture.pass_name, capture.start, capture.end) for capture in evidence.captures]
    times = [WindowTime(name=name, start=iso(start), end=iso(end)) for name, start, end in spans if start and end]
    return sorted(times, key=lambda window: window.start)


def recorded_gaps(evidence: Evidence) -> dict[str, str]:
    """Return the reason for each kind of reading that no window could take."""
    taken = {reading.tag() for capture in evidence.captures for reading in capture.readings}
    gaps = (gap for capture in evidence.captures for gap in capture.not_measured.items())
    return {tag: with_own_commands(why) for tag, why in gaps if tag not in taken}


def derived_gaps(result: Result, evidence: Evidence) -> dict[str, str]:
    """Return the reason for each figure that is missing although its readings were taken."""
    gaps = dict(gap for instrument in INSTRUMENTS for gap in instrument.gaps(result, evidence))
    if result.notifications_per_second is None and evidence.loads:
        gaps["costs per NOTIFY"] = "notifications could not be counted"
    elif result.notifications_per_second == 0:
        gaps["costs per NOTIFY"] = "no notification was sent, so the bill is per transaction"
    return gaps


def recorded_warnings(evidence: Evidence) -> list[Notice]:
    return [notice for capture in evidence.captures for notice in capture.warnings]


def estimate_warnings(evidence: Evidence) -> Iterator[Notice]:
    if any(load.estimated and load.notifications for load in [*evidence.loads, *evidence.traced]):
        text = "The number of notifications is an estimate, and so is every cost per NOTIFY."
        yield Notice("estimated-notifications", text)


def derived_warnings(result: Result, evidence: Evidence) -> list[Notice]:
    return [notice for instrument in INSTRUMENTS for notice in instrument.warnings(result, evidence)]

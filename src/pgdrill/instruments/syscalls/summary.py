"""Check the counts of system calls against other counts of the same events. The counts themselves are in the bill."""

from collections.abc import Iterator

from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.instruments.result import Result, ResultPart
from pgdrill.instruments.signals.readings import Signals
from pgdrill.instruments.syscalls.readings import SyscallCheck, Syscalls
from pgdrill.runs.schema import Notice
from pgdrill.tables import number

_MAX_GAP = 0.2  # Counts of signals depend on timing, which no two tracers disturb alike.
_MIN_KILLS = 100


def _syscount_ratio(evidence: Evidence) -> float | None:
    """Return bcc's count of system calls, divided by pgdrill's."""
    return quotient((check.bcc, check.pgdrill) for check, _ in evidence.readings(SyscallCheck))


SYSCOUNT_RATIO = ResultPart("syscount_ratio", _syscount_ratio)


def kill_count_warnings(result: Result, evidence: Evidence) -> Iterator[Notice]:
    bill = result.bill
    if not bill or bill.total.costs.kill is None or bill.total.syscalls is None:
        return
    signalled, called = bill.total.costs.kill, bill.total.syscalls.get("kill", 0)
    passes = (evidence.readings(Signals), evidence.readings(Syscalls))
    units = min(sum(evidence.units(load) or 0 for _, load in readings) for readings in passes)
    larger = max(signalled, called)
    if larger * units >= _MIN_KILLS and abs(signalled - called) > max(_MAX_GAP * larger, 0.05):
        yield Notice(
            "passes-disagree",
            f"The signals pass counted {number(signalled)} kill() per {bill.unit}, which the tables show, and the "
            f"syscalls pass {number(called)}. Either the number depends on timing, which tracing changes, or a pass "
            "missed calls. Quote both, or neither.",
        )

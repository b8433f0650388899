"""What the counts of signals cannot show. The counts themselves are in the bill."""

from collections.abc import Iterator

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import Result
from pgdrill.instruments.signals.readings import Signals


def handoffs_seen(evidence: Evidence) -> bool:
    """Tell whether the signals that hand a lock on could be told from the others."""
    return all(signals.handoffs_seen for signals, _ in evidence.readings(Signals))


def signal_gaps(result: Result, evidence: Evidence) -> Iterator[tuple[str, str]]:
    if not handoffs_seen(evidence):
        cause = "notifiers woke each other without a call of ProcLockWakeup, which this server has probably inlined"
        yield "lock hand-offs", f"{cause}. Build it without link-time optimization"

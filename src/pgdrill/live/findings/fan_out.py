"""Each NOTIFY has many listeners to wake."""

from pgdrill.instruments.bill.findings import MANY_LISTENERS, fan_out
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.result import Finding
from pgdrill.instruments.traffic.readings import Deliveries
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute_to_most, main_channels

RANK = 60


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    deliveries = quotient((reading.event_count(), load.notifications) for reading, load in live.readings(Deliveries))
    if deliveries is not None and deliveries < MANY_LISTENERS:
        return None  # The listeners are woken for nothing, which is wasted-wakeups.
    if not (finding := fan_out(result, deliveries, live.build.major)):
        return None
    listeners = [session for session in live.sessions.values() if session.listening_at_peak]
    return attribute_to_most(finding, live.span, listeners, main_channels(live.sessions.values()))

"""Each NOTIFY has many listeners to wake."""

from pgdrill.instruments.bill.findings import MANY_LISTENERS, fan_out
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.result import Finding
from pgdrill.instruments.traffic.readings import Deliveries
from pgdrill.live import fixes
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.sources import senders_on, with_sources
from pgdrill.live.wording import attribute_to_most, main_channels

RANK = 60


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    deliveries = quotient((reading.event_count(), load.notifications) for reading, load in live.readings(Deliveries))
    if deliveries is not None and deliveries < MANY_LISTENERS:
        return None  # The listeners are woken for nothing, which is wasted-wakeups.
    if not (finding := fan_out(result, deliveries, live.build.major)):
        return None
    causes = {"thundering-herd", "listener-leak"} if finding.severity == "info" else {"thundering-herd"}
    if causes.intersection(result.harmful_findings):
        return None  # That finding has these listeners, and what they cost.
    listeners = [session for session in live.sessions.values() if session.listening_at_peak]
    channels = main_channels(live.sessions.values())
    finding = attribute_to_most(finding, live.span, listeners, channels)
    if finding.severity == "info":
        return finding
    return with_sources(finding, senders_on(channels, live), fixes.one_listener(channels, live))

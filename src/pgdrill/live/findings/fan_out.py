"""Each NOTIFY has many listeners to wake."""

from pgdrill.instruments.bill.findings import MANY_LISTENERS, fan_out
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.result import Finding
from pgdrill.instruments.traffic.readings import Deliveries
from pgdrill.live.activity.sessions import by_party
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, main_channels, most_of_them

RANK = 60


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    readings = live.readings(Deliveries)
    deliveries = quotient((sum(reading.by_channel.values()), load.notifications) for reading, load in readings)
    if deliveries is not None and deliveries < MANY_LISTENERS:
        return None  # They are woken for nothing, which is another finding.
    if not (finding := fan_out(result, deliveries, live.build.major)):
        return None
    listeners = [session for session in live.sessions.values() if session.among_most_listeners]
    largest_group = max(by_party(listeners).values(), key=len, default=[])
    channels = main_channels(live.sessions.values())
    return attribute(finding, live.span, largest_group, channels, detail=most_of_them(largest_group))

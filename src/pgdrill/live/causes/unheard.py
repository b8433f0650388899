"""Channels on which notifications are sent to nobody."""

from collections import Counter

from pgdrill.instruments.traffic.readings import Deliveries, Traffic
from pgdrill.live.causes.listener_states import state_of
from pgdrill.live.evidence import LiveEvidence

_FEWEST = 5  # commits, so that a delivery cannot have been just outside the window


def unheard_channels(live: LiveEvidence) -> list[str]:
    """The busiest first. A listener that cannot read the queue might be listening to any channel."""
    listeners = [one for one in live.sessions.values() if one.listening]
    if any(state_of(one, live) != "prompt" for one in listeners):
        return []
    nobody = live.view.all_listeners_known and not listeners
    sent: Counter[str] = Counter()
    commits: Counter[str] = Counter()
    heard = {channel for one in listeners for channel in one.listens_to}
    for capture in live.captures:
        deliveries = [one for one in capture.readings if isinstance(one, Deliveries)]
        heard.update(channel for one in deliveries for channel in one.by_channel)
        for traffic in (one for one in capture.readings if isinstance(one, Traffic) and (deliveries or nobody)):
            for one in traffic.sent:
                sent[one.channel] += one.count
                commits[one.channel] += min(one.count, traffic.commits.get(one.pid, 0))
    return [name for name, _ in sent.most_common() if name not in heard and (nobody or commits[name] >= _FEWEST)]

"""One transaction notifies thousands of times, and writes all of that to the queue under the commit lock."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live.causes.lock_causes import held_by, stormers
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import attribute, main_channels, on_channels, parties

RANK = 25
_HARMFUL = 10_000  # calls in a transaction, which hold the lock for some milliseconds
_HARMFUL_RATE = 5000  # a second
_FIX = (
    "Notify once a statement, not once a row: make the trigger FOR EACH STATEMENT, or disable it for the bulk load, "
    "and let listeners look up what changed."
)


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    if not (guilty := stormers(live)):
        return None
    channels, largest, held = main_channels(guilty), guilty[0].largest, held_by(guilty, live)
    if largest:
        problem = f"A transaction of {parties(guilty)} called NOTIFY {largest:,} times or more{on_channels(channels)}."
    else:
        problem = (
            f"A commit of {parties(guilty)} held the commit lock for long with nothing to wait for, as one does that "
            "has very many notifications."
        )
    problem += " Its commit writes them all to the queue while it holds the lock that every notifying commit needs."
    if held:
        problem += f" Up to {max(look.lock_waiters for look in held)} sessions were seen waiting behind it."
    rate = sum(one.notifies_per_second or 0 for one in result.channels if one.name in channels)
    harm = len(held) > 1 or largest >= _HARMFUL or rate >= _HARMFUL_RATE
    times = [time for one in guilty for time in one.storm_times] + [look.at for look in held]
    finding = make_finding("notify-storm", "warning" if harm else "info", problem, _FIX)
    return attribute(finding, (min(times), max(times)), guilty, channels)

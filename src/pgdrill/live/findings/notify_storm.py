"""One transaction notifies thousands of times, and writes all of that to the queue under the commit lock."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live import fixes
from pgdrill.live.causes import bulk_notifiers, samples_held_by
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.results import LiveResult
from pgdrill.live.sources import senders_of, with_sources
from pgdrill.live.wording import attribute, main_channels, name_sessions, on_channels

RANK = 25
_HARMFUL_NOTIFIES = 10_000  # in a transaction, which then holds the lock for some milliseconds
_HARMFUL_RATE = 5000  # NOTIFY a second
_FIX = (
    "Notify once a statement, not once a row: make the trigger FOR EACH STATEMENT, or disable it for the bulk load, "
    "and let listeners look up what changed."
)


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    if not (sessions := bulk_notifiers(live)):
        return None
    names, channels = name_sessions(sessions), main_channels(sessions)
    if notifies := sessions[0].max_notifies:
        problem = f"A transaction of {names} called NOTIFY {notifies:,} times or more{on_channels(channels)}."
    else:
        problem = (
            f"A commit of {names} held the commit lock for long with nothing to wait for, as one does that has "
            "very many notifications."
        )
    problem += " Its commit writes them all to the queue while it holds the commit lock, which all notifiers need."
    if held := samples_held_by(sessions, live):
        problem += f" Up to {max(sample.lock_waiters for sample in held)} sessions were seen waiting behind it."
    is_harmful = len(held) > 1 or notifies >= _HARMFUL_NOTIFIES or result.notify_rate(channels) >= _HARMFUL_RATE
    times = [time for session in sessions for time in session.storm_times] + [sample.at for sample in held]
    finding = make_finding("notify-storm", "warning" if is_harmful else "info", problem, _FIX)
    senders = senders_of(sessions, channels, live)
    sql = fixes.for_senders(fixes.notify_once_a_statement, senders, live)
    return with_sources(attribute(finding, (min(times), max(times)), sessions, channels), senders, sql)

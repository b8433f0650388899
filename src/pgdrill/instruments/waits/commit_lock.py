"""The one name and the one count of the sessions that wait for the commit lock.

pg_stat_activity shows them as Lock/object, with those that wait for any other object. pg_locks tells them apart, but is
read a moment later, when the queue may have any other length. So its counts replace that of the wait event.
"""

from collections import Counter
from collections.abc import Mapping

from pgdrill.instruments.waits.readings import OBJECT_LOCK_EVENT, WaitCount, WaitSample, shows_other_objects

COMMIT_LOCK = "commit lock"
COMMIT_LOCK_NOTE = f"pg_stat_activity shows a wait for the commit lock as {OBJECT_LOCK_EVENT}."


def name_commit_lock(events: Mapping[str, int], lock_waiters: int) -> Counter[str]:
    """Return counts by wait event that are sums over many samples, with the commit lock as an event of its own."""
    named = Counter(events)
    if lock_waiters:
        on_objects = named.pop(OBJECT_LOCK_EVENT, 0)
        named[COMMIT_LOCK] = lock_waiters
        if shows_other_objects(on_objects, lock_waiters):
            named[OBJECT_LOCK_EVENT] = on_objects - lock_waiters
    return named


def other_waits(sample: WaitSample) -> list[WaitCount]:
    """Return a sample's counts, without the sessions that wait for the commit lock."""
    counts = [count for count in sample.events if count.event != OBJECT_LOCK_EVENT]
    if sample.other_object_waiters:
        counts.append(WaitCount(role="other", event=OBJECT_LOCK_EVENT, sessions=sample.other_object_waiters))
    return counts

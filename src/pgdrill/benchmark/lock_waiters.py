"""How many of a load's sessions waited for the commit lock."""

from pgdrill.instruments.waits.summary import Waits

_EVENT = "Lock/object"
_MIN_COMMIT_LOCK_SHARE = 0.5


def mean_lock_waiters(waits: Waits) -> float | None:
    """Return the figure that the table of wait events has, unless those waits were mostly for other locks.

    pg_locks is read a moment after the wait events, and reading it holds up the sessions that it counts. Its count
    therefore differs, and serves only to tell which lock the sessions waited for.
    """
    if waits.lock_waiters is None:
        return None
    in_event = sum(share.sessions for share in waits.events or [] if (share.role, share.event) == ("notifier", _EVENT))
    is_commit_lock = in_event > 0 and waits.lock_waiters >= _MIN_COMMIT_LOCK_SHARE * in_event
    return in_event if is_commit_lock else waits.lock_waiters

"""What differs between the major versions of PostgreSQL. Read this file first to add support for a new one."""

OLDEST_MAJOR = 13
"""The oldest version that pgdrill can build, load or attach to."""

CHEAP_STATISTICS_FROM = 15
"""Before this version, reading pg_stat_slru makes the server write all of its statistics to a file."""

TRANSACTION_TIMEOUT_FROM = 17
"""The first version that has the setting transaction_timeout."""

TARGETED_WAKEUPS_FROM = 19
"""The first version in which a NOTIFY wakes only the listeners of its own channel."""

_WAL_FLUSH_EVENTS = {"io/walsync", "io/walwrite", "lwlock/walwrite"}


def is_wal_flush(wait_event: str) -> bool:
    """Tell whether a wait event is a flush of WAL. PostgreSQL 17 changed the case of these names."""
    return wait_event.lower() in _WAL_FLUSH_EVENTS

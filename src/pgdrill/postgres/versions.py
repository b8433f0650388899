"""What differs between the major versions of PostgreSQL. Read this file first to add support for a new one.

Three readers need no version number, because they recognise each release's form: of pgbench's summary in
benchmark/loads/command_output.py, of pg_regress's in benchmark/checks/suites.py, and of the names of LWLocks in
instruments/locks/names.py.
"""

from struct import Struct
from typing import NamedTuple

OLDEST_MAJOR = 13  # the oldest version that pgdrill can build, load or attach to
NEWEST_RELEASE = 18  # what a rehearsal upgrades to, unless it is told otherwise
NEWEST_PATCHED = 18  # the newest version that all shipped patches fit; the file names in patches/ give their ranges
QUERY_ID_FROM = 14  # the first version in which pg_stat_activity has a query id
SESSION_STATISTICS_FROM = 14  # the first version that counts connections, and that has pg_stat_wal
SQL_BODIES_FROM = 14  # the first version in which a function's body may be parsed SQL, and not a string
IDLE_SESSION_TIMEOUT_FROM = 14  # the first version that has the setting idle_session_timeout
CHEAP_STATISTICS_FROM = 15  # Before this, reading any statistics makes the server write all of them to a file.
CHECKPOINTER_VIEW_FROM = 17  # the first version that has pg_stat_checkpointer
TRANSACTION_TIMEOUT_FROM = 17  # the first version that has the setting transaction_timeout
TARGETED_WAKEUPS_FROM = 19  # the first version in which a NOTIFY wakes only the listeners of its own channel
TARGETED_WAKEUPS_MARKER = b"LWTRANCHE_NOTIFY_CHANNEL_HASH"  # in async.c since then; early commits of 19devel lack it

# The buffers that notifying commits cycle through, as pg_shmem_allocations names them, in lower case.
# PostgreSQL 17 renamed Xact to transaction, and CommitTs to commit_timestamp.
RING_BUFFER_NAMES = ("xlog ctl", "notify", "xact", "transaction", "committs", "commit_timestamp")

_WAL_FLUSH_EVENTS = {"io/walsync", "io/walwrite", "lwlock/walwrite"}


class QueueLayout(NamedTuple):
    """Where the fields that pgdrill reads lie in async.c's AsyncQueueControl."""

    header: Struct  # the head's page and offset, and the first listener's slot
    slot: Struct  # a listener's pid, the next listener's slot, and the page and offset up to which it has read
    pages: int  # the page number at which the queue wraps around


_PAGES_32 = QueueLayout(Struct("=ii12xi8x"), Struct("=i4xiii"), 1 << 21)
_PAGES_64 = QueueLayout(Struct("=qi28xi12x"), Struct("=i4xi4xqi4x"), 1 << 63)
_TARGETED_32 = QueueLayout(Struct("=ii12xi16x"), Struct("=i4xiii4x"), 1 << 21)
_TARGETED_64 = QueueLayout(Struct("=qi28xi28x"), Struct("=i4xi4xqi12x"), 1 << 63)

# By major version. To add one, also record its list with tests/record_listener_lists.py.
QUEUE_LAYOUTS = {**dict.fromkeys((13, 14, 15, 16), _PAGES_32), 17: _PAGES_64, 18: _PAGES_64, 19: _TARGETED_64}
# What targeted-wakeup makes of each layout. Like 19, it signals a stuck listener only once, so probes miss it.
PATCHED_QUEUE_LAYOUTS = {_PAGES_32: _TARGETED_32, _PAGES_64: _TARGETED_64}


def is_wal_flush(wait_event: str) -> bool:
    """Tell whether a wait event is a flush of WAL. PostgreSQL 17 changed the case of these names."""
    return wait_event.lower() in _WAL_FLUSH_EVENTS

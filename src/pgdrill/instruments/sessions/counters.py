"""The server's own counts of checkpoints, connections and WAL, which SQL alone can read."""

from pgdrill.instruments.waits.readings import ServerCounters
from pgdrill.postgres.servers.guarded_sql import Session
from pgdrill.postgres.versions import CHECKPOINTER_VIEW_FROM, SESSION_STATISTICS_FROM


def read_counters(session: Session, major: int) -> ServerCounters:
    checkpoints = "checkpoints_timed, checkpoints_req FROM pg_stat_bgwriter"
    if major >= CHECKPOINTER_VIEW_FROM:
        checkpoints = "num_timed, num_requested FROM pg_stat_checkpointer"
    newer = "NULL, NULL"
    if major >= SESSION_STATISTICS_FROM:
        newer = "(SELECT sum(sessions)::int8 FROM pg_stat_database), (SELECT wal_fpi FROM pg_stat_wal)"
    wal_bytes = "CASE WHEN NOT pg_is_in_recovery() THEN (pg_current_wal_lsn() - '0/0')::int8 END"
    [row] = session.execute(f"SELECT *, {newer}, {wal_bytes} FROM (SELECT {checkpoints}) AS checkpoints").fetchall()
    return ServerCounters(*row)

"""The order of commit records, as pg_waldump reads it from a server's WAL."""

import contextlib
import re
from collections.abc import Iterator

from pgdrill.errors import PgdrillError
from pgdrill.postgres.builds.build import Build
from pgdrill.postgres.builds.sandbox import run_confined
from pgdrill.postgres.servers.cluster import Cluster

KEEP_WAL = {"wal_keep_size": "1TB"}
_COMMIT = re.compile(r"tx: +(\d+), lsn: .* desc: COMMIT ")


@contextlib.contextmanager
def commit_records(build: Build, cluster: Cluster) -> Iterator[list[int]]:
    """Yield a list that is filled, when the block ends, with the xids committed in it. The server needs KEEP_WAL."""
    program = build.bindir / "pg_waldump"
    if not program.exists():
        raise PgdrillError(f"the order of commit records is read by pg_waldump, which is not in {build.bindir}")
    xids: list[int] = []
    with cluster.target.connect() as connection:
        [(start,)] = connection.execute("SELECT pg_current_wal_insert_lsn()").fetchall()
        yield xids
        [(end,)] = connection.execute("SELECT pg_current_wal_insert_lsn()").fetchall()
        connection.execute("SELECT pg_switch_wal()")  # This flushes the WAL.
    argv = [str(program), "--path=pg_wal", "--rmgr=Transaction", f"--start={start}", f"--end={end}"]
    dump = run_confined(argv, cluster.data, timeout=3600)
    xids += map(int, _COMMIT.findall(dump))

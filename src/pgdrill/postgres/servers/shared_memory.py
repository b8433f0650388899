"""Find the named parts of a server's shared memory."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import psycopg

from pgdrill.postgres.servers.guarded_sql import Session

_QUERY = "SELECT off, size FROM pg_catalog.pg_shmem_allocations WHERE lower(name) = ANY (%s)"


def allocations(session: Session, postmaster: int, names: Sequence[str]) -> list[range]:
    """Return the addresses of the named parts, which all backends share. Empty if the role or user may not see them."""
    with contextlib.suppress(OSError, ValueError, psycopg.errors.InsufficientPrivilege):
        rows = session.execute(_QUERY, [list(names)]).fetchall()
        lines = map(bytes.split, Path(f"/proc/{postmaster}/maps").read_bytes().splitlines())
        shared = [range(*(int(end, 16) for end in span.split(b"-"))) for span, mode, *_ in lines if mode == b"rw-s"]
        return [max(shared, key=len)[offset : offset + size] for offset, size in rows]
    return []

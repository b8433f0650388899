"""Find the named parts of a server's shared memory, and map them into new backends."""

import contextlib
import mmap
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import psycopg

from pgdrill.postgres.servers.guarded_sql import Session
from pgdrill.postgres.servers.target import Target
from pgdrill.postgres.versions import RING_BUFFER_NAMES

_QUERY = "SELECT off, size FROM pg_catalog.pg_shmem_allocations WHERE lower(name) = ANY (%s)"
_FAULT_AROUND_BYTES = 65536  # On a read fault, the kernel maps this much around the address.


def allocations(session: Session, postmaster: int, names: Sequence[str]) -> list[range]:
    """Return the addresses of the named parts, which all backends share. Empty if the role or user may not see them."""
    with contextlib.suppress(OSError, ValueError, psycopg.errors.InsufficientPrivilege):
        rows = session.execute(_QUERY, [list(names)]).fetchall()
        lines = map(bytes.split, Path(f"/proc/{postmaster}/maps").read_bytes().splitlines())
        shared = [range(*(int(end, 16) for end in span.split(b"-"))) for span, mode, *_ in lines if mode == b"rw-s"]
        return [max(shared, key=len)[offset : offset + size] for offset, size in rows]
    return []


def ring_buffers(target: Target) -> list[range]:
    assert target.postmaster
    with target.connect() as session:
        return allocations(session, target.postmaster, RING_BUFFER_NAMES)


def prefault_buffers(backends: Iterable[int], buffers: list[range]) -> None:
    """Make new backends as quick as old ones. If the kernel refuses, page faults lead to the warning `young-backends`.

    A backend takes a page fault the first time that it uses each page of shared memory. With 100 clients the WAL
    buffers alone cost one fault a commit, under the commit lock, for ten seconds or more. Reading its memory maps them.
    """
    stride = mmap.PAGESIZE  # Only existing pages are mapped around a fault, so the first backend touches every page.
    for pid in backends:
        with contextlib.suppress(OSError), Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
            for addresses in buffers:
                for address in (*addresses[::stride], *addresses[-1:]):
                    os.pread(memory.fileno(), 1, address)
        stride = _FAULT_AROUND_BYTES

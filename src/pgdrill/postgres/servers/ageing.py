"""Make new backends as quick as old ones.

A backend takes a page fault the first time that it uses each page of shared memory. With 100 clients the WAL buffers
alone cost one fault a commit, under the commit lock, for ten seconds or more. Reading its memory maps the pages.
"""

import contextlib
import mmap
import os
from collections.abc import Iterable
from pathlib import Path

from pgdrill.postgres.servers.shared_memory import allocations
from pgdrill.postgres.servers.target import Target

_STRIDE = 65536  # a fault on a read maps this much around it


# What every commit that notifies goes round in. PostgreSQL 17 renamed some.
_RINGS = ("xlog ctl", "notify", "xact", "transaction", "committs", "commit_timestamp")


def ring_buffers(target: Target) -> list[range]:
    assert target.postmaster
    with target.connect() as session:
        return allocations(session, target.postmaster, _RINGS)


def age(backends: Iterable[int], buffers: list[range]) -> None:
    """Where the kernel refuses, the backends' page faults show it, and the run warns of `young-backends`."""
    stride = mmap.PAGESIZE  # only pages that exist are mapped around a fault, so the first backend makes them all
    for pid in backends:
        with contextlib.suppress(OSError), Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
            for addresses in buffers:
                for address in (*addresses[::stride], *addresses[-1:]):
                    os.pread(memory.fileno(), 1, address)
        stride = _STRIDE

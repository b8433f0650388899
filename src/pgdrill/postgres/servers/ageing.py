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
from pgdrill.postgres.versions import RING_BUFFER_NAMES

_FAULT_AROUND_BYTES = 65536  # On a read fault, the kernel maps this much around the address.


def ring_buffers(target: Target) -> list[range]:
    assert target.postmaster
    with target.connect() as session:
        return allocations(session, target.postmaster, RING_BUFFER_NAMES)


def age(backends: Iterable[int], buffers: list[range]) -> None:
    """Map the buffers into each backend. If the kernel refuses, page faults lead to the warning `young-backends`."""
    stride = mmap.PAGESIZE  # Only existing pages are mapped around a fault, so the first backend touches every page.
    for pid in backends:
        with contextlib.suppress(OSError), Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
            for addresses in buffers:
                for address in (*addresses[::stride], *addresses[-1:]):
                    os.pread(memory.fileno(), 1, address)
        stride = _FAULT_AROUND_BYTES

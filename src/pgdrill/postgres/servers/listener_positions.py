"""Who listens, and how far behind each is, from async.c's own list in shared memory. No SQL shows that list.

Only the list is read, never the queue's pages, so no payload is. No lock is taken, and no probe attached.
"""

import bisect
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from pgdrill.postgres.servers.guarded_sql import Session
from pgdrill.postgres.servers.shared_memory import allocations
from pgdrill.postgres.versions import PATCHED_QUEUE_LAYOUTS, QUEUE_LAYOUTS, QueueLayout

_MAX_HEAD_POSITIONS = 4096
_READ_ATTEMPTS = 3


class ListenerPosition(NamedTuple):
    behind_bytes: int
    late_seconds: float  # a lower bound on the age of the oldest entry that the listener has not read
    position: int


def parse_listener_list(data: bytes, layout: QueueLayout, page_bytes: int) -> tuple[int, dict[int, int]] | None:
    """Return the head and how many bytes each pid is behind. None if the list was changing or has another layout."""
    body, ring = data[layout.header.size :], layout.pages * page_bytes
    if not body or len(body) % layout.slot.size:
        return None
    page, offset, index = layout.header.unpack_from(data)
    head, slots = page * page_bytes + offset, len(body) // layout.slot.size
    behind: dict[int, int] = {}
    while index != -1:
        if not 0 <= index < slots:
            return None
        pid, index, page, offset = layout.slot.unpack_from(body, index * layout.slot.size)
        if pid <= 0 or pid in behind or page < 0 or not 0 <= offset < page_bytes:
            return None
        distance = (head - page * page_bytes - offset) % ring
        behind[pid] = distance if distance < ring // 2 else 0  # Else it has passed the head that was read.
    return head, behind


def detect_queue_layout(data: bytes, major: int, page_bytes: int) -> QueueLayout | None:
    """Return the list's layout: that of its release or of a shipped patch, or None if neither fits."""
    stock = QUEUE_LAYOUTS[min(major, max(QUEUE_LAYOUTS))]
    for layout in (stock, PATCHED_QUEUE_LAYOUTS.get(stock, stock)):
        if parsed := parse_listener_list(data, layout, page_bytes):
            # With a wrong layout, other fields pass for pids. So every slot that has a pid must be in the list.
            slots = layout.slot.iter_unpack(data[layout.header.size :])
            if all(pid == -1 or pid in parsed[1] for pid, *_ in slots):
                return layout
    return None


@dataclass
class ListenerPositions:
    memory: Path
    addresses: range
    layout: QueueLayout
    page_bytes: int

    def __post_init__(self) -> None:
        self.queued_bytes = 0  # the bytes queued since the first sample
        self._head: int | None = None
        self._history: deque[tuple[int, float]] = deque(maxlen=_MAX_HEAD_POSITIONS)

    @classmethod
    def find(cls, session: Session, postmaster: int | None, major: int) -> Self | None:
        if postmaster is None:
            return None
        memory = Path(f"/proc/{postmaster}/mem")
        [(page_bytes,)] = session.execute("SELECT current_setting('block_size')::int").fetchall()
        for addresses in allocations(session, postmaster, ["async queue control"]):
            for _ in range(_READ_ATTEMPTS):
                if layout := detect_queue_layout(_read_memory(memory, addresses), major, page_bytes):
                    return cls(memory, addresses, layout, page_bytes)
        return None

    def sample(self, now: float) -> dict[int, ListenerPosition] | None:
        """Return each listener's position, by the pid that SQL reports, or None if the list cannot be read."""
        for _ in range(_READ_ATTEMPTS):
            if parsed := parse_listener_list(_read_memory(self.memory, self.addresses), self.layout, self.page_bytes):
                break
        else:
            return None
        head, behind = parsed
        if self._head != head:
            if self._head is not None:
                self.queued_bytes += (head - self._head) % (self.layout.pages * self.page_bytes)
            self._head = head
            self._history.append((self.queued_bytes, now))
        current = ListenerPosition(0, 0, self.queued_bytes)
        return {pid: self._position(distance, now) if distance else current for pid, distance in behind.items()}

    def _position(self, distance: int, now: float) -> ListenerPosition:
        position = self.queued_bytes - distance
        _, passed = self._history[bisect.bisect_right(self._history, position, key=lambda seen: seen[0])]
        return ListenerPosition(distance, now - passed, position)


def _read_memory(memory: Path, addresses: range) -> bytes:
    try:
        with memory.open("rb", buffering=0) as file:
            file.seek(addresses.start)
            return file.read(len(addresses))
    except OSError:
        return b""

"""Who listens, and how far behind each is, from async.c's own list in shared memory. No SQL shows that list.

Only the list is read, never the queue's pages, so no payload is. No lock is taken, and no probe attached.
"""

import bisect
import struct
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pgdrill.postgres.servers.guarded_sql import Session
from pgdrill.postgres.servers.shared_memory import allocations

_HISTORY = 4096  # positions of the head
_TRIES = 3


class Layout(NamedTuple):
    header: struct.Struct
    """The head's page and offset, and the first listener's slot."""
    slot: struct.Struct
    """A pid, the next listener's slot, and a page and offset."""
    pages: int
    """Where their numbers wrap around."""


_NARROW = Layout(struct.Struct("=ii12xi8x"), struct.Struct("=i4xiii"), 1 << 21)
_WIDE = Layout(struct.Struct("=qi28xi12x"), struct.Struct("=i4xi4xqi4x"), 1 << 63)
_NARROW_TARGETED = Layout(struct.Struct("=ii12xi16x"), struct.Struct("=i4xiii4x"), 1 << 21)
_WIDE_TARGETED = Layout(struct.Struct("=qi28xi28x"), struct.Struct("=i4xi4xqi12x"), 1 << 63)
LAYOUTS = {13: _NARROW, 14: _NARROW, 15: _NARROW, 16: _NARROW, 17: _WIDE, 18: _WIDE, 19: _WIDE_TARGETED}
_PATCHED = {_NARROW: _NARROW_TARGETED, _WIDE: _WIDE_TARGETED}
"""By targeted-wakeup. Like 19 it signals a stuck listener only once, so no probe would find that one."""


class Place(NamedTuple):
    behind_bytes: int
    late_seconds: float
    """At least: the age of the oldest entry that the queue keeps for it."""
    position: int


def read_list(data: bytes, layout: Layout, page_bytes: int) -> tuple[int, dict[int, int]] | None:
    """The head, and how many bytes each pid is behind it. None if the list was changing, or has another layout."""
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
        behind[pid] = distance if distance < ring // 2 else 0  # it has moved on since the head was read
    return head, behind


def _fits(data: bytes, layout: Layout, page_bytes: int) -> bool:
    """Whether the slots that have a pid are those in the list. With another layout, other fields pass for pids."""
    found = read_list(data, layout, page_bytes)
    return found is not None and {*found[1], -1} >= {
        pid for pid, *_ in layout.slot.iter_unpack(data[layout.header.size :])
    }


def layout_of(data: bytes, major: int, page_bytes: int) -> Layout | None:
    """The layout of this list: its release's own, or that of a shipped patch. None if neither fits."""
    usual = LAYOUTS[min(major, max(LAYOUTS))]
    return next((layout for layout in (usual, _PATCHED.get(usual, usual)) if _fits(data, layout, page_bytes)), None)


@dataclass
class QueuePlaces:
    memory: Path
    addresses: range
    layout: Layout
    page_bytes: int

    def __post_init__(self) -> None:
        self.queued_bytes = 0
        """Since the first look."""
        self._head: int | None = None
        self._history: deque[tuple[int, float]] = deque(maxlen=_HISTORY)

    @classmethod
    def find(cls, session: Session, postmaster: int | None, major: int) -> "QueuePlaces | None":
        if postmaster is None:
            return None
        memory = Path(f"/proc/{postmaster}/mem")
        [(page_bytes,)] = session.execute("SELECT current_setting('block_size')::int").fetchall()
        for addresses in allocations(session, postmaster, ["async queue control"]):
            for _ in range(_TRIES):
                if layout := layout_of(_read_memory(memory, addresses), major, page_bytes):
                    return cls(memory, addresses, layout, page_bytes)
        return None

    def look(self, now: float) -> dict[int, Place] | None:
        """By the pid that SQL reports."""
        if not (found := self._read()):
            return None
        head, behind = found
        if self._head != head:
            self.queued_bytes += (
                0 if self._head is None else (head - self._head) % (self.layout.pages * self.page_bytes)
            )
            self._head = head
            self._history.append((self.queued_bytes, now))
        current = Place(0, 0, self.queued_bytes)
        return {pid: self._place(distance, now) if distance else current for pid, distance in behind.items()}

    def _place(self, distance: int, now: float) -> Place:
        position = self.queued_bytes - distance
        _, passed = self._history[bisect.bisect_right(self._history, position, key=lambda seen: seen[0])]
        return Place(distance, now - passed, position)

    def _read(self) -> tuple[int, dict[int, int]] | None:
        for _ in range(_TRIES):
            if found := read_list(_read_memory(self.memory, self.addresses), self.layout, self.page_bytes):
                return found
        return None


def _read_memory(memory: Path, addresses: range) -> bytes:
    try:
        with memory.open("rb", buffering=0) as file:
            file.seek(addresses.start)
            return file.read(len(addresses))
    except OSError:
        return b""

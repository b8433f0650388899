"""What a run folder stores of LWLocks."""

from collections.abc import Iterator

from msgspec import Struct

from pgdrill.runs.schema import Extent, Limit, Reading, Role

UNNAMED_LOCK = "tranche "  # followed by its number, the name of an LWLock whose own name could not be read


class LockUse(Struct):
    name: str
    role: Role
    caller: str
    acquires: int
    waits: int  # the times that it slept
    wait_ns: int
    hold_ns: int


class LWLocks(Reading, kw_only=True, tag="lwlocks"):
    uses: list[LockUse]

    def limits(self, extent: Extent) -> Iterator[Limit]:
        for use in self.uses:
            yield f"its seconds in {use.name}", max(use.wait_ns, use.hold_ns) / 1e9, extent.seconds * extent.processes

    def event_count(self) -> int:
        return sum(use.acquires for use in self.uses)


class LWLockWaits(Reading, kw_only=True, tag="lwlock-waits"):
    """Sleeps alone, from a window in which taking a free lock was not traced. Its other figures are 0."""

    uses: list[LockUse]

    def limits(self, extent: Extent) -> Iterator[Limit]:
        for use in self.uses:
            yield f"its seconds waited for {use.name}", use.wait_ns / 1e9, extent.seconds * extent.processes

    def event_count(self) -> int:
        return sum(use.waits for use in self.uses)

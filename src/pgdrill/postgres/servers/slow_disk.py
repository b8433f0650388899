"""Give a throwaway server the WAL flushes of another disk. It needs no root, and slows nothing else on the host."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.system.compiler import compiled

_SOURCE = Path(__file__).with_name("slow_disk.c")
_LIBRARY = "pgdrill_slow_disk.so"


@dataclass(frozen=True)
class SlowDisk:
    flush_seconds: float = 0  # 0 keeps the time that this host's disk takes
    flushes_per_second: float = 0  # 0 is no limit

    def install(self, data: Path) -> dict[str, str]:
        """Put the library beside a data folder, and return the variables for a server that starts in that folder."""
        shutil.copyfile(compiled(_SOURCE, ["-shared", "-fPIC"]), data.parent / _LIBRARY)
        (data.parent / _LIBRARY).chmod(0o644)
        return {
            "LD_PRELOAD": f"../{_LIBRARY}",  # An absolute path could hold a space, at which the list is split.
            "PGDRILL_FLUSH_SECONDS": str(self.flush_seconds),
            "PGDRILL_FLUSHES_PER_SECOND": str(self.flushes_per_second),
        }


def require_loaded(postmaster: int) -> None:
    """A program starts without a library that cannot be preloaded."""
    if _LIBRARY.encode() not in Path(f"/proc/{postmaster}/maps").read_bytes():
        raise PgdrillError(
            "disk: the server could not load the library that slows its flushes. "
            "If its folder is mounted noexec, set TMPDIR to another"
        )

"""Find the block device that holds a server's WAL, and read its counters."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from pgdrill.errors import Unavailable

_SECTOR_BYTES = 512
_BLOCK_DEVICES = Path("/sys/dev/block")


class DiskCounters(NamedTuple):
    writes: int
    written_bytes: int
    write_seconds: float
    queue_seconds: float


@dataclass(frozen=True)
class WalDisk:
    folder: Path  # in sysfs
    limited_devices: list[str]  # those on which a cgroup's limit would slow it, such as "254:0"

    @classmethod
    def of(cls, postmaster: int) -> Self:
        """Raise Unavailable if there is no such device, or if this user may not look for it."""
        try:
            folder = _device_folder(postmaster)
            return cls(folder, _whole_disks(folder))
        except PermissionError:
            raise Unavailable("this user may not see where the WAL is; run pgdrill with sudo") from None
        except OSError:
            raise Unavailable(
                "the WAL is not on a block device that this host shows, as with NFS, ZFS or Btrfs"
            ) from None

    def counters(self) -> DiskCounters | None:
        """Return None if the device has gone. psutil omits the time in the queue."""
        try:
            fields = list(map(int, (self.folder / "stat").read_text().split()))
        except OSError:
            return None
        return DiskCounters(fields[4], fields[6] * _SECTOR_BYTES, fields[7] / 1000, fields[10] / 1000)


def _device_folder(postmaster: int) -> Path:
    # A link to the WAL's folder names a path within the server's own root, which differs in a container.
    wal = Path(f"/proc/{postmaster}/cwd/pg_wal")
    if wal.is_symlink() and (target := wal.readlink()).is_absolute():
        wal = Path(f"/proc/{postmaster}/root{target}")
    return (_BLOCK_DEVICES / _number(wal.stat().st_dev)).resolve(strict=True)


def _whole_disks(folder: Path) -> list[str]:
    """Return a device's disk, if it is a partition, or else the device itself and those beneath it, as under LVM."""
    if (folder / "partition").exists():
        folder = folder.parent
    beneath = [number for lower in folder.glob("slaves/*") for number in _whole_disks(lower.resolve())]
    return [(folder / "dev").read_text().strip(), *beneath]


def _number(device: int) -> str:
    return f"{os.major(device)}:{os.minor(device)}"

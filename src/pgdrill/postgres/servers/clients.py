"""Find the processes on this host that are at the other end of a server's sessions. SQL cannot tell."""

import contextlib
import socket
import struct
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import psutil

from pgdrill.system.kernel import duplicate_descriptor

_POOLERS = {"pgbouncer", "odyssey", "pgcat", "pgdog", "pgpool", "pgagroal"}


def local_clients(backends: Iterable[int], candidates: Collection[int]) -> set[int]:
    """Return those of the candidates that are the client of one of the backends. All pids are the host's."""
    peers, tcp_ends = set(), set()
    for backend in backends:
        with contextlib.suppress(OSError):  # It has exited, or this user may not inspect it.
            for end in _sockets(backend):
                if end.family == socket.AF_UNIX:
                    peers.add(peer_pid(end))
                elif end.family in (socket.AF_INET, socket.AF_INET6):
                    tcp_ends.add((_plain(end.getpeername()), _plain(end.getsockname())))
    return {pid for pid in candidates if pid in peers or (tcp_ends and not tcp_ends.isdisjoint(_tcp_ends(pid)))}


def pooler_of(backend: int) -> str:
    """Return the name of the local pooler that is the client of this host pid, or ""."""
    names = {process.pid: process.info["name"] for process in psutil.process_iter(["name"])}
    poolers = [pid for pid, name in names.items() if name in _POOLERS]
    return next((names[pid] for pid in local_clients([backend], poolers)), "")


def peer_pid(end: socket.socket) -> int:
    """Return the pid at the other end of a Unix socket, or 0 if that process is outside pgdrill's namespace."""
    return int(struct.unpack("iII", end.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])


def _sockets(backend: int) -> Iterator[socket.socket]:
    """Yield a copy of the backend's connection, which is its first socket of a stream."""
    for link in Path(f"/proc/{backend}/fd").iterdir():
        if link.readlink().name.startswith("socket:"):
            with socket.socket(fileno=duplicate_descriptor(backend, int(link.name))) as copy:
                if copy.type == socket.SOCK_STREAM:
                    yield copy
                    return


def _tcp_ends(pid: int) -> list[tuple[tuple[str, int], tuple[str, int]]]:
    with contextlib.suppress(psutil.Error):
        return [
            (_plain(end.laddr), _plain(end.raddr)) for end in psutil.Process(pid).net_connections("tcp") if end.raddr
        ]
    return []


def _plain(address: tuple[str, int]) -> tuple[str, int]:
    """A socket of IPv6, such as Java opens, shows an address of IPv4 with a prefix."""
    return address[0].removeprefix("::ffff:"), address[1]

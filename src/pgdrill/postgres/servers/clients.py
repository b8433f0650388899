"""Find the processes on this host that are at the other end of a server's sessions. SQL cannot tell."""

import contextlib
import itertools
import os
import re
import socket
import struct
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import psutil

from pgdrill.system.kernel import duplicate_descriptor
from pgdrill.system.text import printable

_INTERPRETER = re.compile(r"(?:python|pypy|ruby|php|perl)[\d.]*|node(?:js)?|java|bun|deno")
_SCRIPT = re.compile(r"[\w.-]+")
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


def client_programs(backends: Iterable[int]) -> dict[int, str]:
    """Return the name of each backend's client, or "" if that is not on this host. All pids are the host's.

    A backend that cannot be inspected is left out.
    """
    clients: dict[int, int | None] = {}
    tcp_ends = {}
    for backend in backends:
        with contextlib.suppress(OSError):
            for end in _sockets(backend):
                clients[backend] = peer_pid(end) if end.family == socket.AF_UNIX else None
                if end.family in (socket.AF_INET, socket.AF_INET6):
                    theirs, ours = _plain(end.getpeername()), _plain(end.getsockname())
                    if theirs[0] == ours[0] or theirs[0].startswith("127."):
                        tcp_ends[theirs, ours] = backend
    if tcp_ends:  # This reads the open files of every process.
        for other in psutil.net_connections("tcp"):
            if other.laddr and other.raddr and (found := tcp_ends.get((_plain(other.laddr), _plain(other.raddr)))):
                clients[found] = other.pid
    names = {pid: program_name(pid) for pid in set(clients.values()) if pid}
    return {backend: names[pid] if pid else "" for backend, pid in clients.items()}


def program_name(pid: int) -> str:
    """Return a name such as `pgbench` or `python3 worker.py`. No other argument is taken: it may be a secret."""
    with contextlib.suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        name, arguments = process.name(), process.cmdline()[1:]
        if _INTERPRETER.fullmatch(name):
            for option, argument in itertools.pairwise(["", *arguments]):
                if not argument.startswith("-"):
                    folder = "root" if argument.startswith("/") else "cwd"
                    is_script = option == "-m" or os.path.isfile(f"/proc/{pid}/{folder}/{argument}")  # noqa: PTH113
                    script = argument.rpartition("/")[2]
                    return f"{name} {script}" if is_script and _SCRIPT.fullmatch(script) else name
        return printable(name)
    return ""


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

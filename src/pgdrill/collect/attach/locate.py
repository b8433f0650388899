"""Prove which local processes are the server, or say why none can be.

A pid that SQL reports is only a number. It counts once the kernel confirms that it is at the other end of our socket.
"""

import os
import socket
import struct
from pathlib import Path

import psutil

from pgdrill.collect.guarded_sql import Session, own_socket
from pgdrill.errors import Unavailable
from pgdrill.system.scratch import cgroup_mount

_FIX = "run pgdrill as root on the server's own host, and connect straight to PostgreSQL's socket"
_NAMESPACE = (
    "the server is in another pid namespace, such as a container's; "
    "run pgdrill and the server in the host's (for Docker, --pid=host)"
)


def find_postmaster(session: Session) -> int:
    """The postmaster's pid. Raises Unavailable, with the reason and the fix, unless it is proved."""
    [(backend,)] = session.execute("SELECT pg_backend_pid()").fetchall()
    if backend != session.info.backend_pid:  # a pooler makes up the one that it sends at login
        raise Unavailable(f"the connection goes through a pooler; {_FIX}")
    if Path("/proc/self").resolve().name != str(os.getpid()):
        raise Unavailable("/proc belongs to another pid namespace than pgdrill; mount this one's")
    with own_socket(session) as ours:
        try:
            prove = _by_credentials if ours.family == socket.AF_UNIX else _by_addresses
            return prove(ours, backend)
        except psutil.NoSuchProcess:
            raise Unavailable(f"the server's processes are not visible here; {_FIX}") from None
        except psutil.AccessDenied:
            raise Unavailable(f"this user may not inspect the server's processes; {_FIX}") from None


def exclusive_cgroup(postmaster: int) -> Path | None:
    """The server's cgroup v2, if it holds the whole server and nothing else."""
    mount = cgroup_mount()
    try:
        lines = Path(f"/proc/{postmaster}/cgroup").read_text(errors="surrogateescape").splitlines()
        name = next((line.removeprefix("0::/") for line in lines if line.startswith("0::/")), "")
        if mount is None or not name or any(entry.is_dir() for entry in (mount / name).iterdir()):
            return None
        members = {int(pid) for pid in (mount / name / "cgroup.procs").read_text().split()}
        family = {postmaster, *(child.pid for child in psutil.Process(postmaster).children(recursive=True))}
        later = {int(pid) for pid in (mount / name / "cgroup.procs").read_text().split()}
    except (OSError, psutil.Error):
        return None
    # Backends come and go between the three reads, so only those that lasted can tell against the cgroup.
    strangers = (members & later) - family
    outside = filter(_is_alive, family - members - later)
    return mount / name if postmaster in members and not strangers and not any(outside) else None


def _by_credentials(ours: socket.socket, backend: int) -> int:
    """SO_PEERCRED names the process that listens on the socket, in our own namespace's numbers."""
    peer: int = struct.unpack("iII", ours.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
    if peer == 0 or _namespace_depth(peer) != _namespace_depth(os.getpid()):
        raise Unavailable(_NAMESPACE)
    owner = psutil.Process(peer)
    if not _is_postgres(owner) or psutil.Process(backend).ppid() != peer:
        raise Unavailable(f"the socket belongs to a pooler or a proxy, not to the server; {_FIX}")
    return peer


def _by_addresses(ours: socket.socket, backend: int) -> int:
    mirrored = (ours.getpeername()[:2], ours.getsockname()[:2])
    if psutil.pid_exists(backend):
        process = psutil.Process(backend)
        if _is_postgres(process) and any((end.laddr, end.raddr) == mirrored for end in process.net_connections("tcp")):
            return process.ppid()
    raise Unavailable(f"the server is on another host, in a container, or behind a pooler or a proxy; {_FIX}")


def _is_postgres(process: psutil.Process) -> bool:
    return process.name().endswith(("postgres", "postmaster"))


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _namespace_depth(pid: int) -> int:
    try:
        status = Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        raise psutil.NoSuchProcess(pid) from None
    return next((len(line.split()) for line in status.splitlines() if line.startswith(b"NSpid:")), 0)

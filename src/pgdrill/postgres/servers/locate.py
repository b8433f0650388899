"""Prove which local processes are the server, or say why none can be.

A pid that SQL reports is only a number. It counts once the kernel confirms that it is at the other end of our socket,
or, for a postmaster that the user names, once its cluster, its start and its child all agree with what SQL says.
"""

import contextlib
import hashlib
import os
import socket
import struct
from pathlib import Path

import psutil

from pgdrill.errors import PgdrillError, Unavailable
from pgdrill.postgres.servers.clients import peer_pid
from pgdrill.postgres.servers.guarded_sql import Session, own_socket
from pgdrill.postgres.servers.pids import namespace_pids
from pgdrill.system.cgroups import cgroup_mount, cgroup_of

_FIX = "run pgdrill as root on the server's own host, and connect straight to PostgreSQL's socket or give --pid"
_NAMESPACE = "pgdrill is in a pid namespace that does not hold the server; run it on the host (for Docker, --pid=host)"
_CLOCK_TOLERANCE_SECONDS = 2  # /proc gives the time of boot in whole seconds

# One statement, since a pooler may give the next to another backend.
_IDENTITY = """
SELECT pid, extract(epoch FROM backend_start)::float8, extract(epoch FROM pg_postmaster_start_time())::float8,
       (SELECT system_identifier FROM pg_control_system())
FROM pg_stat_activity WHERE pid = pg_backend_pid()
"""


def find_postmaster(session: Session) -> int:
    """Return the postmaster's pid on this host. Raise Unavailable, with reason and fix, if it cannot be proved."""
    [(backend,)] = session.execute("SELECT pg_backend_pid()").fetchall()
    if backend != session.info.backend_pid:  # A pooler invents the pid that it sends at login.
        raise Unavailable(f"the connection goes through a pooler; {_FIX}")
    if Path("/proc/self").resolve().name != str(os.getpid()):
        raise Unavailable("/proc belongs to another pid namespace than pgdrill; mount this one's")
    with own_socket(session) as client:
        try:
            prove = _by_credentials if client.family == socket.AF_UNIX else _by_addresses
            return prove(client, backend)
        except psutil.NoSuchProcess:
            raise Unavailable(f"the server's processes are not visible here; {_FIX}") from None
        except psutil.AccessDenied:
            raise Unavailable(f"this user may not inspect the server's processes; {_FIX}") from None


def verify_postmaster(session: Session, pid: int) -> int:
    """Return `pid`, or raise if it is not the postmaster of the server that `session` leads to."""
    [(backend, backend_start, postmaster_start, identifier)] = session.execute(_IDENTITY).fetchall()
    try:
        process = psutil.Process(pid)
        if not _is_postgres(process):
            raise PgdrillError(f"--pid {pid} is not a PostgreSQL server")
        if parent := _postgres_parent(process):
            raise PgdrillError(f"--pid {pid} is a backend; its postmaster is {parent.pid}")
        same_cluster = _system_identifier(pid) == struct.pack("=q", identifier)
        started = Path(f"/proc/{pid}/cwd/postmaster.pid").read_bytes().splitlines()[2]
        child = _child(process, backend)
    except psutil.NoSuchProcess:
        raise PgdrillError(f"--pid {pid}: this host has no such process") from None
    except (psutil.AccessDenied, PermissionError):
        raise PgdrillError(f"--pid {pid}: this user may not inspect that process; run pgdrill with sudo") from None
    except (OSError, IndexError):
        raise PgdrillError(f"--pid {pid}: its data folder cannot be read, so it cannot be verified") from None
    # Copies of one image share an identifier, and may be started together.
    if same_cluster and child:
        gaps = (float(started) - postmaster_start, child.create_time() - backend_start)
        if all(abs(gap) <= _CLOCK_TOLERANCE_SECONDS for gap in gaps):
            return pid
    raise PgdrillError(f"--pid {pid} is another server than the one that the connection leads to")


def find_postmaster_again(session: Session) -> int:
    """Return the current postmaster of a server that `--pid` named, and that may have been restarted since."""
    for pid in running_postmasters():
        with contextlib.suppress(PgdrillError, psutil.Error):
            return verify_postmaster(session, pid)
    raise Unavailable("the server that --pid named is no longer on this host")


def running_postmasters() -> list[int]:
    pids = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if _is_postgres(process) and not _postgres_parent(process) and _is_alive(process.pid):
                pids.append(process.pid)
    return pids


def cluster_id(postmaster: int) -> str | None:
    """Return a hash that a server keeps when it restarts, and shares with its standbys. None if it cannot be read."""
    try:
        return hashlib.sha256(b"pgdrill\0" + _system_identifier(postmaster)).hexdigest()[:12]
    except OSError:
        return None


def exclusive_cgroup(postmaster: int) -> Path | None:
    """Return the server's cgroup v2, if it holds the whole server and nothing else."""
    try:
        cgroup = cgroup_of(postmaster)
        if cgroup is None or cgroup == cgroup_mount() or any(entry.is_dir() for entry in cgroup.iterdir()):
            return None
        members = {int(pid) for pid in (cgroup / "cgroup.procs").read_text().split()}
        family = {postmaster, *(child.pid for child in psutil.Process(postmaster).children(recursive=True))}
        later = {int(pid) for pid in (cgroup / "cgroup.procs").read_text().split()}
    except (OSError, psutil.Error):
        return None
    # Backends come and go between the three reads, so only processes that outlast them count.
    unrelated = (members & later) - family
    outside = filter(_is_alive, family - members - later)
    return cgroup if postmaster in members and not unrelated and not any(outside) else None


def _system_identifier(postmaster: int) -> bytes:
    """Any user can give a process the name of a server, and so could put a pipe in the place of this file."""
    descriptor = os.open(f"/proc/{postmaster}/cwd/global/pg_control", os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        return os.read(descriptor, 8)
    finally:
        os.close(descriptor)


def _by_credentials(client: socket.socket, backend: int) -> int:
    if not (peer := peer_pid(client)):
        raise Unavailable(_NAMESPACE)
    owner = psutil.Process(peer)
    if not _is_postgres(owner) or not _child(owner, backend):
        raise Unavailable(f"the socket belongs to a pooler or a proxy, not to the server; {_FIX}")
    return peer


def _by_addresses(client: socket.socket, backend: int) -> int:
    mirrored = (client.getpeername()[:2], client.getsockname()[:2])
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.NoSuchProcess):
            if _is_postgres(process) and namespace_pids(process.pid)[-1] == backend:
                ends = process.net_connections("tcp")
                if any((end.laddr, end.raddr) == mirrored for end in ends):
                    return process.ppid()
    raise Unavailable(f"the server is on another host, in a container, or behind a pooler or a proxy; {_FIX}")


def _child(postmaster: psutil.Process, sql_pid: int) -> psutil.Process | None:
    return next((child for child in postmaster.children() if namespace_pids(child.pid)[-1] == sql_pid), None)


def _is_postgres(process: psutil.Process) -> bool:
    return process.name().endswith(("postgres", "postmaster"))


def _postgres_parent(process: psutil.Process) -> psutil.Process | None:
    parent = process.parent()
    return parent if parent and _is_postgres(parent) else None


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

"""Tell whether a pooler on this host is a backend's client. To SQL it looks like any application."""

import contextlib
import socket
import struct

import psutil

from pgdrill.system.kernel import duplicate_descriptor

_POOLERS = {"pgbouncer", "odyssey", "pgcat", "pgdog", "pgpool", "pgagroal"}


def pooler_of(backend: int) -> str:
    """Return the name of the pooler that is the backend's client, or "". `backend` is the pid on the host."""
    with contextlib.suppress(psutil.Error, OSError):
        for end in psutil.Process(backend).net_connections("all"):
            if end.type != socket.SOCK_STREAM:
                continue
            if end.family == socket.AF_UNIX:
                with socket.socket(fileno=duplicate_descriptor(backend, end.fd)) as copy:
                    peer = struct.unpack("iII", copy.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
                if peer and (name := psutil.Process(peer).name()) in _POOLERS:
                    return name
                continue
            for process in psutil.process_iter(["name"]):
                if process.info["name"] not in _POOLERS:
                    continue
                connections = process.net_connections("tcp")
                if any((other.laddr, other.raddr) == (end.raddr, end.laddr) for other in connections):
                    return process.name()
    return ""

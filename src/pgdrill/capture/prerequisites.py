"""What a tracer needs of the host and of the server. A failed check raises Unavailable, which names the fix."""

import os
import platform
import re
import shutil
from pathlib import Path

from pgdrill.errors import Unavailable
from pgdrill.postgres.servers.target import Target
from pgdrill.system import process

_HOST_PID_NAMESPACE = 0xEFFFFFFC  # the kernel's PROC_PID_INIT_INO
_TRACEFS = ("/sys/kernel/tracing", "/sys/kernel/debug/tracing")
_SBIN = ("/usr/local/sbin", "/usr/sbin", "/sbin")


def postmaster_of(target: Target) -> int:
    if target.postmaster is None:
        raise Unavailable(target.unreachable or "the server's processes are out of reach; run pgdrill on its host")
    return target.postmaster


def find_tool(name: str, package: str) -> str:
    if path := _which(name):
        return path
    raise Unavailable(f"{name} is not installed; install {package}")


def bcc_tool(name: str) -> str | None:
    """Find the CO-RE build of one of bcc's tools, under the name that Debian 13, RPM systems or Debian 12 give it."""
    return _which(f"{name}-libbpf") or _which(f"bpf-{name}") or _which(name)


def _which(name: str) -> str | None:
    return shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *_SBIN]))


def version_in(text: str) -> tuple[int, ...]:
    """Return the first version number in the text, such as (6, 12, 14), or () if there is none."""
    match = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, match[0].split("."))) if match else ()


def uretprobes_spoil_stacks() -> bool:
    """Before Linux 6.11, a stack shows the kernel's trampoline in place of the caller of a uretprobed function."""
    return version_in(platform.release()) < (6, 11)


def require_bpf(tool: str) -> None:
    if os.geteuid() != 0:
        raise Unavailable(f"{tool} needs root; run pgdrill with sudo")
    if Path("/proc/self/ns/pid").stat().st_ino != _HOST_PID_NAMESPACE:
        raise Unavailable(
            f"{tool} sees the host's pids, and pgdrill is in a pid namespace; "
            "run it on the host, or start the container with --pid=host"
        )
    if not Path("/sys/kernel/btf/vmlinux").exists():
        raise Unavailable(f"{tool} needs the kernel's BTF; boot a kernel built with CONFIG_DEBUG_INFO_BTF")


def with_tracefs(argv: process.Argv) -> process.Argv:
    """Where the host has no tracefs mounted, give the command one that only it sees."""
    if any(Path(mount, "events").is_dir() for mount in _TRACEFS):
        return argv
    script = f'mount -t tracefs tracefs {_TRACEFS[0]} && exec "$@"'
    return [find_tool("unshare", "util-linux"), "--mount", "sh", "-c", script, "sh", *argv]

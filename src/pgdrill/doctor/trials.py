"""The capabilities, how each is tried, and what to do when one fails."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pgdrill.benchmark.loads.client.program import SOURCE, libpq_flags
from pgdrill.doctor import packages, tracers
from pgdrill.errors import PgdrillError, Unavailable
from pgdrill.system.flamegraph import find_flamegraph
from pgdrill.system.process import run, spawn
from pgdrill.system.scratch import scratch_cgroup, scratch_folder
from pgdrill.system.users import server_user

_REFERRAL = "; `pgdrill doctor` names the fix"  # in the message of a tracer that could not attach
_CAP_SYS_ADMIN = 1 << 21


@dataclass(frozen=True)
class Capability:
    name: str
    needed_for: str
    problem: str | None  # the cause and the fix, or None if it works


def try_capabilities() -> Iterator[Capability]:
    tracing = {need.what: [need] for need in packages.tracing_needs()}
    yield _try("client", "collect", packages.client_needs(), _compile_client)
    yield _try("build tools", "compiling PostgreSQL", packages.build_needs(), _run_build_tools)
    yield _try("scratch folder", "throwaway servers, tracers' output", [], _write_scratch)
    yield _try("cgroup v2", "full profile coverage, bcc's tools", [], _join_cgroup)
    yield _try("perf", "the profile pass", tracing["perf"], tracers.try_perf)
    yield _try("addr2line", "inlined functions", tracing["addr2line"], lambda: run(["addr2line", "--version"]))
    yield _try("flamegraph.pl", "flame graph SVGs", tracing["flamegraph.pl"], _draw_flame_graph)
    yield _try("bpftrace", "signals, syscalls, waits; attach's counts", tracing["bpftrace"], tracers.try_bpftrace)
    yield _try("bcc", "the cross-check of syscalls", tracing["bcc's tools"], tracers.try_bcc)


def _try(capability: str, needed_for: str, needs: Sequence[packages.Need], trial: Callable[[], object]) -> Capability:
    if missing := packages.missing_needs(needs):
        return Capability(capability, needed_for, f"not installed; {packages.how_to_install(missing)}")
    try:
        trial()
    except (PgdrillError, OSError) as error:
        cause, refused, tool_output = " ".join(str(error).split()).partition(_REFERRAL)
        return Capability(capability, needed_for, f"{cause}; {_fix_for_refusal(tool_output)}" if refused else cause)
    return Capability(capability, needed_for, None)


def _fix_for_refusal(tool_output: str) -> str:
    """Return the fix for a tracer that is installed, but that the kernel refused."""
    if os.geteuid() != 0:
        return "run pgdrill with sudo"
    lockdown = Path("/sys/kernel/security/lockdown")
    if os.access(lockdown, os.R_OK) and b"[confidentiality]" in lockdown.read_bytes():
        return "the kernel is locked down, so boot with lockdown=integrity or none"
    status = Path("/proc/self/status").read_text(errors="replace")
    [capabilities] = re.findall(r"CapEff:\s*(\w+)", status)
    if not int(capabilities, 16) & _CAP_SYS_ADMIN or re.search(r"Seccomp:\s*2", status):
        return "root is confined here, as in a container, so run on the host or start the container with --privileged"
    options = "CONFIG_PERF_EVENTS, CONFIG_BPF_EVENTS, CONFIG_UPROBE_EVENTS and CONFIG_FTRACE_SYSCALLS"
    return f"check that the kernel has {options}" + (f". The tool said{tool_output}" if tool_output else "")


def _compile_client() -> None:
    with scratch_folder() as folder:
        run([os.environ.get("CC", "cc"), SOURCE, "-o", folder / "client", *libpq_flags()], timeout=120)


def _run_build_tools() -> None:
    for need in packages.build_needs():
        run([need.what, "--help" if need.what == "bzip2" else "--version"])


def _write_scratch() -> None:
    """Write a file as the user whom servers run as."""
    try:
        with scratch_folder() as folder:
            if user := server_user():
                os.chown(folder, *user)
            run(["/bin/dd", "if=/dev/zero", f"of={folder}/trial", "bs=1M", "count=1"], user=user, cwd=Path("/"))
    except (PgdrillError, OSError) as error:
        raise Unavailable(f"set TMPDIR to a folder with free space that any user can enter ({error})") from error


def _join_cgroup() -> None:
    with scratch_cgroup() as cgroup, spawn(["sleep", "60"], cgroup=cgroup) as child:
        if str(child.pid) not in (cgroup / "cgroup.procs").read_text().split():
            raise Unavailable(f"a process did not stay in {cgroup}; stop whatever manages cgroups from moving it")


def _draw_flame_graph() -> None:
    if "trial_frame" not in run(["perl", find_flamegraph() or ""], feed=b"main;trial_frame 1\n").stdout:
        raise Unavailable("flamegraph.pl drew nothing; point FLAMEGRAPH_DIR at a copy of FlameGraph")

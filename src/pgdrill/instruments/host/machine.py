"""Describe the machine and its tools, for a run's manifest."""

import contextlib
import hashlib
import os
import platform
import re
import shutil
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.runs.schema import Host
from pgdrill.system import cores
from pgdrill.system.process import run


def describe_host() -> Host:
    """Return the same answer each time on one machine, since `--resume` compares it."""
    no_turbo = _flag("intel_pstate/no_turbo")  # This driver has a switch of its own, with the opposite meaning.
    governors = {_cpu_setting(f"cpu{cpu}/cpufreq/scaling_governor") for cpu in os.sched_getaffinity(0)}
    return Host(
        id=_machine_hash(),
        os=os_release().get("PRETTY_NAME", "Linux"),
        kernel=platform.release(),
        arch=platform.machine(),
        cpu=_cpu_model(),
        cpus=len(os.sched_getaffinity(0)),
        memory_bytes=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        smt=_flag("smt/active"),
        boost=_flag("cpufreq/boost") if no_turbo is None else not no_turbo,
        governor=", ".join(sorted(filter(None, governors))) or None,
    )


def tool_versions() -> dict[str, str]:
    """Return the versions of Python and the tracers. A tracer that is missing or does not start is left out."""
    versions = {"python": platform.python_version()}
    for tool in filter(shutil.which, ("perf", "bpftrace")):
        with contextlib.suppress(PgdrillError):
            if match := re.search(r"\d+\.\d\S*", run([tool, "--version"], timeout=10).stdout):
                versions[tool] = match[0]
    return versions


def os_release() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def _machine_hash() -> str:
    """machine-id(5) asks that the id itself is never shown. Containers often share one, or have none."""
    path = Path("/etc/machine-id")
    machine = path.read_bytes() if os.access(path, os.R_OK) else b""
    return hashlib.sha256(b"pgdrill\0" + machine + os.fsencode(platform.node())).hexdigest()[:12]


def _cpu_model() -> str:
    """x86 names its processor, POWER has `cpu`, and arm64 gives only the maker's and the part's numbers."""
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text(errors="replace").splitlines())
    fields = {key.strip(): value.strip() for key, _, value in lines}
    if "CPU part" in fields:
        return f"implementer {fields.get('CPU implementer')}, part {fields['CPU part']}"
    return fields.get("model name") or fields.get("cpu") or "unknown"


def _flag(name: str) -> bool | None:
    value = _cpu_setting(name)
    return None if value is None else value == "1"


def _cpu_setting(name: str) -> str | None:
    try:
        return (cores.CPU_FOLDER / name).read_text().strip()
    except OSError:
        return None

"""Tell which of the CPUs that pgdrill may use are threads of one core."""

import os
from pathlib import Path

CPU_FOLDER = Path("/sys/devices/system/cpu")


def allowed_cores() -> list[list[int]]:
    """Return the CPUs of each core. If the kernel shows no topology, every CPU counts as a core."""
    cores: dict[str, list[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = CPU_FOLDER / f"cpu{cpu}/topology/thread_siblings_list"
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), []).append(cpu)
    return list(cores.values())

"""Other programs on the host, or other machines on its hypervisor, take the CPUs."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.host_causes import attribute_cause, harm
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import join_names

RANK = 4
_MIN_NAMED_SHARE = 0.15  # of what other programs and clients take
_MIN_CLIENTS_SHARE = 0.01  # of the CPUs' time
_STEAL_FIX = (
    "Move the VM to a host that is less busy, or to a type with dedicated CPUs. "
    "If its type is a burstable one, it may have run out of CPU credits."
)
_PROGRAM_FIX = (
    "Run that work on another host or at another time, or let it yield: `chrt --idle`, or CPUWeight= or CPUQuota= in "
    "its systemd unit."
)


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    strain = live.strain
    if not strain.host or strain.cpu_taker not in ("hypervisor", "programs"):
        return None
    cpu = strain.host.cpu
    if strain.cpu_taker == "hypervisor":
        problem = f"The hypervisor gave {cpu.steal / cpu.cpus:.0%} of the CPUs' time to other machines (steal)."
        finding = make_finding("cpu-contention", strain.severity, f"{problem} {harm(strain)}", _STEAL_FIX)
        return attribute_cause(finding, strain)
    taken = cpu.other_programs + cpu.clients
    programs = [program for program in strain.host.programs if program.cores >= _MIN_NAMED_SHARE * taken]
    names = [
        f'"{program.name}" took {program.cores / cpu.cpus:.0%}'
        + (" as the server's client" if program.is_client else "")
        for program in programs
    ]
    problem = f"Other programs took {cpu.other_programs / cpu.cpus:.0%} of the CPUs' time, "
    if cpu.clients >= _MIN_CLIENTS_SHARE * cpu.cpus:
        problem += f"the server's clients {cpu.clients / cpu.cpus:.0%}, "
    problem += f"and the server got {cpu.server / cpu.cpus:.0%}"
    problem += f": {join_names(names)}." if names else ". None that pgdrill can see took much of it."
    finding = make_finding("cpu-contention", strain.severity, f"{problem} {harm(strain)}", _PROGRAM_FIX)
    return attribute_cause(finding, strain, programs=[program.name for program in programs])

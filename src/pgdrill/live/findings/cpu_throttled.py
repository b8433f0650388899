"""The server's cgroup has used up its CPU quota, and the kernel stops it until the next period."""

from pgdrill.instruments.findings import make_finding
from pgdrill.instruments.result import Finding
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.host_causes import attribute_cause, harm, sessions_of
from pgdrill.live.results import LiveResult
from pgdrill.live.wording import name_application

RANK = 2
_NOTED_SHARE, _HARMFUL_SHARE = 0.05, 0.25  # of the time
_FIX = (
    "Raise the quota or remove it: that is CPUQuota= of a systemd service, --cpus of Docker, or the CPU limit of a "
    "Kubernetes pod. Otherwise give the server less to do."
)


def find(result: LiveResult, live: LiveEvidence) -> Finding | None:
    strain = live.strain
    if not strain.host or strain.host.cpu.throttled < _NOTED_SHARE:
        return None
    cpu = strain.host.cpu
    quota = f"a quota of {cpu.quota:.3g} CPUs" if cpu.quota else "a CPU quota"
    problem = (
        f"The server's cgroup has {quota}. The server used {cpu.server:.2f}, and the kernel stopped it for "
        f"{cpu.throttled:.0%} of the time."
    )
    busiest = [load for load in strain.host.applications[:1] if 2 * load.cores > cpu.server]
    if busiest:
        problem += f" Most of that CPU time went to {name_application(busiest[0].who)}."
    if strain.delay != "throttled" and cpu.throttled < _HARMFUL_SHARE:
        return attribute_cause(make_finding("cpu-throttled", "info", problem, "That does little harm so far."), strain)
    finding = make_finding("cpu-throttled", strain.severity, f"{problem} {harm(strain)}".rstrip(), _FIX)
    return attribute_cause(finding, strain, sessions_of((load.who for load in busiest), live))

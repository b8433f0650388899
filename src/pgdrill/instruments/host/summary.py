"""How busy the host was while a result was timed, in shares of the CPUs' time."""

from msgspec import Struct

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.host.busy import total_usage
from pgdrill.instruments.result import ResultPart


class HostShares(Struct, kw_only=True):
    cpu_busy: float | None = None
    other_programs: float | None = None
    steal: float | None = None


def _host_shares(evidence: Evidence) -> HostShares:
    usage = total_usage(evidence.host_usages)
    if not usage.capacity:
        return HostShares()
    busy, others, steal = (seconds / usage.capacity for seconds in (usage.busy, usage.other_programs, usage.steal))
    return HostShares(cpu_busy=busy, other_programs=others, steal=steal)


HOST_SHARES = ResultPart("host", _host_shares)

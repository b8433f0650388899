"""How busy the host was while a result was timed."""

from msgspec import Struct

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.host.busy import total_usage
from pgdrill.instruments.result import ResultPart


class HostShares(Struct, kw_only=True):
    """Shares of the CPUs' time while a result was timed."""

    cpu_busy: float | None = None
    other_programs: float | None = None
    steal: float | None = None


def _host_shares(evidence: Evidence) -> HostShares:
    usage = total_usage(evidence.host_usages)
    if not usage.capacity:
        return HostShares()
    return HostShares(
        cpu_busy=usage.busy / usage.capacity,
        other_programs=usage.other_programs / usage.capacity,
        steal=usage.steal / usage.capacity,
    )


HOST_SHARES = ResultPart("host", _host_shares)

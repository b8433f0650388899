"""How busy the host was while a scenario was timed or a live server was watched, in shares of the time."""

from msgspec import Struct

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.host.busy import total_usage
from pgdrill.instruments.host.totals import PressureShares, host_load, host_samples
from pgdrill.instruments.result import ResultPart


class HostShares(Struct, kw_only=True):
    cpu_busy: float | None = None  # of the CPUs' time, like the next two
    other_programs: float | None = None
    steal: float | None = None
    throttled: float | None = None  # of the clock time, like `pressure`; both are only measured of a live server
    pressure: PressureShares = PressureShares()


def _host_shares(evidence: Evidence) -> HostShares:
    if host := host_load(host_samples(evidence.captures)):
        busy, others, steal = (
            cores / host.cpu.cpus for cores in (host.cpu.busy, host.cpu.other_programs, host.cpu.steal)
        )
        throttled = host.cpu.throttled
        return HostShares(
            cpu_busy=busy, other_programs=others, steal=steal, throttled=throttled, pressure=host.pressure
        )
    usage = total_usage(evidence.host_usages)
    if not usage.capacity:
        return HostShares()
    busy, others, steal = (seconds / usage.capacity for seconds in (usage.busy, usage.other_programs, usage.steal))
    return HostShares(cpu_busy=busy, other_programs=others, steal=steal)


HOST_SHARES = ResultPart("host", _host_shares)

"""What one NOTIFY, or one transaction, costs: in all and by role."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from pgdrill.instruments.bill.readings import Counts
from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.instruments.result import Bill, Costs, KillCauses, RoleCosts
from pgdrill.instruments.signals.readings import CAUSES, Cause, SignalCount, Signals
from pgdrill.instruments.signals.summary import handoffs_seen
from pgdrill.instruments.syscalls.readings import ContextSwitches, Syscalls, Wakeups
from pgdrill.runs.schema import ROLES, Role


def bill(evidence: Evidence, cpu_us: float | None, cpu_shares: Mapping[Role, float] | None) -> Bill:
    """Return the costs in all and by role. `cpu_shares` splits the CPU time among the roles."""
    total, roles = _costs_of(ROLES, evidence), {role: _costs_of([role], evidence) for role in ROLES}
    total.costs.cpu_us = cpu_us
    if cpu_us is not None and cpu_shares:
        for role, part in roles.items():
            part.costs.cpu_us = cpu_us * cpu_shares.get(role, 0)
    steady = (load for load in evidence.loads if load.wal_bytes_each is not None)
    wal = quotient(((load.wal_bytes_each or 0) * (load.transactions or 0), evidence.units(load)) for load in steady)
    return Bill(unit=evidence.unit, total=total, roles=roles, wal_bytes=wal)


def _costs_of(roles: Sequence[Role], evidence: Evidence) -> RoleCosts:
    per_unit = evidence.per_unit

    def total(by_role: Mapping[Role, int]) -> int:
        return sum(by_role.get(role, 0) for role in roles)

    def matching(counts: list[SignalCount], signal: str | None = None, cause: Cause | None = None) -> int:
        of_roles = (count for count in counts if count.role in roles)
        return sum(count.count for count in of_roles if signal in (None, count.signal) and cause in (None, count.cause))

    def kills(signal: str | None = None, cause: Cause | None = None) -> float | None:
        return per_unit(Signals, lambda signals: matching(signals.kills, signal, cause))

    costs = Costs(
        kill=kills(),
        sigusr1_sent=kills("SIGUSR1"),
        sigusr1_delivered=per_unit(Signals, lambda signals: matching(signals.delivered, "SIGUSR1")),
        sigusr1_coalesced=per_unit(Signals, lambda signals: matching(signals.coalesced, "SIGUSR1")),
        sigurg_sent=kills("SIGURG"),
        syscalls=per_unit(Syscalls, lambda syscalls: _calls_of(roles, syscalls).total()),
        context_switches=per_unit(ContextSwitches, lambda switches: total(switches.voluntary) + total(switches.forced)),
        voluntary_switches=per_unit(ContextSwitches, lambda switches: total(switches.voluntary)),
        forced_switches=per_unit(ContextSwitches, lambda switches: total(switches.forced)),
        wakeups=per_unit(Wakeups, lambda wakeups: wakeups.total if "listener" in roles else 0),
        wasted_wakeups=per_unit(Wakeups, lambda wakeups: wakeups.wasted if "listener" in roles else 0),
    )
    causes = KillCauses(**{cause: kills(cause=cause) for cause in CAUSES})
    if not handoffs_seen(evidence):
        causes.lock_handoff = causes.other = None
    events = defaultdict(list)
    for reading, load in evidence.readings(Counts):
        events[reading.name].append((total(reading.by_role), evidence.units(load)))
    counts = {name: quotient(pairs) for name, pairs in events.items()}
    return RoleCosts(costs=costs, kill_by_cause=causes, syscalls=_syscalls_by_name(roles, evidence), counts=counts)


def _calls_of(roles: Sequence[Role], syscalls: Syscalls) -> Counter[str]:
    return sum((Counter(calls) for role, calls in syscalls.calls.items() if role in roles), Counter())


def _syscalls_by_name(roles: Sequence[Role], evidence: Evidence) -> dict[str, float] | None:
    calls, divisor = Counter[str](), 0.0
    for syscalls, load in evidence.readings(Syscalls):
        if (units := evidence.units(load)) is not None:
            calls += _calls_of(roles, syscalls)
            divisor += units
    return {name: count / divisor for name, count in calls.most_common()} if divisor else None

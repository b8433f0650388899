"""What one NOTIFY, or one transaction, costs: in all and by role."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from pgdrill.instruments.bill.readings import Counts
from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.instruments.result import Bill, Costs, KillCauses, RoleCosts
from pgdrill.instruments.signals.readings import CAUSES, Cause, SignalCount, Signals
from pgdrill.instruments.signals.summary import handoffs_seen
from pgdrill.instruments.syscalls.readings import ContextSwitches, Syscalls, Wakeups
from pgdrill.runs.schema import ROLES, Role


def bill(evidence: Evidence, cpu_us: float | None, cpu_shares: Mapping[Role, float] | None) -> Bill:
    """`cpu_shares` splits the CPU time among the roles."""
    total = _Account(evidence, None).costs()
    total.costs.cpu_us = cpu_us
    roles = {role: _Account(evidence, role).costs() for role in ROLES}
    if cpu_us is not None and cpu_shares:
        for role, part in roles.items():
            part.costs.cpu_us = cpu_us * cpu_shares.get(role, 0)
    steady = (load for load in evidence.loads if load.wal_bytes_each is not None)
    wal = quotient(((load.wal_bytes_each or 0) * (load.transactions or 0), evidence.units(load)) for load in steady)
    return Bill(unit=evidence.unit, total=total, roles=roles, wal_bytes=wal)


@dataclass(frozen=True)
class _Account:
    evidence: Evidence
    role: Role | None
    """None for all of them."""

    def costs(self) -> RoleCosts:
        listens = self.role in (None, "listener")
        costs = Costs(
            kill=self._kills(),
            sigusr1_sent=self._kills(signal="SIGUSR1"),
            sigusr1_delivered=self.evidence.per_unit(
                Signals, lambda signals: self._count(signals.delivered, "SIGUSR1")
            ),
            sigusr1_coalesced=self.evidence.per_unit(
                Signals, lambda signals: self._count(signals.coalesced, "SIGUSR1")
            ),
            sigurg_sent=self._kills(signal="SIGURG"),
            syscalls=self.evidence.per_unit(Syscalls, lambda syscalls: self._calls(syscalls).total()),
            context_switches=self.evidence.per_unit(
                ContextSwitches, lambda it: self._sum(it.voluntary) + self._sum(it.forced)
            ),
            voluntary_switches=self.evidence.per_unit(ContextSwitches, lambda switches: self._sum(switches.voluntary)),
            forced_switches=self.evidence.per_unit(ContextSwitches, lambda switches: self._sum(switches.forced)),
            wakeups=self.evidence.per_unit(Wakeups, lambda wakeups: wakeups.total * listens),
            wasted_wakeups=self.evidence.per_unit(Wakeups, lambda wakeups: wakeups.wasted * listens),
        )
        causes = KillCauses(**{cause: self._kills(cause=cause) for cause in CAUSES})
        if not handoffs_seen(self.evidence):
            causes.lock_handoff = causes.other = None
        return RoleCosts(costs=costs, kill_by_cause=causes, syscalls=self._by_name(), counts=self._other_counts())

    def _kills(self, signal: str | None = None, cause: Cause | None = None) -> float | None:
        return self.evidence.per_unit(Signals, lambda signals: self._count(signals.kills, signal, cause))

    def _count(self, counts: list[SignalCount], signal: str | None, cause: Cause | None = None) -> int:
        return sum(
            one.count
            for one in counts
            if self.role in (None, one.role) and signal in (None, one.signal) and cause in (None, one.cause)
        )

    def _sum(self, by_role: Mapping[Role, int]) -> int:
        return sum(count for role, count in by_role.items() if self.role in (None, role))

    def _calls(self, syscalls: Syscalls) -> Counter[str]:
        return sum((Counter(calls) for role, calls in syscalls.calls.items() if self.role in (None, role)), Counter())

    def _other_counts(self) -> dict[str, float | None]:
        found = self.evidence.readings(Counts)
        return {
            name: quotient(
                (self._sum(one.by_role), self.evidence.units(load)) for one, load in found if one.name == name
            )
            for name in dict.fromkeys(one.name for one, _ in found)
        }

    def _by_name(self) -> dict[str, float] | None:
        calls: Counter[str] = Counter()
        divisor = 0.0
        for syscalls, load in self.evidence.readings(Syscalls):
            if (count := self.evidence.units(load)) is not None:
                calls += self._calls(syscalls)
                divisor += count
        return {name: count / divisor for name, count in calls.most_common()} if divisor else None

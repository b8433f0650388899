"""What one NOTIFY, or one transaction, costs: in all and by role."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from pgdrill.analysis.evidence import AnyReading, Evidence, quotient
from pgdrill.analysis.results import Bill, Costs, KillCauses, RoleCosts
from pgdrill.runs.schema import (
    CAUSES,
    ROLES,
    Cause,
    ContextSwitches,
    Load,
    Role,
    SignalCount,
    Signals,
    Syscalls,
    Wakeups,
)

Unit = Literal["NOTIFY", "transaction"]


def bill(evidence: Evidence, cpu_shares: Mapping[Role, float] | None) -> Bill:
    """`cpu_shares` splits the untraced CPU time among the roles, as the profile did."""
    notifies = any(load.notifications for load in [*evidence.slices, *evidence.traced])
    unit: Unit = "NOTIFY" if notifies else "transaction"
    total = _Account(evidence, unit, None).costs()
    total.costs.cpu_us = cpu_us = _cpu_us(evidence, unit)
    roles = {role: _Account(evidence, unit, role).costs() for role in ROLES}
    if cpu_us is not None and cpu_shares:
        for role, part in roles.items():
            part.costs.cpu_us = cpu_us * cpu_shares.get(role, 0)
    return Bill(unit=unit, total=total, roles=roles)


def _units(load: Load, unit: Unit) -> float | None:
    return load.notifications if unit == "NOTIFY" else load.transactions


def _cpu_us(evidence: Evidence, unit: Unit) -> float | None:
    """Every slice connects its clients anew, which a long run would not notice. That fixed cost is taken off."""
    by_pass = [[c.load for c in evidence.captures if c.load and c.pass_name == name] for name in ("timing", "profile")]
    for loads in (evidence.slices, *by_pass, evidence.traced):
        if used := _cpu_and_units(loads, unit):
            break
    else:
        return None
    if fixed := _cpu_and_units([b.connect_only for b in evidence.blocks.values() if b.connect_only], unit):
        fixed_cpu, fixed_units = (statistics.fmean(column) for column in zip(*fixed, strict=True))
        rest = [(cpu - fixed_cpu, units - fixed_units) for cpu, units in used]
        if all(sum(column) > 0 for column in zip(*rest, strict=True)):
            used = rest
    return quotient((cpu * 1e6, units) for cpu, units in used)


def _cpu_and_units(loads: Iterable[Load], unit: Unit) -> list[tuple[float, float]]:
    pairs = ((load.cpu_seconds, _units(load, unit)) for load in loads)
    return [(cpu, units) for cpu, units in pairs if cpu is not None and units is not None]


@dataclass(frozen=True)
class _Account:
    evidence: Evidence
    unit: Unit
    role: Role | None
    """None for all of them."""

    def costs(self) -> RoleCosts:
        listens = self.role in (None, "listener")
        costs = Costs(
            kill=self._kills(),
            sigusr1_sent=self._kills(signal="SIGUSR1"),
            sigusr1_delivered=self._each(Signals, lambda signals: self._count(signals.delivered, "SIGUSR1")),
            sigusr1_coalesced=self._each(Signals, lambda signals: self._count(signals.coalesced, "SIGUSR1")),
            sigurg_sent=self._kills(signal="SIGURG"),
            syscalls=self._each(Syscalls, lambda syscalls: self._calls(syscalls).total()),
            context_switches=self._each(ContextSwitches, lambda it: self._sum(it.voluntary) + self._sum(it.forced)),
            voluntary_switches=self._each(ContextSwitches, lambda switches: self._sum(switches.voluntary)),
            forced_switches=self._each(ContextSwitches, lambda switches: self._sum(switches.forced)),
            wakeups=self._each(Wakeups, lambda wakeups: wakeups.total * listens),
            wasted_wakeups=self._each(Wakeups, lambda wakeups: wakeups.wasted * listens),
        )
        causes = KillCauses(**{cause: self._kills(cause=cause) for cause in CAUSES})
        return RoleCosts(costs=costs, kill_by_cause=causes, syscalls=self._by_name())

    def _each(self, kind: type[AnyReading], count: Callable[[AnyReading], float]) -> float | None:
        return quotient((count(reading), _units(load, self.unit)) for reading, load in self.evidence.readings(kind))

    def _kills(self, signal: str | None = None, cause: Cause | None = None) -> float | None:
        return self._each(Signals, lambda signals: self._count(signals.kills, signal, cause))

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

    def _by_name(self) -> dict[str, float] | None:
        calls: Counter[str] = Counter()
        divisor = 0.0
        for syscalls, load in self.evidence.readings(Syscalls):
            if (units := _units(load, self.unit)) is not None:
                calls += self._calls(syscalls)
                divisor += units
        return {name: count / divisor for name, count in calls.most_common()} if divisor else None

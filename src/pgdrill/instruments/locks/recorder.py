"""LWLocks by name, role and caller."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.prerequisites import postmaster_of
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Recorded
from pgdrill.capture.user_stacks import NO_USER_SYMBOLS_ENV, UserStacks
from pgdrill.errors import Unavailable
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.locks.names import tranche_names, variable_address
from pgdrill.instruments.locks.readings import UNNAMED_LOCK, LockUse, LWLocks, LWLockWaits
from pgdrill.runs.schema import Role

_Owner = tuple[str, Role, str]  # a lock's name, and the role and the function that took it


class _LWLockRecorder(ProbeRecorder):
    keys_per_process = 12
    environment = NO_USER_SYMBOLS_ENV

    def launch(self) -> None:
        super().launch()
        self._stacks = UserStacks(postmaster_of(self.target))
        self._names = tranche_names(postmaster_of(self.target))

    def _sums(self, maps: Maps, window: ClosedWindow, figures: Sequence[str]) -> dict[_Owner, Counter[str]]:
        """Add up these maps, whose keys are a pid, a tranche and a stack. The stack's outermost frame is the caller."""
        stacks = {key.split(",", 2)[2] for figure in figures for key in maps.entries(f"@{figure}")}
        callers = self._stacks.callers(stacks)
        sums: defaultdict[_Owner, Counter[str]] = defaultdict(Counter)
        for figure in figures:
            for key, amount in maps.entries(f"@{figure}").items():
                pid, tranche, stack = key.split(",", 2)
                name = self._names.get(int(tranche), f"{UNNAMED_LOCK}{tranche}")
                sums[name, window.role(int(pid)), callers[stack]][figure] += amount
        return sums


class LWLockTimer(_LWLockRecorder):
    tags = ("lwlocks",)
    probe = "lwlocks.bt"

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        trap_ns, uses = _trap_ns(maps), []
        for owner, sums in self._sums(maps, window, ("acquires", "waits", "wait_ns", "hold_ns", "hold_traps")).items():
            hold_ns = max(0, sums["hold_ns"] - round(trap_ns * sums["hold_traps"]))
            uses.append(LockUse(*owner, sums["acquires"], sums["waits"], sums["wait_ns"], hold_ns))
        return [LWLocks(uses=uses)]


class LWLockWaitTimer(_LWLockRecorder):
    """Tracing every acquisition makes holds longer, and so waits. This times the waits of an undisturbed server."""

    tags = ("lwlock-waits",)
    probe = "lwlock-waits.bt"

    def more_parameters(self) -> list[str]:
        if not (address := variable_address(postmaster_of(self.target), "my_wait_event_info")):
            raise Unavailable("this server does not show which LWLock it waits for, as PostgreSQL does from 14 on")
        return [str(address)]

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        by_owner = self._sums(maps, window, ("waits", "wait_ns")).items()
        return [LWLockWaits(uses=[LockUse(*owner, 0, sums["waits"], sums["wait_ns"], 0) for owner, sums in by_owner])]


def _trap_ns(maps: Maps) -> float:
    """Return the mean cost of a trap into the probe. Acquiring a free lock takes one trap, and next to nothing else."""
    buckets = [bucket for bucket in maps.values.get("@trap_ns") or [] if "min" in bucket and "max" in bucket]
    return quotient(((bucket["min"] + bucket["max"]) / 2 * bucket["count"], bucket["count"]) for bucket in buckets) or 0

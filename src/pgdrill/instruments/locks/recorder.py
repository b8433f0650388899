"""LWLocks by name, role and caller."""

from collections import Counter, defaultdict

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.prerequisites import postmaster_of
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Recorded
from pgdrill.capture.user_stacks import NO_USER_SYMBOLS_ENV, UserStacks
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.locks.names import tranche_names
from pgdrill.instruments.locks.readings import UNNAMED_LOCK, LockUse, LWLocks
from pgdrill.profiles.profile import UNKNOWN
from pgdrill.runs.schema import Role

_FIGURES = ("acquires", "waits", "wait_ns", "hold_ns", "hold_traps")


class LWLockTimer(ProbeRecorder):
    tags = ("lwlocks",)
    probe = "lwlocks.bt"
    keys_per_process = 12
    environment = NO_USER_SYMBOLS_ENV

    def launch(self) -> None:
        super().launch()
        self._stacks = UserStacks(postmaster_of(self.target))
        self._names = tranche_names(postmaster_of(self.target))

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        stacks = (key.split(",", 2)[2] for figure in _FIGURES for key in maps.entries(f"@{figure}"))
        callers = self._stacks.named(stacks, on_return=True)
        sums: defaultdict[tuple[str, Role, str], Counter[str]] = defaultdict(Counter)
        for figure in _FIGURES:
            for key, amount in maps.entries(f"@{figure}").items():
                pid, tranche, stack = key.split(",", 2)
                name = self._names.get(int(tranche), f"{UNNAMED_LOCK}{tranche}")
                sums[name, window.role(int(pid)), (callers[stack] or (UNKNOWN,))[-1]][figure] += amount
        trap_ns, uses = _trap_ns(maps), []
        for owner, figures in sums.items():
            hold_ns = max(0, figures["hold_ns"] - round(trap_ns * figures["hold_traps"]))
            uses.append(LockUse(*owner, figures["acquires"], figures["waits"], figures["wait_ns"], hold_ns))
        return [LWLocks(uses=uses)]


def _trap_ns(maps: Maps) -> float:
    """Return the mean cost of a trap into the probe. Acquiring a free lock takes one trap, and next to nothing else."""
    buckets = [bucket for bucket in maps.values.get("@trap_ns") or [] if "min" in bucket and "max" in bucket]
    return quotient(((bucket["min"] + bucket["max"]) / 2 * bucket["count"], bucket["count"]) for bucket in buckets) or 0

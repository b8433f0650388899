"""LWLocks by name, role and caller."""

from collections import Counter, defaultdict

from pgdrill.capture.bpftrace import ProbeRecorder
from pgdrill.capture.prerequisites import postmaster_of
from pgdrill.capture.probe_output import Maps
from pgdrill.capture.recorder import ClosedWindow, Recorded
from pgdrill.capture.user_stacks import UNNAMED, UserStacks
from pgdrill.instruments.locks.names import tranche_names
from pgdrill.instruments.locks.readings import UNNAMED_LOCK, LockUse, LWLocks
from pgdrill.profiles.profile import UNKNOWN
from pgdrill.runs.schema import Role

_FIGURES = ("acquires", "waits", "wait_ns", "hold_ns", "hold_traps")


class LWLockTimer(ProbeRecorder):
    tags = ("lwlocks",)
    probe = "lwlocks.bt"
    keys_per_process = 12
    environment = UNNAMED

    def launch(self) -> None:
        super().launch()
        self._stacks = UserStacks(postmaster_of(self.target))
        self._names = tranche_names(postmaster_of(self.target))

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        found = [(what, key.split(",", 2), n) for what in _FIGURES for key, n in maps.entries(f"@{what}").items()]
        callers = self._stacks.named((key[2] for _, key, _ in found), on_return=True)
        sums: defaultdict[tuple[str, Role, str], Counter[str]] = defaultdict(Counter)
        for what, (pid, tranche, text), amount in found:
            name = self._names.get(int(tranche), f"{UNNAMED_LOCK}{tranche}")
            sums[name, window.role(int(pid)), (callers[text] or (UNKNOWN,))[-1]][what] += amount
        trap_ns, uses = _trap_ns(maps), []
        for key, figures in sums.items():
            hold_ns = max(0, figures["hold_ns"] - round(trap_ns * figures["hold_traps"]))
            uses.append(LockUse(*key, figures["acquires"], figures["waits"], figures["wait_ns"], hold_ns))
        return [LWLocks(uses=uses)]


def _trap_ns(maps: Maps) -> float:
    """The mean cost of one trap into the probe. Acquiring a free lock takes one, and next to nothing else."""
    buckets = [bucket for bucket in maps.values.get("@trap_ns") or [] if "min" in bucket and "max" in bucket]
    count = sum(bucket["count"] for bucket in buckets)
    total: float = sum((bucket["min"] + bucket["max"]) / 2 * bucket["count"] for bucket in buckets)
    return total / count if count else 0

"""The part of a live server's CPU time that NOTIFY causes. The rest is its other work, and no cost of a NOTIFY."""

import math
from collections import defaultdict

from pgdrill.errors import Unavailable
from pgdrill.instruments.cpu.profiles import stored_profiles
from pgdrill.instruments.cpu.readings import CpuProfile
from pgdrill.instruments.cpu.summary import has_low_coverage
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.traffic.readings import Reactions
from pgdrill.live.activity.traffic import notifications_by_window
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.herd import find_herd
from pgdrill.profiles.function_names import tidy_name
from pgdrill.profiles.profile import Profile
from pgdrill.runs.schema import ROLES, Role

_SENDING = {"Async_Notify", "PreCommit_Notify", "AtCommit_Notify", "ProcessCompletedNotifies"}
_SENDING |= {"PreCommitRecord_Notify", "AtCommitRecord_Notify"}  # of notify-through-wal
_LOCK_HANDOFF = {"ProcLockWakeup", "LockSharedObject"}  # the first is for any lock
_READING = "ProcessNotifyInterrupt"
_WAITING = {"secure_read", "procsignal_sigusr1_handler", "__restore_rt"}
_MIN_SAMPLES = 20
_MAX_RATIO = 2  # of the CPU time per NOTIFY, between the profile and the untraced windows


def notify_cpu_us(evidence: LiveEvidence) -> dict[Role, float]:
    """Return the untraced CPU time per NOTIFY, times NOTIFY's share of the profile, or raise Unavailable.

    The queries that a NOTIFY sets off in a herd of workers are its cost too.
    """
    profile, _ = stored_profiles(evidence)
    if has_low_coverage(evidence):
        raise Unavailable("the profile covers too little of the server's CPU time to tell NOTIFY's share of it")
    if not (profile and profile.samples):
        raise Unavailable("it takes a profile to tell NOTIFY's CPU time from the server's other work")
    herd_us = _herd_cpu_us(evidence)
    shares = _shares(profile, _SENDING | _LOCK_HANDOFF if evidence.view.pileups else _SENDING)
    if sum(shares.values()) * profile.samples < _MIN_SAMPLES and not herd_us:
        raise Unavailable("NOTIFY used too little CPU time to measure")
    timing = [(load, count) for name, load, count in notifications_by_window(evidence.captures) if name == "timing"]
    untraced = quotient((load.cpu_seconds, count) for load, count in timing)
    traced = quotient((reading.sampled_seconds, load.notifications) for reading, load in evidence.readings(CpuProfile))
    if not (untraced and traced):
        raise Unavailable("NOTIFY was not counted both in the profile and in an untraced window")
    if not 1 / _MAX_RATIO <= traced / untraced <= _MAX_RATIO:
        raise Unavailable(
            f"a NOTIFY took {traced / untraced:.1f} times its untraced CPU time in the profile: the load changed, "
            "or sampling is costly on this host"
        )
    by_role = {role: 1e6 * untraced * share for role, share in shares.items()}
    return by_role | {"listener": max(by_role["listener"], herd_us)}


def least_work_share(evidence: LiveEvidence) -> float:
    """Return a lower bound on the share of the notifiers' CPU time that is neither in commits nor NOTIFY's."""
    profile, _ = stored_profiles(evidence)
    if not (profile and profile.samples):
        return 0
    all_samples = work_samples = 0.0
    for stack, weight in profile.stacks.items():
        if stack[0] == "notifier":
            samples, names = profile.samples * weight / profile.total, set(map(tidy_name, stack))
            all_samples += samples
            if "PostgresMain" in names and names.isdisjoint({"CommitTransactionCommand", *_SENDING}):
                work_samples += samples
    return max(0, work_samples - 2 * math.sqrt(work_samples)) / all_samples if all_samples else 0


def _herd_cpu_us(evidence: LiveEvidence) -> float:
    """Return the CPU time of a harmful herd's backends, for one NOTIFY on any channel."""
    herd = find_herd(evidence)
    rate = quotient((load.notifications, load.seconds) for _, load in evidence.readings(Reactions))
    return 1e6 * herd.cores / rate if herd and herd.is_harmful and herd.cores and rate else 0


def _shares(profile: Profile, sending: set[str]) -> dict[Role, float]:
    """Return each role's NOTIFY work as a share of the whole profile."""
    weights: defaultdict[tuple[str, str], float] = defaultdict(float)
    for stack, weight in profile.stacks.items():
        names = set(map(tidy_name, stack))
        if _READING in names or (stack[0] != "other" and names & sending):
            weights[stack[0], "notify"] += weight
        else:
            weights[stack[0], "waiting" if names & _WAITING or "PostgresMain" not in names else "work"] += weight
    notify = {role: weights[role, "notify"] for role in ROLES}
    # The time that a listener takes to wake and go back to sleep is divided like the rest of its time.
    notify["listener"] *= 1 + weights["listener", "waiting"] / (notify["listener"] + weights["listener", "work"] or 1)
    return {role: weight / profile.total for role, weight in notify.items()}

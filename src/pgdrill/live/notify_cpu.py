"""The part of a live server's CPU time that NOTIFY causes. The rest is its other work, and no cost of a NOTIFY."""

from collections import defaultdict

from pgdrill.errors import Unavailable
from pgdrill.instruments.cpu.profiles import stored_profiles
from pgdrill.instruments.cpu.readings import CpuProfile
from pgdrill.instruments.cpu.summary import has_low_coverage
from pgdrill.instruments.evidence import quotient
from pgdrill.instruments.waits.readings import WaitEvents
from pgdrill.live.activity.rates import xid_rate
from pgdrill.live.evidence import LiveEvidence
from pgdrill.profiles.function_names import tidy_name
from pgdrill.profiles.profile import Profile
from pgdrill.runs.schema import ROLES, Capture, Role

_SENDING = {"Async_Notify", "PreCommit_Notify", "AtCommit_Notify", "ProcessCompletedNotifies"}
_SENDING |= {"PreCommitRecord_Notify", "AtCommitRecord_Notify"}  # of notify-through-wal
_HANDING_ON = {"ProcLockWakeup", "LockSharedObject"}  # the first is for any lock
_READING = "ProcessNotifyInterrupt"
_WAITING = {"secure_read", "procsignal_sigusr1_handler", "__restore_rt"}
_FEWEST_SAMPLES = 20
_CHANGE = 2  # in CPU time for each NOTIFY, between the profile and the untraced windows


def notify_cpu_us(evidence: LiveEvidence) -> dict[Role, float]:
    """For each NOTIFY: the untraced CPU time, times NOTIFY's share of the profile. Or raises Unavailable."""
    profile, _ = stored_profiles(evidence)
    if has_low_coverage(evidence):
        raise Unavailable("the profile covers too little of the server's CPU time to tell NOTIFY's share of it")
    if not (profile and profile.samples):
        raise Unavailable("it takes a profile to tell NOTIFY's CPU time from the server's other work")
    shares = _shares(profile, _SENDING | _HANDING_ON if evidence.view.pileups else _SENDING)
    if sum(shares.values()) * profile.samples < _FEWEST_SAMPLES:
        raise Unavailable("NOTIFY used too little CPU time to measure")
    timing = [capture for capture in evidence.captures if capture.pass_name == "timing"]
    untraced = quotient((one.load.cpu_seconds, _notifications(one, evidence)) for one in timing if one.load)
    traced = quotient((one.sampled_seconds, load.notifications) for one, load in evidence.readings(CpuProfile))
    if not (untraced and traced):
        raise Unavailable("NOTIFY was not counted both in the profile and in an untraced window")
    if not 1 / _CHANGE <= traced / untraced <= _CHANGE:
        raise Unavailable(
            f"a NOTIFY took {traced / untraced:.1f} times its untraced CPU time in the profile: the load changed, "
            "or sampling is costly on this host"
        )
    return {role: 1e6 * untraced * share for role, share in shares.items()}


def _shares(profile: Profile, sending: set[str]) -> dict[Role, float]:
    """A listener's waking up and going back to sleep is shared out like the rest of its time."""
    weights: defaultdict[tuple[str, str], float] = defaultdict(float)
    for stack, weight in profile.stacks.items():
        names = set(map(tidy_name, stack))
        if _READING in names or (stack[0] != "other" and names & sending):
            weights[stack[0], "notify"] += weight
        else:
            weights[stack[0], "waiting" if names & _WAITING or "PostgresMain" not in names else "work"] += weight
    own = {role: weights[role, "notify"] for role in ROLES}
    own["listener"] *= 1 + weights["listener", "waiting"] / (own["listener"] + weights["listener", "work"] or 1)
    return {role: weight / profile.total for role, weight in own.items()}


def _notifications(capture: Capture, evidence: LiveEvidence) -> float | None:
    """Where counting them was too dear to go on with, they are as many for each transaction as when they were."""
    assert capture.load
    if capture.load.notifications is not None:
        return capture.load.notifications
    each = quotient((one.load.notifications, _xids(one)) for one in evidence.captures if one.load)
    return each and (xids := _xids(capture)) and each * xids


def _xids(capture: Capture) -> float | None:
    samples = [sample for one in capture.readings if isinstance(one, WaitEvents) for sample in one.samples]
    rate = xid_rate([one for one in samples if (capture.start or 0) <= one.at <= (capture.end or 0)])
    return rate * capture.load.seconds if rate is not None and capture.load else None

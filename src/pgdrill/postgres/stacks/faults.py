"""Signs that the stacks of a PostgreSQL server mislead, though they look whole."""

import re
from collections import defaultdict
from typing import NamedTuple

from pgdrill.profiles.function_names import tidy_name
from pgdrill.profiles.profile import UNKNOWN, Profile, Stack, is_unnamed, map_stacks, without_kernel

_MAX_UNNAMED_SHARE = 0.10
_MAX_BROKEN_SHARE = 0.10
_MAX_MISSING_CALLER_SHARE = 0.20
_MIN_KILL_SHARE = 0.002

_MAINS = frozenset({"PostgresMain", "PostmasterMain"})
_SERVER_FUNCTIONS = _MAINS | {"AllocSetAlloc", "CommitTransactionCommand", "hash_search_with_hash_value"}
_SERVER_COMMAND = re.compile(r"postgres|postmaster")
_NAMELESS_COMMAND = re.compile(r":\d+")  # perf's name for a process whose start it missed
# These call AtCommit_Notify and ProcLockWakeup, and never kill itself.
_NEVER_CALL_KILL = frozenset(
    {"CommitTransaction", "CommitTransactionCommand", "CommitTransactionCommandInternal", "LockReleaseAll", UNKNOWN}
)


class Fault(NamedTuple):
    """The fields of a Notice. The run's schema, which has that type, is too slow to import for `fold`."""

    id: str
    text: str


def find_faults(profile: Profile) -> list[Fault]:
    """Check the server's stacks. Other programs in the profile are not judged."""
    stacks = _server_stacks(profile)
    if profile.under_lock:  # Its states, such as the hand-off, have no stack of their own.
        stacks = {stack: weight for stack, weight in stacks.items() if " " not in stack[0]}
    if not sum(stacks.values()):
        return []
    faults = (_unnamed_frames(stacks), _broken_stacks(stacks, profile.off_cpu), _missing_caller(stacks))
    return [fault for fault in faults if fault]


def _server_stacks(profile: Profile) -> dict[Stack, float]:
    """Return the user frames of the server's stacks."""
    user = map_stacks(profile.stacks, lambda stack: without_kernel(stack, keep=1))
    roots = {stack[0] for stack in user}
    commands = set(filter(_SERVER_COMMAND.fullmatch, roots))
    server_roots = commands | {stack[0] for stack in user if not _SERVER_FUNCTIONS.isdisjoint(stack)}
    if profile.single_program:
        # Off the CPU, the idle waits of background processes would outweigh the sessions.
        server_roots = roots - {"other"} if profile.off_cpu else roots
    if server_roots:
        server_roots |= set(filter(_NAMELESS_COMMAND.fullmatch, roots))
    stacks: dict[Stack, float] = defaultdict(int)
    for stack, weight in user.items():
        frames = stack[1:] if profile.labelled or stack[0] in commands else stack
        if frames and stack[0] in server_roots:
            stacks[frames] += weight
    return stacks


def _heaviest(weights: dict[str, float]) -> str:
    return max(weights, key=lambda name: weights[name])


def _unnamed_frames(stacks: dict[Stack, float]) -> Fault | None:
    unnamed: dict[str, float] = defaultdict(int)
    nameless = set(filter(is_unnamed, set[str]().union(*stacks)))
    for stack, weight in stacks.items():
        for name in stack:
            if name in nameless:
                unnamed[name if name.startswith("[") else UNKNOWN] += weight
    share = sum(unnamed.values()) / sum(weight * len(stack) for stack, weight in stacks.items())
    if share <= _MAX_UNNAMED_SHARE:
        return None
    commonest = _heaviest(unnamed)
    if commonest == UNKNOWN:
        cause = (
            "Most are in no known file: either the unwinding went astray (record with --call-graph dwarf), "
            "or the recording missed the start of those processes."
        )
    else:
        cause = (
            f"Most are in the file {commonest[1:-1]}, which is stripped: install its debug symbols "
            "(postgresql-NN-dbgsym, postgresqlNN-debuginfo), or profile a build that has them."
        )
    return Fault("unnamed-frames", f"{share:.0%} of the server's frames have no name. {cause}")


def _broken_stacks(stacks: dict[Stack, float], off_cpu: bool) -> Fault | None:
    """Check that stacks reach PostgresMain, or PostmasterMain for the children that never run PostgresMain."""
    broken: dict[str, float] = defaultdict(int)
    for stack, weight in stacks.items():
        if _MAINS.isdisjoint(stack):
            broken[stack[0]] += weight
    share = sum(broken.values()) / sum(stacks.values())
    if share <= _MAX_BROKEN_SHARE:
        return None
    fix = (
        "Off-CPU stacks follow frame pointers, so they stop in a libc or a server that was built without them."
        if off_cpu
        else "perf needs --call-graph dwarf, with room for the largest stack (dwarf,32768), or else frame pointers."
    )
    return Fault(
        "broken-stacks",
        f"{share:.0%} of the server's time is in stacks that do not reach PostgresMain (most stop at "
        f"{_heaviest(broken)}), so callers are charged too little. {fix}",
    )


def _missing_caller(stacks: dict[Stack, float]) -> Fault | None:
    kill_weight = 0.0
    wrong_callers: dict[str, float] = defaultdict(int)
    for stack, weight in stacks.items():
        if tidy_name(stack[-1]) == "kill" and len(stack) > 1:
            kill_weight += weight
            if tidy_name(stack[-2]) in _NEVER_CALL_KILL:
                wrong_callers[stack[-2]] += weight
    wrong_weight = sum(wrong_callers.values())
    if kill_weight < _MIN_KILL_SHARE * sum(stacks.values()) or wrong_weight <= _MAX_MISSING_CALLER_SHARE * kill_weight:
        return None
    return Fault(
        "missing-caller",
        f"In {wrong_weight / kill_weight:.0%} of kill's time its caller is missing: it stands right under "
        f"{_heaviest(wrong_callers)}. AtCommit_Notify and ProcLockWakeup therefore look far too cheap. "
        "Frame pointers skip the caller of every libc wrapper: record with --call-graph dwarf, and start the server "
        "with no chain of execs, after which perf can fall back to them.",
    )

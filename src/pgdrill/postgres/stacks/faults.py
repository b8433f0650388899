"""Signs that the stacks of a PostgreSQL server mislead, though they look whole."""

import re
from collections import defaultdict
from typing import NamedTuple

from pgdrill.profiles.function_names import tidy_name
from pgdrill.profiles.profile import UNKNOWN, Profile, Stack, is_unnamed, without_kernel

_UNNAMED_LIMIT = 0.10
_BROKEN_LIMIT = 0.10
_MISSING_CALLER_LIMIT = 0.20
_LEAST_KILL = 0.002

_MAINS = frozenset({"PostgresMain", "PostmasterMain"})
_SERVER_FUNCTIONS = _MAINS | {"AllocSetAlloc", "CommitTransactionCommand", "hash_search_with_hash_value"}
_SERVER_COMMAND = re.compile(r"postgres|postmaster")
_NAMELESS_COMMAND = re.compile(r":\d+")  # perf's name for a process whose start it missed
# These call AtCommit_Notify and ProcLockWakeup, and never kill itself.
_NEVER_CALL_KILL = frozenset(
    {"CommitTransaction", "CommitTransactionCommand", "CommitTransactionCommandInternal", "LockReleaseAll", UNKNOWN}
)


class Fault(NamedTuple):
    """A Notice in all but type: the run's schema is too slow to import for `fold`."""

    id: str
    text: str


def find_faults(profile: Profile) -> list[Fault]:
    """Other programs in the profile are not judged."""
    stacks = _server_stacks(profile)
    if not sum(stacks.values()):
        return []
    found = (_unnamed_frames(stacks), _broken_stacks(stacks, profile.off_cpu), _missing_caller(stacks))
    return [fault for fault in found if fault]


def _server_stacks(profile: Profile) -> dict[Stack, float]:
    """The user frames of the server's stacks."""
    user: dict[Stack, float] = defaultdict(int)
    for stack, weight in profile.stacks.items():
        user[without_kernel(stack, keep=1)] += weight
    firsts = {stack[0] for stack in user}
    commands = set(filter(_SERVER_COMMAND.fullmatch, firsts))
    server = commands | {stack[0] for stack in user if profile.of_server or not _SERVER_FUNCTIONS.isdisjoint(stack)}
    if profile.off_cpu and profile.of_server:
        server.discard("other")  # the idle waits of background processes would outweigh the sessions
    if server:
        server |= set(filter(_NAMELESS_COMMAND.fullmatch, firsts))
    stacks: dict[Stack, float] = defaultdict(int)
    for stack, weight in user.items():
        if stack[0] in server and (frames := stack[1:] if profile.labelled or stack[0] in commands else stack):
            stacks[frames] += weight
    return stacks


def _unnamed_frames(stacks: dict[Stack, float]) -> Fault | None:
    unnamed: dict[str, float] = defaultdict(int)
    nameless = set(filter(is_unnamed, set[str]().union(*stacks)))
    for stack, weight in stacks.items():
        for name in filter(nameless.__contains__, stack):
            unnamed[name if name.startswith("[") else UNKNOWN] += weight
    share = sum(unnamed.values()) / sum(weight * len(stack) for stack, weight in stacks.items())
    if share <= _UNNAMED_LIMIT:
        return None
    most = max(unnamed, key=unnamed.__getitem__)
    if most == UNKNOWN:
        cause = (
            "Most are in no known file: either the unwinding went astray (record with --call-graph dwarf), "
            "or the recording missed the start of those processes."
        )
    else:
        cause = (
            f"Most are in the file {most[1:-1]}, which is stripped: install its debug symbols "
            "(postgresql-NN-dbgsym, postgresqlNN-debuginfo), or profile a build that has them."
        )
    return Fault("unnamed-frames", f"{share:.0%} of the server's frames have no name. {cause}")


def _broken_stacks(stacks: dict[Stack, float], off_cpu: bool) -> Fault | None:
    """The postmaster's other children never run PostgresMain, so a stack that reaches PostmasterMain is whole too."""
    broken: dict[str, float] = defaultdict(int)
    for stack, weight in stacks.items():
        if _MAINS.isdisjoint(stack):
            broken[stack[0]] += weight
    share = sum(broken.values()) / sum(stacks.values())
    if share <= _BROKEN_LIMIT:
        return None
    fix = (
        "Off-CPU stacks follow frame pointers, so they stop in a libc or a server that was built without them."
        if off_cpu
        else "perf needs --call-graph dwarf, with room for the largest stack (dwarf,32768), or else frame pointers."
    )
    return Fault(
        "broken-stacks",
        f"{share:.0%} of the server's time is in stacks that do not reach PostgresMain (most stop at "
        f"{max(broken, key=broken.__getitem__)}), so callers are charged too little. {fix}",
    )


def _missing_caller(stacks: dict[Stack, float]) -> Fault | None:
    kills = 0.0
    wrong: dict[str, float] = defaultdict(int)
    for stack, weight in stacks.items():
        if tidy_name(stack[-1]) == "kill" and len(stack) > 1:
            kills += weight
            if tidy_name(stack[-2]) in _NEVER_CALL_KILL:
                wrong[stack[-2]] += weight
    if kills < _LEAST_KILL * sum(stacks.values()) or sum(wrong.values()) <= _MISSING_CALLER_LIMIT * kills:
        return None
    return Fault(
        "missing-caller",
        f"In {sum(wrong.values()) / kills:.0%} of kill's time its caller is missing: it stands right under "
        f"{max(wrong, key=wrong.__getitem__)}. AtCommit_Notify and ProcLockWakeup therefore look far too cheap. "
        "Frame pointers skip the caller of every libc wrapper: record with --call-graph dwarf, and start the server "
        "with no chain of execs, after which perf can fall back to them.",
    )

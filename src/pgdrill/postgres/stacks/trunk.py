"""The trunk of a server's stacks: shorten it, and tell from it whether a process is idle."""

from pgdrill.profiles.profile import Profile, Stack, map_profile

POSTGRES_ROOT = "PostgresMain"

# The calls that lead to the work of a statement and of its commit. Nobody could remove one of them.
TRUNK_FUNCTIONS = frozenset({
    POSTGRES_ROOT, "exec_simple_query", "exec_execute_message", "finish_xact_command", "CommitTransactionCommand",
    "CommitTransactionCommandInternal", "CommitTransaction", "PreCommit_Notify",
})  # fmt: skip


def from_main(stack: Stack) -> Stack:
    """Return a stack from the main function of its kind of process on, such as PostgresMain or WalWriterMain."""
    mains = [depth for depth, name in enumerate(stack) if name.endswith("Main")]
    return stack[mains[-1] :] if mains else stack


def without_trunk(profile: Profile) -> Profile:
    """Drop the frames between a stack's role and PostgresMain. Other stacks stay whole, so no cost is lost."""
    return map_profile(profile, _shortened)


def _shortened(stack: Stack) -> Stack:
    return stack[:1] + stack[1 + len(callers_of_root(stack)) :]


def callers_of_root(stack: Stack) -> Stack:
    """Return the frames between a stack's role and PostgresMain, or none if it does not reach PostgresMain."""
    return stack[1 : stack.index(POSTGRES_ROOT, 1)] if POSTGRES_ROOT in stack[1:] else ()


def default_root(*profiles: Profile) -> str | None:
    """Return PostgresMain if any of the profiles has that function. Under the lock, the hand-off lies outside it."""
    stacks = (stack for profile in profiles if not profile.under_lock for stack in profile.stacks)
    return POSTGRES_ROOT if any(POSTGRES_ROOT in stack for stack in stacks) else None


def is_idle(stack: Stack) -> bool:
    """Tell whether an off-CPU stack is that of a process that waits for work, and is not held up in it."""
    if "secure_read" in stack or "ReadCommand" in stack:
        return "ProcessClientReadInterrupt" not in stack
    if "exec_replication_command" in stack:  # A WAL sender is a background process that runs under PostgresMain.
        return True
    return "PostgresMain" not in stack and (stack[0] == "other" or "PostmasterMain" in stack)

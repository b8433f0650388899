"""Tell a process that waits for work from one that is held up in it."""

from pgdrill.profiles.profile import Stack


def is_idle(stack: Stack) -> bool:
    """Tell whether an off-CPU stack is that of a process with nothing to do."""
    if "secure_read" in stack or "ReadCommand" in stack:
        return "ProcessClientReadInterrupt" not in stack
    return "PostgresMain" not in stack and (stack[0] == "other" or "PostmasterMain" in stack)

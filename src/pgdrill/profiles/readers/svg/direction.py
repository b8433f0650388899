"""Notice a flame graph that was drawn with --reverse. Nothing in the SVG says so, but well-known calls can."""

from collections.abc import Iterable

from pgdrill.profiles.profile import KERNEL, Stack

_CALLERS_AND_CALLEES = (
    ("_start", "main"),
    ("__libc_start_main", "main"),
    ("__libc_start_call_main", "main"),
    ("main", "PostmasterMain"),
    ("ServerLoop", "PostgresMain"),
    ("PostgresMain", "exec_simple_query"),
    ("PostgresMain", "CommitTransactionCommand"),
    ("runtime.main", "main.main"),
    ("entry_SYSCALL_64_after_hwframe", "do_syscall_64"),
    (f"entry_SYSCALL_64_after_hwframe{KERNEL}", f"do_syscall_64{KERNEL}"),
    ("el0t_64_sync", "el0_svc"),
)


def is_reversed(stacks: Iterable[Stack]) -> bool:
    votes = 0
    for stack in stacks:
        names = set(stack)
        for caller, callee in _CALLERS_AND_CALLEES:
            if caller in names and callee in names:
                votes += 1 if stack.index(callee) < stack.index(caller) else -1
    return votes > 0
